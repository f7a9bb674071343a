#include "core/schedule/product_blocks.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/cost/machine.h"
#include "core/schedule/store_modes.h"
#include "core/target/cube.h"
#include "core/target/target.h"

namespace tilesmith {
namespace {

// Parts of K start on such multiples, so that their rows stay aligned in device memory.
constexpr int64_t kPartMultiple = 64;
// A load into L1 has at most so many rows.
constexpr int64_t kMaxHeldDepth = 16384;

}  // namespace

ProductBlocks::ProductBlocks(const Nest& nest, const CubeContext& context)
    : nest_(nest),
      product_(nest.product.value()),
      op_(*std::ranges::find(nest.ops, Action::kProduct, &NestOp::action)),
      bias_(SumsOf(nest, context.chip).bias),
      context_(context),
      cores_(context.program.cube_cores),
      has_patches_(context.tiling.patches),
      longest_depth_(Max(product_.depth, 1)),
      turn_(context.Symbol("turn")),
      group_(context.Symbol("group")),
      depth_(product_.depth) {
  if (product_.parts) {
    longest_depth_ = context.Named(
        "part_depth",
        Align(CeilDiv(longest_depth_, nest.axes[*product_.parts].extent), kPartMultiple));
  }
  const DType dtype = nest.ops[op_.inputs[0]].dtype;
  chunk_ = context.Named("chunk_depth",
                         Min(context.tiling.block_k, Align(longest_depth_, SquareSide(dtype))));
  rows_ = MakeSide(0, "row", context.tiling.block_m);
  columns_ = MakeSide(1, "column", context.tiling.block_n);
  step_ =
      context.Named("step_depth", LongestStep(rows_.panel, columns_.panel, chunk_, context.chip));

  matrices_ = 1;
  for (const AxisId axis : nest.order) {
    if (axis == rows_.axis || axis == columns_.axis) continue;
    const Expr& extent = nest.axes[axis].extent;
    batch_.push_back(
        {extent, 1, extent, context.Symbol(absl::StrCat("batch", batch_axes_.size())), 1});
    batch_axes_.push_back(axis);
    matrices_ *= extent;
    if (axis != product_.parts) continue;
    first_depth_ = batch_.back().start * longest_depth_;
    depth_ = Min(longest_depth_, product_.depth - first_depth_);
  }
  if (product_.parts || !context.program.IsPositive(depth_)) has_terms_ = Less(0, depth_);

  priced_rows_ = Min(rows_.panel.lines, Max(rows_.extent, 1));
  if (product_.groups) {
    has_terms_ = And(Less(group_, *product_.groups), has_terms_);
    // The groups are priced as if their ends fell anywhere, so that each wastes half a block.
    const Expr active = Min(Max(*product_.groups, 1), rows_.extent);
    rows_.blocks = Max(active, rows_.blocks + Max(active - 1, 0) / 2);
    priced_rows_ = Max(CeilDiv(rows_.extent, Max(rows_.blocks, 1)), 1);
  }
  const Expr in_l2 =
      context.chip.l2_bytes / 2 / BytesOf(dtype) / longest_depth_ / rows_.panel.lines;
  strip_ = Max(Min(in_l2, rows_.blocks), 1);
  turns_ = CeilDiv(matrices_ * rows_.blocks * columns_.blocks, cores_);
  if (!has_patches_.Is(0)) {
    CutPatches();
    Hold("row", rows_);
    Hold("column", columns_);
    // Unless one stays in L1, the inner loop takes the smaller operand, which L2 has to keep.
    rows_.is_outer = Or(rows_.stays, And(Not(columns_.stays), Less(columns_.extent, rows_.extent)));
    columns_.is_outer = Not(rows_.is_outer);
    strip_ = Select(has_patches_, Select(rows_.is_outer, 1, rows_.patch_blocks), strip_);
  }
  strip_ = context.Named("strip", strip_);
  turns_ = context.Named("turns", turns_);
  rows_.panel.Place(Panel::Queue::kLeft, context);
  columns_.panel.Place(Panel::Queue::kRight, context);
}

ProductSide ProductBlocks::MakeSide(size_t side, const char* name, const Expr& block) const {
  ProductSide own{.is_left = side == 0,
                  .depth_stride = product_.depth_strides[side],
                  .axis = side == 0 ? product_.rows : product_.columns,
                  .operand = &nest_.ops[op_.inputs[side]],
                  .is_held = Equal(context_.tiling.held, static_cast<int64_t>(side) + 1),
                  .index = context_.Symbol(absl::StrCat(name, "_block")),
                  .start = context_.Symbol(absl::StrCat("first_", name)),
                  .size = context_.Symbol(absl::StrCat(name, "s"))};
  own.extent = own.axis ? nest_.axes[*own.axis].extent : 1;
  const Expr line_stride =
      own.axis ? own.operand->access.address.CoefficientOf(*own.axis) : longest_depth_;
  // With a K of 1, adjoining lines are loaded as one row and not as a row each.
  if (product_.depth.Is(1) && own.axis && line_stride.Is(1)) own.depth_stride = own.extent;
  own.panel = {.dtype = own.operand->dtype,
               .transposed = !own.depth_stride.Is(1),
               .depth = chunk_,
               .copies = context_.program.copies};
  own.pitch = own.panel.transposed ? own.depth_stride : line_stride;
  own.panel.lines = context_.Named(absl::StrCat("block_", name, "s"),
                                   own.panel.PaddedLines(Min(block, Max(own.extent, 1))));
  own.blocks = CeilDiv(own.extent, own.panel.lines);
  own.span = Max(own.extent, 1);
  own.patch_blocks = own.blocks;
  return own;
}

// Patches start on multiples of this, so that the rows of their blocks keep what alignment they
// have in device memory.
Expr ProductBlocks::AlignedUnit(const ProductSide& own) const {
  const Panel& panel = own.panel;
  if (!own.is_left && !StoreModesOf(nest_, context_.chip)) {
    // An epilogue copies rows of the result. With any other N they start inside a piece of memory,
    // wherever their patch starts.
    const int64_t in_piece = kPieceBytes / BytesOf(DType::kFloat16);
    return Select(Equal(own.extent % in_piece, 0), panel.lines, kFractalRows);
  }
  const int64_t width = BytesOf(panel.transposed ? panel.dtype : op_.dtype);
  const Expr pitch = panel.transposed ? own.pitch : own.extent;
  const Expr piece = Min(panel.lines, TargetOf(context_.chip).memory.line_bytes / width);
  const Expr starts_on_pieces = Equal(pitch % piece + panel.lines % piece, 0);
  return Select(starts_on_pieces, piece,
                Select(pitch * width % kBlockBytes, kFractalRows, panel.LinesPerMove()));
}

// The cores that `core_rows` leaves go to the matrices of a batch first, and then along N.
void ProductBlocks::CutPatches() {
  const Expr& down = context_.tiling.core_rows;
  context_.Require(LessEqual(down, Select(has_patches_, cores_, 1)),
                   "core_rows is at most cores, and is 1 without patches");
  context_.Require(LessEqual(context_.tiling.held, 2 * has_patches_), "held is 0 without patches");
  context_.Require(LessEqual(context_.tiling.even, has_patches_), "even is 0 without patches");
  const Expr others = Max(cores_ / down, 1);
  if (!batch_.empty())
    teams_ = context_.Named("teams", Select(has_patches_, Min(others, Max(matrices_, 1)), 1));
  const auto cut = [&](const char* name, const Expr& parts, ProductSide& own) {
    const Expr unit = own.is_left && !own.panel.transposed
                          ? 1
                          : Select(context_.tiling.even, kFractalRows, AlignedUnit(own));
    const Expr part = Min(Align(CeilDiv(own.span, parts), unit), own.span);
    own.span = context_.Named(name, Select(has_patches_, part, own.span));
    own.patch_blocks = CeilDiv(own.span, own.panel.lines);
  };
  cut("patch_rows", down, rows_);
  cut("patch_columns", Max(others / teams_, 1), columns_);
  priced_rows_ = Min(rows_.panel.lines, rows_.span);
  // Patches never make fewer blocks. Saying so gives the search a bound while they are open.
  const Expr in_patch = CeilDiv(matrices_, teams_) * rows_.patch_blocks * columns_.patch_blocks;
  turns_ = Max(turns_, Select(has_patches_, in_patch, 0));
}

// A held operand has all of K in L1 if that fits twice, or if it fits once and serves several
// blocks. Otherwise, if its rows run along K, a load brings as many chunks as fit: long rows lose
// less at their ends.
void ProductBlocks::Hold(const char* name, ProductSide& own) {
  const ProductSide& other = Other(own);
  const Expr& copies = context_.program.copies;
  const DType dtype = own.panel.dtype;
  const Expr bias_bytes = bias_ != nullptr ? columns_.panel.lines * BytesOf(bias_->dtype) : 0;
  const Expr other_bytes =
      (other.panel.StoredLines() * chunk_ * BytesOf(dtype) + bias_bytes) * copies;
  const Expr depth_that_fits =
      context_.Named(absl::StrCat(name, "_room"), Max(context_.chip.l1_bytes - other_bytes, 0) /
                                                      BytesOf(dtype) / own.panel.StoredLines());
  const Expr all_of_k = Align(longest_depth_, SquareSide(dtype));
  const Expr depth_per_copy = Min(depth_that_fits / copies, kMaxHeldDepth);
  const Expr most_depth =
      Select(Less(1, other.patch_blocks), Min(depth_that_fits, kMaxHeldDepth), depth_per_copy);
  own.stays = context_.Named(absl::StrCat(name, "s_stay"),
                             And(own.is_held, LessEqual(all_of_k, most_depth)));
  const Expr streamed = own.panel.transposed
                            ? chunk_
                            : Select(own.is_held, Max(depth_per_copy / chunk_, 1) * chunk_, chunk_);
  own.panel.depth =
      context_.Named(absl::StrCat(name, "_depth"), Select(own.stays, all_of_k, streamed));
  const Expr has_next = Less(1, CeilDiv(matrices_, teams_) * own.patch_blocks);
  own.panel.copies =
      Select(And(own.stays, Not(And(has_next, LessEqual(all_of_k, depth_per_copy)))), 1, copies);
}

Expr ProductBlocks::OffsetIn(const Affine& address) const {
  Expr offset = address.offset;
  for (const auto& [axis, stride] : address.terms) {
    const auto place = std::ranges::find(batch_axes_, axis) - batch_axes_.begin();
    offset += (axis == rows_.axis      ? rows_.start
               : axis == columns_.axis ? columns_.start
                                       : batch_.at(place).start) *
              stride;
  }
  return offset;
}

void ProductBlocks::AppendLoad(const ProductSide& own, const Expr& start, const Expr& size,
                               ir::Block& block) const {
  const Access& access = own.operand->access;
  Expr offset = OffsetIn(access.address) + (first_depth_ + start) * own.depth_stride;
  if (!own.is_left && product_.groups) offset += group_ * product_.group_stride;
  const bool is_one_chunk = own.panel.depth == chunk_;
  const ir::Statement load = {
      own.panel.Load(access.tensor, offset, own.pitch, own.size,
                     is_one_chunk ? size : Min(own.panel.depth, depth_ - start))};
  ir::Block lease = {AdvanceTo(own.panel.tile, context_.program)};
  if (has_terms_.Is(1)) {
    lease.push_back(load);
  } else {
    lease.push_back({ir::Branch{.condition = has_terms_, .body = {load}}});
    lease.push_back(
        {ir::Branch{.condition = Not(has_terms_), .body = {{ir::MatrixClear{own.panel.tile}}}}});
  }
  if (is_one_chunk) {
    AppendTo(block, std::move(lease));
    return;
  }
  const Expr is_due =
      And(Equal(start % own.panel.depth, 0), Or(Not(own.stays), Equal(Other(own).index, 0)));
  block.push_back({ir::Branch{.condition = is_due, .body = std::move(lease)}});
}

BlockProduct ProductBlocks::Product() const {
  const auto operand = [this](const ProductSide& own) {
    return BlockOperand{own.panel, own.size,
                        [this, &own](const Expr& start, const Expr& size, ir::Block& block) {
                          AppendLoad(own, start, size, block);
                        }};
  };
  BlockProduct product{.left = operand(rows_),
                       .right = operand(columns_),
                       .depth = Select(has_terms_, depth_, 1),
                       .chunk = chunk_,
                       .step = step_};
  if (bias_ != nullptr)
    product.bias = {.tensor = bias_->access.tensor, .offset = OffsetIn(bias_->access.address)};
  return product;
}

Grid ProductBlocks::grid() const {
  Grid grid{.cores = cores_, .on_cube = true};
  for (size_t place = 0; place < batch_.size(); ++place) {
    if (batch_axes_[place] == product_.parts) {
      grid.parts = batch_[place].extent;
    } else {
      grid.axes.push_back({absl::StrCat("batch", place), batch_[place].extent, 1});
    }
  }
  grid.axes.insert(grid.axes.end(), {{"m", rows_.extent, rows_.panel.lines},
                                     {"n", columns_.extent, columns_.panel.lines},
                                     {"k", product_.depth, chunk_, /*looped=*/true}});
  return grid;
}

}  // namespace tilesmith
