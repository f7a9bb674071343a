#include "core/schedule/product_blocks.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/target/cube.h"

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
      context_(context),
      cores_(context.program.cube_cores),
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
  context.Require(Or(Equal(context.tiling.held, 0), LessEqual(longest_depth_, kMaxHeldDepth)),
                  "an operand that is held in L1 has a K of at most 16384");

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
  strip_ = context.Named(
      "strip", Select(rows_.is_held, 1,
                      Max(Select(columns_.is_held, rows_.blocks, Min(in_l2, rows_.blocks)), 1)));
  items_ = context.Named("items", matrices_ * rows_.blocks * columns_.blocks);
  turns_ = context.Named("turns", CeilDiv(items_, cores_));
}

ProductSide ProductBlocks::MakeSide(size_t side, const char* name, const Expr& block) const {
  ProductSide own{.axis = side == 0 ? product_.rows : product_.columns,
                  .operand = &nest_.ops[op_.inputs[side]],
                  .is_held = Equal(context_.tiling.held, static_cast<int64_t>(side) + 1),
                  .index = context_.Symbol(absl::StrCat(name, "_block")),
                  .start = context_.Symbol(absl::StrCat("first_", name)),
                  .size = context_.Symbol(absl::StrCat(name, "s"))};
  own.extent = own.axis ? nest_.axes[*own.axis].extent : 1;
  const Expr& depth_stride = product_.depth_strides[side];
  own.panel = {.dtype = own.operand->dtype,
               .transposed = !depth_stride.Is(1),
               .depth = Select(own.is_held, longest_depth_, chunk_),
               .copies = Select(own.is_held, 1, context_.program.copies)};
  own.pitch = own.panel.transposed ? depth_stride
              : own.axis           ? own.operand->access.address.CoefficientOf(*own.axis)
                                   : longest_depth_;
  own.panel.lines = context_.Named(absl::StrCat("block_", name, "s"),
                                   own.panel.PaddedLines(Min(block, Max(own.extent, 1))));
  own.panel.Place(side == 0 ? Panel::Queue::kLeft : Panel::Queue::kRight, context_);
  own.blocks = CeilDiv(own.extent, own.panel.lines);
  return own;
}

void ProductBlocks::Locate(const Expr& item, const Expr& first_row, const Expr& row_end,
                           const Expr& row_blocks, ir::Block& block) const {
  const auto define = [&](const Expr& symbol, const Expr& value) {
    block.push_back({ir::Let{symbol, value}});
  };
  const Expr in_matrix = row_blocks * columns_.blocks;
  Expr matrix = item / in_matrix;
  for (size_t place = batch_.size(); place-- > 0;) {
    define(batch_[place].start, place == 0 ? matrix : matrix % batch_[place].extent);
    matrix = matrix / batch_[place].extent;
  }
  const Expr number = batch_.empty() ? item : context_.Define("in_matrix", item % in_matrix, block);
  const Expr top =
      context_.Define("strip_top", number / (strip_ * columns_.blocks) * strip_, block);
  const Expr height = context_.Define("strip_height", Min(strip_, row_blocks - top), block);
  const Expr in_strip = context_.Define("in_strip", number - top * columns_.blocks, block);
  define(rows_.index, top + in_strip % height);
  define(columns_.index, in_strip / height);
  define(rows_.start, first_row + rows_.index * rows_.panel.lines);
  define(rows_.size, Min(rows_.panel.lines, row_end - rows_.start));
  define(columns_.start, columns_.index * columns_.panel.lines);
  define(columns_.size, Min(columns_.panel.lines, columns_.extent - columns_.start));
}

// How many blocks in a row share the panel of a held operand.
Expr ProductBlocks::PeriodOf(size_t side) const {
  return Max(side == 0 ? columns_.blocks : rows_.blocks, 1);
}

// Whether there are cores enough for every run to end where its panel does.
Expr ProductBlocks::KeepsOnePanel(const Expr& period) const {
  return LessEqual(items_ / period * CeilDiv(period, Max(turns_, 1)), cores_);
}

