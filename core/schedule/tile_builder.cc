#include "core/schedule/tile_builder.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "core/ir/select.h"

namespace tilesmith {
namespace {

absl::InlinedVector<View*, 4> ViewsOf(Call& call) {
  absl::InlinedVector<View*, 4> views;
  for (View& output : call.outputs) views.push_back(&output);
  for (CallInput& input : call.inputs) {
    if (auto* view = std::get_if<View>(&input)) views.push_back(view);
  }
  return views;
}

}  // namespace

View OnChip::Over(const AxisList& order) const {
  View view{.tile = tile, .dtype = dtype, .offset = place.offset};
  for (const AxisId axis : order) view.strides.push_back(place.CoefficientOf(axis));
  return view;
}

Call CallOf(const Value& value) {
  return {.op = value.op,
          .smallest = value.smallest,
          .exclusive = value.exclusive,
          .alpha = value.alpha,
          .approximate = value.approximate,
          .fmod = value.fmod,
          .shifts_left = value.shifts_left};
}

void MergeAdjacentAxes(Call& call) {
  const auto views = ViewsOf(call);
  const auto erase = [&](size_t place) {
    call.extents.erase(call.extents.begin() + place);
    for (View* view : views) view->strides.erase(view->strides.begin() + place);
  };
  for (size_t place = call.extents.size(); place-- > 0;) {
    if (call.extents[place].Is(1)) erase(place);
  }
  for (size_t place = call.extents.size(); place-- > 1;) {
    const bool adjacent = std::ranges::all_of(views, [&](const View* view) {
      const Expr& outer = view->strides[place - 1];
      const Expr& inner = view->strides[place];
      if (outer.Is(0) || inner.Is(0)) return outer == inner;
      return ir::SameValue(outer, call.extents[place] * inner);
    });
    if (!adjacent) continue;
    call.extents[place] = call.extents[place - 1] * call.extents[place];
    erase(place - 1);
  }
  // The output always ends in a row, if only of one element.
  if (call.extents.empty() || !call.outputs[0].strides.back().Is(1)) {
    call.extents.emplace_back(1);
    for (View* view : views) view->strides.emplace_back(1);
  }
}

TileBuilder::TileBuilder(const Nest& nest, const NestTiling& tiling, const Chip& chip,
                         ir::Program& program)
    : nest_(nest), tiling_(tiling), chip_(chip), program_(program) {
  for (const AxisId axis : nest.order) {
    if (nest.axes[axis].whole) continue;
    ir::BindFullTile({&tiling.axes[axis], 1}, full_tile_);
    program.positive.insert(tiling.axes[axis].size);
  }
}

const Layout& TileBuilder::LayoutOf(AxisSet axes) {
  const auto [entry, is_new] = layouts_.try_emplace(axes);
  Layout& layout = entry->second;
  if (!is_new) return layout;
  layout.axes = nest_.Ordered(axes);
  layout.padded = !layout.axes.empty() && nest_.axes[layout.axes.back()].base == nest_.order.back();
  for (const AxisId axis : layout.axes) layout.extents.push_back(SizeOf(axis));
  if (layout.padded) layout.extents.back() = Align(layout.extents.back(), tiling_.row_multiple);
  for (size_t place = layout.axes.size(); place-- > 0;) {
    layout.strides.terms.emplace_back(layout.axes[place], layout.elements);
    layout.elements = layout.extents[place] * layout.elements;
  }
  return layout;
}

OnChip TileBuilder::NewTile(DType dtype, AxisSet axes) {
  const Layout& layout = LayoutOf(axes);
  OnChip tile = NewTile(dtype, axes, layout.strides, layout.elements);
  tile.has_call_layout = true;
  return tile;
}

OnChip TileBuilder::NewTile(DType dtype, AxisSet axes, Affine place, const Expr& elements) {
  Expr payload = 1;
  for (const AxisId axis : LayoutOf(axes).axes) payload *= tiling_.axes[axis].tile;
  const Expr room = full_tile_(elements);
  return {program_.AddTile({.dtype = dtype, .elements = room, .payload = payload}), dtype, axes,
          std::move(place)};
}

bool TileBuilder::TryCall(Call call, ir::Block& block) {
  if (call.reduced_axes.empty()) MergeAdjacentAxes(call);
  auto compute = ir::SelectFunction(TargetOf(chip_), std::move(call), full_tile_, program_);
  if (!compute) return false;
  block.push_back({*std::move(compute)});
  return true;
}

void TileBuilder::AddCall(Call call, ir::Block& block) {
  if (!TryCall(call, block) && !missing_call_) missing_call_ = std::move(call);
}

OnChip TileBuilder::Fill(const Literal& literal, AxisSet axes, ir::Block& block) {
  OnChip tile = NewTile(literal.dtype, axes);
  AddCall({.op = Op::kDuplicate,
           .extents = {LayoutOf(axes).elements},
           .outputs = {View{tile.tile, tile.dtype, 0, {1}}},
           .inputs = {literal}},
          block);
  return tile;
}

void TileBuilder::Copy(View from, View to, const AxisList& order, ir::Block& block) {
  const auto* row = std::ranges::find(from.strides, Expr(1));
  const bool transposes = from.offset.Is(0) && to.offset.Is(0) && from.strides.end() - row > 1 &&
                          !SizeOf(order.back()).Is(1);
  Call call{.op = transposes ? Op::kTranspose : Op::kCopy,
            .outputs = {std::move(to)},
            .inputs = {std::move(from)}};
  for (const AxisId axis : order) call.extents.push_back(SizeOf(axis));
  AddCall(std::move(call), block);
}

OnChip TileBuilder::ForCalls(const OnChip& value, AxisSet axes, ir::Block& block) {
  OnChip source = value;
  if (!value.has_call_layout) {
    source = NewTile(value.dtype, value.axes);
    const AxisList& order = LayoutOf(value.axes).axes;
    Copy(value.Over(order), source.Over(order), order, block);
  }
  if (value.axes == axes) return source;
  const Layout& layout = LayoutOf(axes);
  OnChip result = NewTile(value.dtype, axes);
  AddCall({.op = Op::kBroadcast,
           .extents = layout.extents,
           .outputs = {result.Over(layout.axes)},
           .inputs = {source.Over(layout.axes)}},
          block);
  return result;
}

}  // namespace tilesmith
