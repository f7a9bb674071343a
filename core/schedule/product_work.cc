// Describes a product's blocks to the cost model.
#include "core/schedule/product_blocks.h"
#include "core/target/target.h"

namespace tilesmith {

// Cores that share an operand read it in step, so L2 serves all but the first. It serves later
// passes too if the operand fits.
Expr ProductBlocks::GmBytes(size_t side) const {
  const ProductSide& own = side == 0 ? rows_ : columns_;
  const ProductSide& other = side == 0 ? columns_ : rows_;
  Expr matrix = own.extent * product_.depth * BytesOf(own.panel.dtype);
  Expr distinct = side == 1 && product_.groups ? Min(*product_.groups, rows_.extent) : 1;
  Expr repeats = 1;
  for (const AxisId axis : batch_axes_) {
    if (axis != product_.parts)
      (Has(own.operand->axes, axis) ? distinct : repeats) *= nest_.axes[axis].extent;
  }
  const Expr bytes = distinct * matrix;
  const Expr strips = side == 0 ? 1 : CeilDiv(rows_.blocks, strip_);
  const Expr in_rounds =
      product_.groups ? 1 : Select(Less(context_.chip.l2_bytes, matrix), strips, 1);
  const Expr passes = Select(other.is_held, other.blocks, Select(own.is_held, 1, in_rounds));
  return bytes * Select(Less(context_.chip.l2_bytes, bytes), passes * repeats, 1);
}

OperandLoads ProductBlocks::LoadsOf(size_t side, const Expr& mean_lines,
                                    const Expr& all_lines) const {
  const ProductSide& own = side == 0 ? rows_ : columns_;
  const Expr period = PeriodOf(side);
  const Expr run = Max(turns_, 1);
  const Expr held_loads =
      Select(KeepsOnePanel(period), 1,
             Select(Equal(Align(run, period), run), run / period, CeilDiv(run - 1, period) + 1));
  const Expr lines = Select(own.is_held, held_loads * mean_lines,
                            AtLeastEvenShare(turns_ * mean_lines, all_lines, cores_));
  const Expr at_once = Min(own.panel.depth, longest_depth_);
  const Expr loads = Select(own.is_held, held_loads, turns_ * CeilDiv(longest_depth_, chunk_));
  const bool transposed = own.panel.transposed;
  const int64_t width = BytesOf(own.panel.dtype);
  const Expr row_bytes = (transposed ? mean_lines : at_once) * width;
  // Adjoining rows of one block are fractals as they lie, and so move as one run.
  const Expr is_one_run =
      Equal(own.pitch * width, kBlockBytes).Is(0) || own.panel.IsBanded(context_)
          ? 0
          : And(Equal(own.pitch * width, kBlockBytes), Equal(row_bytes, kBlockBytes));
  const Expr run_bytes = (transposed ? at_once : mean_lines) * kBlockBytes;
  const Expr next_part = product_.parts ? longest_depth_ : 0;
  return {.copies = {.bytes = lines * (longest_depth_ * width),
                     .missed_bytes = GmBytes(side) / Max(Min(cores_, items_), 1),
                     .calls = loads * own.panel.CallsFor(transposed ? at_once : mean_lines,
                                                         own.pitch, context_),
                     .row_bytes = Select(is_one_run, run_bytes, row_bytes),
                     .pitch_bytes = own.pitch * width,
                     .core_offset_bytes = (transposed ? own.panel.lines : next_part) * width},
          .first_bytes = mean_lines * at_once * width,
          .is_lone = Or(own.is_held, Equal(context_.program.copies, 1))};
}

CubeNestWork ProductBlocks::Work(DType dtype, const Expr& pitch) const {
  const Expr priced_columns = Min(columns_.panel.lines, Max(columns_.extent, 1));
  const Expr padded_rows =
      product_.groups ? rows_.panel.PaddedLines(priced_rows_) : rows_.panel.lines;
  const Expr all_rows =
      matrices_ * (product_.groups ? rows_.extent : rows_.panel.PaddedLines(rows_.extent));
  const Expr all_columns = columns_.panel.PaddedLines(columns_.extent);
  const auto share = [&](const Expr& in_block, const Expr& total) {
    return AtLeastEvenShare(turns_ * in_block, total, cores_);
  };
  const Expr area = share(padded_rows * columns_.panel.lines, all_rows * all_columns);
  const Expr row_visits = matrices_ * rows_.blocks;
  const int64_t width = BytesOf(dtype);
  // L0C bounds a block's area before its sides are known.
  const Expr blocks = Max(turns_, area / (context_.chip.l0c_bytes / BytesOf(DType::kFloat32)));
  return {.multiplies = {{.dtype = rows_.panel.dtype,
                          .area = area,
                          .left_lines = share(padded_rows, all_rows * columns_.blocks),
                          .right_lines = share(columns_.panel.lines, row_visits * all_columns),
                          .depth = longest_depth_,
                          .steps = blocks * StepsIn(longest_depth_, chunk_, step_)}},
          .loads = {LoadsOf(0, priced_rows_, matrices_ * rows_.extent * columns_.blocks),
                    LoadsOf(1, priced_columns, row_visits * columns_.extent)},
          .stores = {{.copies = {.bytes = share(priced_rows_ * priced_columns,
                                                matrices_ * rows_.extent * columns_.extent) *
                                          width,
                                 .row_bytes = priced_columns * width,
                                 .pitch_bytes = pitch * width,
                                 .core_offset_bytes = columns_.panel.lines * width},
                      .blocks = turns_}},
          .gm_bytes = GmBytes(0) + GmBytes(1),
          .stage = nest_.stage,
          .handovers = turns_};
}

}  // namespace tilesmith