ir::Block ProductBlocks::Walk(const Expr& core, ir::Block body,
                              absl::FunctionRef<ir::Block(const Expr&)> finish) const {
  if (product_.groups) {
    return WalkGroups(core, std::move(body),
                      finish(ShareOf(context_.Symbol("blocks_through"), core, cores_)));
  }
  Expr first = core;
  Expr count = ShareOf(items_, core, cores_);
  const Expr is_held = NotEqual(context_.tiling.held, 0);
  if (!is_held.Is(0)) {
    const Expr period = Select(rows_.is_held, PeriodOf(0), PeriodOf(1));
    const Expr keeps_panel = context_.Named("keeps_panel", KeepsOnePanel(period));
    const Expr span = context_.Named("span", Select(keeps_panel, period, items_));
    const Expr sharers = context_.Named("sharers", Max(CeilDiv(span, Max(turns_, 1)), 1));
    const Expr run = core / sharers * span + core % sharers * turns_;
    const Expr end = Min((core / sharers + 1) * span, items_);
    first = Select(is_held, run, first);
    count = Select(is_held, Min(turns_, end - Min(run, end)), count);
  }
  ir::Loop loop{.index = turn_, .end = count};
  const Expr item = context_.Define("item", first + turn_ * Select(is_held, 1, cores_), loop.body);
  Locate(item, 0, rows_.extent, rows_.blocks, loop.body);
  AppendTo(loop.body, std::move(body));
  ir::Block walk = finish(loop.end);
  walk.insert(walk.begin(), {std::move(loop)});
  return walk;
}

// One more group, which has no terms, holds the rows past the last end.
ir::Block ProductBlocks::WalkGroups(const Expr& core, ir::Block body, ir::Block finish) const {
  const Expr& count = product_.groups.value();
  const Expr first_row = context_.Symbol("group_start");
  const Expr before = context_.Symbol("blocks_before");
  const Expr given = context_.Symbol("given_end");
  const TensorId ends = nest_.ops[op_.inputs[2]].access.tensor;
  ir::Loop groups{.index = group_, .end = count + 1};
  groups.body.push_back(
      {ir::IndexRead{given, ends, group_, context_.program.tensors[ends].role != TensorRole::kInput,
                     Less(group_, count)}});
  const Expr row_end = context_.Define(
      "group_end",
      Select(Less(group_, count), Max(Min(given, rows_.extent), first_row), rows_.extent),
      groups.body);
  const Expr row_blocks =
      context_.Define("row_blocks", CeilDiv(row_end - first_row, rows_.panel.lines), groups.body);
  const Expr through = context_.Define(
      "blocks_through", before + matrices_ * row_blocks * columns_.blocks, groups.body);
  groups.carried = {{first_row, 0, row_end}, {before, 0, through}};

  ir::Loop loop{.index = turn_,
                .begin = ShareOf(before, core, cores_),
                .end = ShareOf(through, core, cores_)};
  Locate(context_.Define("item", turn_ * cores_ + core - before, loop.body), first_row, row_end,
         row_blocks, loop.body);
  AppendTo(loop.body, std::move(body));
  groups.body.push_back({std::move(loop)});
  if (!finish.empty())
    groups.body.push_back(
        {ir::Branch{.condition = Equal(group_, count), .body = std::move(finish)}});
  return {{std::move(groups)}};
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

void ProductBlocks::AppendLoad(size_t side, const Expr& start, const Expr& size,
                               ir::Block& block) const {
  const ProductSide& own = side == 0 ? rows_ : columns_;
  const ProductSide& other = side == 0 ? columns_ : rows_;
  const Access& access = own.operand->access;
  Expr offset = OffsetIn(access.address) + (first_depth_ + start) * product_.depth_strides[side];
  if (side == 1 && product_.groups) offset += group_ * product_.group_stride;
  const ir::Statement load = {own.panel.Load(access.tensor, offset, own.pitch, own.size,
                                             Select(own.is_held, depth_, size))};
  ir::Block lease = {AdvanceTo(own.panel.tile, context_.program)};
  if (has_terms_.Is(1)) {
    lease.push_back(load);
  } else {
    lease.push_back({ir::Branch{.condition = has_terms_, .body = {load}}});
    lease.push_back(
        {ir::Branch{.condition = Not(has_terms_), .body = {{ir::MatrixClear{own.panel.tile}}}}});
  }
  if (own.is_held.Is(0)) {
    AppendTo(block, std::move(lease));
    return;
  }
  const Expr is_new = And(Equal(start, 0), Or(Equal(turn_, 0), Equal(other.index, 0)));
  block.push_back(
      {ir::Branch{.condition = Or(Not(own.is_held), is_new), .body = std::move(lease)}});
}

BlockProduct ProductBlocks::Product() const {
  const auto operand = [this](size_t side) {
    const ProductSide& own = side == 0 ? rows_ : columns_;
    return BlockOperand{own.panel, own.size, own.is_held,
                        [this, side](const Expr& start, const Expr& size, ir::Block& block) {
                          AppendLoad(side, start, size, block);
                        }};
  };
  return {.left = operand(0),
          .right = operand(1),
          .depth = Select(has_terms_, depth_, 1),
          .chunk = chunk_,
          .step = step_};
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
