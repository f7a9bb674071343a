// Describes a product's blocks to the cost model.
#include "core/schedule/product_blocks.h"
#include "core/target/target.h"

namespace tilesmith {
namespace {

// From one core's first line to the next one's, or from one block's if that is worse aligned.
Expr CoreOffset(const ProductSide& own) {
  const Panel& panel = own.panel;
  if (own.span == Max(own.extent, 1)) return panel.lines;
  const Expr splits_squares =
      panel.MayEndInsideSquare()
          ? And(Less(1, own.patch_blocks), NotEqual(panel.lines % panel.LinesPerMove(), 0))
          : 0;
  return Select(And(Less(own.span, own.extent), Not(splits_squares)), own.span, panel.lines);
}

// What a patch's moves to L0 take along one side. Each block's are whole squares.
Expr MovedLines(const ProductSide& own) {
  const Panel& panel = own.panel;
  if (!panel.MayEndInsideSquare()) return panel.PaddedLines(own.span);
  const Expr full_blocks = own.span / panel.lines;
  return Max(
      Align(own.span, panel.LinesPerMove()),
      full_blocks * panel.StoredLines() + Align(own.span % panel.lines, panel.LinesPerMove()));
}

}  // namespace

// Cores that share an operand read it in step, so L2 serves all but the first. It serves later
// passes too if the operand fits.
Expr ProductBlocks::GmBytes(const ProductSide& own) const {
  const ProductSide& other = Other(own);
  Expr matrix = own.extent * product_.depth * BytesOf(own.panel.dtype);
  Expr distinct = !own.is_left && product_.groups ? Min(*product_.groups, rows_.extent) : 1;
  Expr repeats = 1;
  for (const AxisId axis : batch_axes_) {
    if (axis != product_.parts)
      (Has(own.operand->axes, axis) ? distinct : repeats) *= nest_.axes[axis].extent;
  }
  const Expr bytes = distinct * matrix;
  const Expr strips = own.is_left ? 1 : CeilDiv(rows_.blocks, strip_);
  const Expr in_rounds =
      product_.groups ? 1 : Select(Less(context_.chip.l2_bytes, matrix), strips, 1);
  const Expr in_patch = Select(And(other.is_outer, Less(context_.chip.l2_bytes, matrix * teams_)),
                               other.patch_blocks, 1);
  const Expr passes = Select(has_patches_, in_patch, in_rounds);
  return bytes * Select(Less(context_.chip.l2_bytes, bytes), passes * repeats, 1);
}

// The busiest core's share of some work. The arguments measure that work in a full patch of one
// matrix, in one block, and over all cores.
Expr ProductBlocks::OnCore(const Expr& in_patch, const Expr& in_block, const Expr& total) const {
  return AtLeastEvenShare(
      Select(has_patches_, CeilDiv(matrices_, teams_) * in_patch, turns_ * in_block), total,
      cores_);
}

OperandLoads ProductBlocks::LoadsOf(const ProductSide& own, const Expr& mean_lines,
                                    const Expr& all_lines) const {
  const ProductSide& other = Other(own);
  const Expr own_matrices = CeilDiv(matrices_, teams_);
  const Expr lines =
      Select(own.stays, AtLeastEvenShare(own_matrices * own.span, matrices_ * own.extent, cores_),
             OnCore(own.span * other.patch_blocks, mean_lines, all_lines));
  const Expr at_once = Min(own.panel.depth, longest_depth_);
  const Expr loads = Select(own.stays, own_matrices * own.patch_blocks,
                            turns_ * CeilDiv(longest_depth_, own.panel.depth));
  const Expr busy = Select(has_patches_, teams_ * rows_.patches() * columns_.patches(),
                           matrices_ * rows_.blocks * columns_.blocks);
  const bool transposed = own.panel.transposed;
  const int64_t width = BytesOf(own.panel.dtype);
  const Expr row_bytes = (transposed ? mean_lines : at_once) * width;
  // Adjoining rows of one block are fractals as they lie, and so move as one run.
  const Expr is_one_run =
      Equal(own.pitch * width, kBlockBytes).Is(0)
          ? 0
          : And(Equal(own.pitch * width, kBlockBytes), Equal(row_bytes, kBlockBytes));
  const Expr run_bytes = (transposed ? at_once : mean_lines) * kBlockBytes;
  const Expr next_part = product_.parts ? longest_depth_ : 0;
  return {.copies = {.bytes = lines * (longest_depth_ * width),
                     .missed_bytes = GmBytes(own) / Max(Min(cores_, busy), 1),
                     .calls = loads * own.panel.CallsFor(transposed ? at_once : mean_lines,
                                                         own.pitch, context_),
                     .row_bytes = Select(is_one_run, run_bytes, row_bytes),
                     .pitch_bytes = own.pitch * width,
                     .core_offset_bytes = (transposed ? CoreOffset(own) : next_part) * width},
          .first_bytes = mean_lines * at_once * width,
          .is_lone = Equal(own.panel.copies, 1)};
}

CubeNestWork ProductBlocks::Work(DType dtype, const Expr& pitch) const {
  const Expr priced_columns = Min(columns_.panel.lines, columns_.span);
  const Expr padded_rows =
      product_.groups ? rows_.panel.PaddedLines(priced_rows_) : rows_.panel.lines;
  const Expr moved_rows =
      product_.groups ? Align(priced_rows_, rows_.panel.LinesPerMove()) : rows_.panel.StoredLines();
  const Expr all_rows =
      matrices_ * (product_.groups ? rows_.extent : Align(rows_.extent, kFractalRows));
  const Expr all_columns = Align(columns_.extent, kFractalRows);
  const Expr patch_rows = rows_.panel.PaddedLines(rows_.span);
  const Expr patch_columns = columns_.panel.PaddedLines(columns_.span);
  const Expr area = OnCore(patch_rows * patch_columns, padded_rows * columns_.panel.lines,
                           all_rows * all_columns);
  const Expr row_visits = matrices_ * rows_.blocks;
  const int64_t width = BytesOf(dtype);
  // L0C bounds a block's area before its sides are known.
  const Expr blocks = Max(turns_, area / (context_.chip.l0c_bytes / BytesOf(DType::kFloat32)));
  const Expr bias_bytes = bias_ != nullptr ? columns_.extent * BytesOf(bias_->dtype) : 0;
  return {
      .multiplies = {{.dtype = rows_.panel.dtype,
                      .area = area,
                      .left_lines = OnCore(MovedLines(rows_) * columns_.patch_blocks, moved_rows,
                                           all_rows * columns_.blocks),
                      .right_lines = OnCore(MovedLines(columns_) * rows_.patch_blocks,
                                            columns_.panel.StoredLines(), row_visits * all_columns),
                      .depth = longest_depth_,
                      .steps = blocks * StepsIn(longest_depth_, chunk_, step_)}},
      .loads = {LoadsOf(rows_, priced_rows_, matrices_ * rows_.extent * columns_.blocks),
                LoadsOf(columns_, priced_columns, row_visits * columns_.extent)},
      .stores = {{.copies = {.bytes =
                                 OnCore(rows_.span * columns_.span, priced_rows_ * priced_columns,
                                        matrices_ * rows_.extent * columns_.extent) *
                                 width,
                             .row_bytes = priced_columns * width,
                             .pitch_bytes = pitch * width,
                             .core_offset_bytes = CoreOffset(columns_) * width},
                  .blocks = turns_}},
      .gm_bytes = GmBytes(rows_) + GmBytes(columns_) + bias_bytes,
      .stage = nest_.stage,
      .handovers = turns_};
}

}  // namespace tilesmith
