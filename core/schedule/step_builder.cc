#include "core/schedule/step_builder.h"

#include <algorithm>

#include "core/expr/simplify.h"
#include "core/schedule/broadcast.h"

namespace tilesmith {

Expr Layout::StrideOf(AxisId axis) const {
  return Has(set, axis) ? strides[std::ranges::find(axes, axis) - axes.begin()] : 0;
}

// The last `run_length` axes are one row, which is padded to `row_multiple` elements.
const Layout& StepBuilder::AddLayout(const AxisList& axes, size_t run_length,
                                     int64_t row_multiple) {
  Layout& layout = steps_.layouts.emplace_back();
  layout.axes = axes;
  layout.padded = row_multiple > 1;
  layout.extents.resize(axes.size());
  layout.strides.resize(axes.size());
  if (run_length == 0) layout.elements = row_multiple;
  for (size_t place = axes.size(); place-- > 0;) {
    const Expr& tile = tiling_.axes[axes[place]].tile;
    const int64_t multiple = place + run_length == axes.size() ? row_multiple : 1;
    layout.set |= Only(axes[place]);
    layout.strides[place] = layout.elements;
    layout.elements = Align(tile * layout.elements, multiple);
    layout.extents[place] = place + 1 == axes.size() && run_length == 1 ? layout.elements : tile;
    layout.payload = tile * layout.payload;
  }
  return layout;
}

const Layout& StepBuilder::LayoutOf(AxisSet axes, bool before_transpose) {
  const Layout*& layout = layouts_[{axes, before_transpose}];
  if (layout == nullptr) {
    const AxisList list = nest_.Ordered(axes, before_transpose);
    const bool has_rows =
        !list.empty() && nest_.axes[list.back()].base == nest_.OrderFor(before_transpose).back();
    layout = &AddLayout(list, 1, has_rows ? tiling_.row_multiple : 1);
  }
  return *layout;
}

TileId StepBuilder::NewTile(DType dtype, const Layout& layout) {
  steps_.tiles.push_back({dtype, Home::kPlain, &layout, layout.elements * BytesOf(dtype)});
  return static_cast<TileId>(steps_.tiles.size()) - 1;
}

TileView StepBuilder::ViewOf(TileId tile, const AxisList& axes) const {
  TileView view{tile};
  for (const AxisId axis : axes) view.strides.push_back(LayoutOf(tile).StrideOf(axis));
  return view;
}

CallStep StepBuilder::CallOver(Op op, const AxisList& axes, TileId output) const {
  CallStep call{.op = op, .outputs = {ViewOf(output, axes)}, .head_cycles = HeadCycles(op)};
  for (const AxisId axis : axes) call.extents.push_back(tiling_.axes[axis].size);
  return call;
}

CallStep StepBuilder::FlatCall(Op op, TileId output) const {
  const Layout& layout = LayoutOf(output);
  const Expr count =
      layout.axes.empty() ? 1 : tiling_.axes[layout.axes[0]].size * layout.strides[0];
  return {
      .op = op, .extents = {count}, .outputs = {{output, 0, {1}}}, .head_cycles = HeadCycles(op)};
}

void StepBuilder::AddScratch(CallStep& call, const std::optional<Expr>& bytes, Home home) {
  if (!bytes) return;
  call.scratch.push_back(static_cast<TileId>(steps_.tiles.size()));
  steps_.tiles.push_back({.home = home, .bytes = *bytes});
}

void StepBuilder::AddLabour(CallStep& call, const Layout& layout, double cycles_per_element) {
  call.labour.push_back({layout.set, cycles_per_element,
                         layout.padded ? std::optional(layout.axes.back()) : std::nullopt});
}

void StepBuilder::AddRowLabour(CallStep& call, const AxisList& axes, double cycles_per_row) {
  call.labour.push_back({axes.empty() ? 0 : SetOf(axes) & ~Only(axes.back()), cycles_per_row});
}

void StepBuilder::AppendCopy(CallStep call, const AxisList& axes, Section& section) const {
  const TileView& from = std::get<TileView>(call.inputs[0]);
  // Elements that are not adjacent are gathered one by one, and each row adds a block or two.
  constexpr double kCyclesPerRow = 0.25;
  const bool adjacent =
      axes.empty() || (from.strides.back().Is(1) && call.outputs[0].strides.back().Is(1));
  call.labour.push_back(
      {SetOf(axes), CyclesPerElement(adjacent ? Op::kCopy : Op::kGather, DTypeOf(from.tile))});
  if (adjacent) AddRowLabour(call, axes, kCyclesPerRow);
  section.steps.emplace_back(std::move(call));
}

void StepBuilder::Repack(TileId from, TileId to, Section& section) const {
  const AxisList& axes = LayoutOf(to).axes;
  CallStep call = CallOver(Op::kCopy, axes, to);
  call.inputs = {ViewOf(from, axes)};
  AppendCopy(std::move(call), axes, section);
}

TransferStep StepBuilder::PlanTransfer(const NestOp& op) const {
  TransferStep transfer{.op = &op, .loops = nest_.Ordered(op.axes, op.before_transpose)};
  const Affine& address = op.access.address;
  Expr adjacent = 1;
  while (!transfer.loops.empty() && Has(address.axes(), transfer.loops.back()) &&
         address.CoefficientOf(transfer.loops.back()) == adjacent) {
    const Axis& axis = nest_.axes[transfer.loops.back()];
    transfer.run.insert(transfer.run.begin(), transfer.loops.back());
    transfer.loops.pop_back();
    adjacent = Simplify(adjacent * axis.extent);
    if (!nest_.packed || !axis.whole || (adjacent * BytesOf(op.dtype) % kBlockBytes).Is(0)) break;
  }
  // The rows run along the axis whose tile grows first.
  for (const AxisId axis : transfer.loops) {
    const bool keeps_memory_order = !op.before_transpose && !nest_.joins_parts;
    const bool is_outer = keeps_memory_order && transfer.rows &&
                          nest_.axes[axis].base < nest_.axes[*transfer.rows].base;
    if (Has(address.axes(), axis) && !is_outer) transfer.rows = axis;
  }
  if (transfer.rows) transfer.loops.erase(std::ranges::find(transfer.loops, *transfer.rows));
  return transfer;
}

// A copy instruction starts each run on a block, which may not be where `layout` wants it.
std::optional<TileId> StepBuilder::StagingFor(const TransferStep& transfer, const Layout& layout) {
  const bool one_run = transfer.run.size() == layout.axes.size();
  if (layout.padded ? transfer.run.size() == 1 : one_run && transfer.run.size() <= 1)
    return std::nullopt;
  const DType dtype = transfer.op->dtype;
  return NewTile(dtype, AddLayout(layout.axes, transfer.run.size(), kBlockBytes / BytesOf(dtype)));
}

TileId StepBuilder::Load(const NestOp& op, bool repeats_earlier_pass, Section& section) {
  const Layout& layout = LayoutOf(op.axes, op.before_transpose);
  const TileId tile = NewTile(op.dtype, layout);
  TransferStep transfer = PlanTransfer(op);
  const TileId target = transfer.tile = StagingFor(transfer, layout).value_or(tile);
  transfer.repeats_earlier_pass = repeats_earlier_pass;
  if (section.pace != Pace::kReused) steps_.tiles[target].home = Home::kInQueue;
  section.steps.emplace_back(std::move(transfer));
  if (target != tile) Repack(target, tile, section);
  return tile;
}

void StepBuilder::Store(const NestOp& op, TileId tile, Section& section) {
  TransferStep transfer = PlanTransfer(op);
  transfer.tile = StagingFor(transfer, LayoutOf(tile)).value_or(tile);
  if (transfer.tile != tile) Repack(tile, transfer.tile, section);
  // What was only loaded leaves from its input queue.
  Home& home = steps_.tiles[transfer.tile].home;
  if (home == Home::kPlain) home = Home::kOutQueue;
  section.steps.emplace_back(std::move(transfer));
}

TileId StepBuilder::Fill(const Scalar& scalar, DType dtype, const Layout& layout,
                         Section& section) {
  const TileId tile = NewTile(dtype, layout);
  CallStep call = FlatCall(Op::kDuplicate, tile);
  call.inputs = {scalar};
  AddScratch(call, ScratchOfBroadcast({.form = v1::FORM_FILL}, dtype, chip_));
  AddLabour(call, layout, CyclesPerElement(Op::kDuplicate, dtype));
  section.steps.emplace_back(std::move(call));
  return tile;
}

TileId StepBuilder::Expand(TileId tile, AxisSet axes, bool before_transpose, Section& section) {
  const AxisSet own = LayoutOf(tile).set;
  if (own == axes) return tile;
  const DType dtype = DTypeOf(tile);
  const Layout& goal = LayoutOf(axes, before_transpose);
  if (!goal.padded && own != 0) {  // The vendor's calls write only padded rows.
    const TileId result = NewTile(dtype, goal);
    Repack(tile, result, section);
    return result;
  }
  std::vector<BroadcastRun> marks;
  marks.reserve(goal.axes.size());
  for (size_t place = 0; place < goal.axes.size(); ++place)
    marks.push_back({goal.extents[place], !Has(own, goal.axes[place])});
  for (const BroadcastCall& plan : PlanBroadcast(marks)) {
    AxisSet reached = own;
    for (size_t place = plan.first_axis; place < goal.axes.size(); ++place)
      reached |= Only(goal.axes[place]);
    const Layout& layout = LayoutOf(reached, before_transpose);
    TileView from{.tile = tile, .strides = ExprList(plan.runs.size())};
    TileView to{.tile = tile = NewTile(dtype, layout), .strides = from.strides};
    CallStep call{.op = Op::kBroadcast,
                  .form = plan.form,
                  .head_cycles = HeadCycles(Op::kBroadcast) * std::ssize(plan.runs)};
    Expr source_stride = 1;
    Expr stride = 1;
    for (size_t run = plan.runs.size(); run-- > 0;) {
      const auto& [extent, expanded] = plan.runs[run];
      call.extents.insert(call.extents.begin(), extent);
      to.strides[run] = std::exchange(stride, extent * stride);
      if (!expanded) from.strides[run] = std::exchange(source_stride, extent * source_stride);
    }
    call.inputs = {std::move(from)};
    call.outputs = {std::move(to)};
    AddScratch(call, ScratchOfBroadcast(plan, dtype, chip_));
    AddLabour(call, layout, CyclesPerElement(Op::kBroadcast, dtype));
    section.steps.emplace_back(std::move(call));
  }
  return tile;
}

}  // namespace tilesmith
