#include "core/schedule/calls.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>

#include "core/expr/simplify.h"

namespace tilesmith {
namespace {

Scalar IdentityOf(Op op, DType dtype) {
  if (op == Op::kReduceSum) return {.integer = 0};
  if (op == Op::kReduceProd) return {.integer = 1};
  const bool lowest = op == Op::kReduceMax || op == Op::kArgMax;
  if (!lowest && op != Op::kReduceMin) throw std::logic_error("this reduction has no identity");
  if (IsFloat(dtype)) return {.real = std::numeric_limits<double>::infinity() * (lowest ? -1 : 1)};
  if (lowest) return {.integer = LowestOf(dtype)};
  return {.integer = dtype == DType::kUint64 ? -1 : HighestOf(dtype)};  // -1 wraps to all ones.
}

AxisSet AxesOf(const OpInput& input) {
  const auto* tile = std::get_if<OnChip>(&input);
  return tile != nullptr ? tile->axes : 0;
}

DType DTypeOf(const OpInput& input) {
  return std::visit([](const auto& each) { return each.dtype; }, input);
}

// Whether an elementwise call over `layout` may take `input` as it is; see v1::Call.
bool BroadcastsInCall(const Layout& layout, AxisSet input) {
  if (input == 0 || input == SetOf(layout.axes)) return true;
  const auto is_own = [&](AxisId axis) { return Has(input, axis); };
  return layout.padded &&
         (is_own(layout.axes.back()) || std::ranges::is_partitioned(layout.axes, is_own));
}

}  // namespace

OnChip Spread(TileBuilder& tiles, const OpInput& input, AxisSet axes, ir::Block& block) {
  if (const auto* literal = std::get_if<Literal>(&input)) return tiles.Fill(*literal, axes, block);
  return tiles.ForCalls(std::get<OnChip>(input), axes, block);
}

// While the target has no such call, one more input becomes a whole tile: broadcast ones first.
OnChip LowerElementwise(TileBuilder& tiles, const NestOp& op, std::vector<OpInput> inputs,
                        ir::Block& block, std::optional<OnChip> into) {
  const Layout& layout = tiles.LayoutOf(op.axes);
  const auto is_literal = [](const OpInput& input) {
    return std::holds_alternative<Literal>(input);
  };
  const auto is_broadcast = [&](const OpInput& input) {
    return !is_literal(input) && AxesOf(input) != op.axes;
  };
  if (std::ranges::all_of(inputs, is_literal)) inputs[0] = Spread(tiles, inputs[0], op.axes, block);
  for (OpInput& input : inputs) {
    if (!BroadcastsInCall(layout, AxesOf(input))) input = Spread(tiles, input, op.axes, block);
  }
  OnChip result = into ? *std::move(into) : tiles.NewTile(op.dtype, op.axes);
  for (;;) {
    Call call = CallOf(*op.value);
    call.extents = layout.extents;
    call.outputs = {result.Over(layout.axes)};
    for (const OpInput& input : inputs) {
      call.inputs.push_back(is_literal(input) ? CallInput(std::get<Literal>(input))
                                              : std::get<OnChip>(input).Over(layout.axes));
    }
    auto awkward = std::ranges::find_if(inputs, is_broadcast);
    if (awkward == inputs.end()) awkward = std::ranges::find_if(inputs, is_literal);
    if (awkward == inputs.end()) {
      tiles.AddCall(std::move(call), block);
      return result;
    }
    if (tiles.TryCall(std::move(call), block)) return result;
    *awkward = Spread(tiles, *awkward, op.axes, block);
  }
}

OnChip LowerIota(TileBuilder& tiles, const NestOp& op, ir::Block& block) {
  OnChip result = tiles.NewTile(op.dtype, op.axes);
  Call call{.op = Op::kIota,
            .extents = {1},
            .outputs = {View{result.tile, op.dtype, 0, {1}}},
            .index_base = op.access.address.offset};
  for (const auto& [axis, step] : op.access.address.terms) {
    call.extents = {tiles.SizeOf(axis)};
    call.index_base += tiles.tiling().axes[axis].start;
  }
  tiles.AddCall(std::move(call), block);
  return result;
}

std::vector<OnChip> LowerReduction(TileBuilder& tiles, const NestOp& op,
                                   absl::Span<const OpInput> inputs, ir::Block* before,
                                   ir::Block& block) {
  const Nest& nest = tiles.nest();
  const Layout& full = tiles.LayoutOf(nest.LoopAxes());
  const AxisList reduced = nest.Ordered(nest.LoopAxes() & ~op.axes);
  const Expr& kept = tiles.LayoutOf(op.axes).elements;
  Call call{.op = op.value->op, .accumulate = before != nullptr};
  ExprList input_strides;
  ExprList output_strides;
  Expr rows = 1;
  for (const AxisId axis : reduced) rows *= axis == full.axes.back() ? 1 : tiles.SizeOf(axis);
  const Expr& width = tiles.SizeOf(full.axes.back());
  const Expr& pitch = full.extents.back();
  if (reduced.back() != full.axes.back()) {
    call.extents = {rows, kept};
    call.reduced_axes = {0};
    input_strides = {kept, 1};
    output_strides = {0, 1};
  } else if (rows.Is(1) || width == pitch) {
    call.extents = {kept, rows * width};
    call.reduced_axes = {1};
    input_strides = {rows * pitch, 1};
    output_strides = {1, 0};
  } else {
    call.extents = {kept, rows, width};
    call.reduced_axes = {1, 2};
    input_strides = {rows * pitch, pitch, 1};
    output_strides = {1, 0, 0};
  }
  for (const OpInput& input : inputs) {
    const OnChip source = Spread(tiles, input, nest.LoopAxes(), block);
    call.inputs.emplace_back(View{source.tile, source.dtype, 0, input_strides});
  }
  const DType dtype = DTypeOf(inputs[0]);
  std::vector<Literal> identities = {{dtype, IdentityOf(call.op, dtype)}};
  if (call.op == Op::kArgMax) {
    identities.push_back({DType::kInt64, {.integer = 0}});
    if (inputs.size() == 1) call.index_base = tiles.tiling().axes[reduced[0]].start;
  }
  std::vector<OnChip> results;
  for (const Literal& identity : identities) {
    results.push_back(before != nullptr ? tiles.Fill(identity, op.axes, *before)
                                        : tiles.NewTile(identity.dtype, op.axes));
    call.outputs.push_back({results.back().tile, identity.dtype, 0, output_strides});
  }
  tiles.AddCall(std::move(call), block);
  return results;
}

std::vector<OnChip> LowerTopK(TileBuilder& tiles, const NestOp& op,
                              absl::Span<const OpInput> inputs, const Expr& is_first,
                              ir::Block* before, ir::Block& block) {
  const Nest& nest = tiles.nest();
  const AxisId ranked = nest.order.back();
  const Layout& kept = tiles.LayoutOf(op.axes & nest.LoopAxes());
  Call call = CallOf(*op.value);
  call.extents = {kept.elements, tiles.SizeOf(ranked)};
  call.reduced_axes = {1};
  call.k = op.value->type.shape.back();
  call.accumulate = before != nullptr;
  if (call.accumulate) call.held = Select(is_first, 0, call.k);
  if (inputs.size() == 1) call.index_base = tiles.tiling().axes[ranked].start;
  for (const OpInput& input : inputs) {
    const OnChip source = Spread(tiles, input, nest.LoopAxes(), block);
    call.inputs.emplace_back(
        View{source.tile, source.dtype, 0, {tiles.LayoutOf(nest.LoopAxes()).extents.back(), 1}});
  }
  const Expr pitch = Align(call.k, tiles.tiling().row_multiple);
  std::vector<OnChip> results;
  for (const DType dtype : {DTypeOf(inputs[0]), DType::kInt64}) {
    Affine place;
    for (const auto& [axis, stride] : kept.strides.terms)
      place.terms.emplace_back(axis, stride * pitch);
    results.push_back(op.own_axes.empty()
                          ? tiles.NewTile(dtype, op.axes, std::move(place), kept.elements * pitch)
                          : tiles.NewTile(dtype, op.axes));
    call.outputs.push_back({results.back().tile, dtype, 0, {pitch, 1}});
    // The results outlast the loop's turns, so their life begins before it.
    if (before == nullptr) continue;
    tiles.AddCall({.op = Op::kDuplicate,
                   .extents = {1},
                   .outputs = {View{results.back().tile, dtype, 0, {1}}},
                   .inputs = {Literal{dtype, {.integer = 0}}}},
                  *before);
  }
  tiles.AddCall(std::move(call), block);
  return results;
}

OnChip LowerScan(TileBuilder& tiles, const NestOp& op, absl::Span<const OpInput> inputs,
                 ir::Block* before, ir::Block& block) {
  const Nest& nest = tiles.nest();
  const AxisId scanned = nest.Ordered(nest.ReducedAxes()).front();
  const AxisSet kept_axes = op.axes & ~Only(scanned);
  const Layout& kept = tiles.LayoutOf(kept_axes);
  const Expr& length = tiles.SizeOf(scanned);
  const OnChip source = Spread(tiles, inputs[0], op.axes, block);
  const bool along_rows = scanned == nest.order.back();
  // Along rows, the call pads its results only to a block.
  const Expr pitch = Align(length, kBlockBytes / BytesOf(op.dtype));
  const Expr& source_pitch = tiles.LayoutOf(op.axes).extents.back();
  Affine place = Affine::Of(scanned);
  for (const auto& [axis, stride] : kept.strides.terms)
    place.terms.emplace_back(axis, stride * pitch);
  OnChip result = along_rows && pitch != source_pitch
                      ? tiles.NewTile(op.dtype, op.axes, std::move(place), kept.elements * pitch)
                      : tiles.NewTile(op.dtype, op.axes);
  const auto in_order = [&](const Expr& of_kept, const Expr& of_scanned) {
    return along_rows ? ExprList{of_kept, of_scanned} : ExprList{of_scanned, of_kept};
  };
  const auto view_of = [&](const OnChip& tile, const Expr& row) {
    return View{tile.tile, op.dtype, 0, {along_rows ? row : kept.elements, 1}};
  };
  Call call = CallOf(*op.value);
  call.extents = in_order(kept.elements, length);
  call.reduced_axes = {along_rows ? 1 : 0};
  call.inputs = {view_of(source, source_pitch)};
  call.outputs = {view_of(result, pitch)};
  call.accumulate = before != nullptr;
  if (call.accumulate) {
    const OnChip total = inputs.size() == 1
                             ? tiles.Fill({op.dtype, {.integer = 0}}, kept_axes, *before)
                             : tiles.NewTile(op.dtype, kept_axes);
    if (inputs.size() > 1)
      tiles.Copy(std::get<OnChip>(inputs[1]).Over(kept.axes), total.Over(kept.axes), kept.axes,
                 *before);
    call.outputs.push_back({total.tile, op.dtype, 0, in_order(1, 0)});
  }
  tiles.AddCall(std::move(call), block);
  return result;
}

OnChip LowerConcat(TileBuilder& tiles, const NestOp& op,
                   absl::FunctionRef<OpInput(size_t)> input_at, ir::Block& block) {
  const Layout& layout = tiles.LayoutOf(op.axes);
  const AxisId joined = op.own_axes[0];
  // A copy writes padded rows, so a result that calls want dense is first built in those.
  Affine place;
  Expr elements = 1;
  for (size_t index = layout.axes.size(); !layout.padded && index-- > 0;) {
    place.terms.emplace_back(layout.axes[index], elements);
    elements = Align(layout.extents[index] * elements,
                     index + 1 == layout.axes.size() ? tiles.tiling().row_multiple : 1);
  }
  OnChip result = layout.padded || layout.axes.size() == 1
                      ? tiles.NewTile(op.dtype, op.axes)
                      : tiles.NewTile(op.dtype, op.axes, std::move(place), elements);
  const Expr stride = result.place.CoefficientOf(joined);
  Expr before;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const AxisId part = op.own_axes[i + 1];
    AxisList order = layout.axes;
    std::ranges::replace(order, joined, part);
    const OpInput input = input_at(i);
    const auto* tile = std::get_if<OnChip>(&input);
    const OnChip source = tile != nullptr ? *tile : Spread(tiles, input, SetOf(order), block);
    View to = result.Over(layout.axes);
    if (!before.Is(0)) to.offset = before * stride;
    tiles.Copy(source.Over(order), std::move(to), order, block);
    const bool starts_on_block =
        joined != layout.axes.back() || Simplify(before * BytesOf(op.dtype) % kBlockBytes).Is(0);
    if (!tiles.missing_call())
      block.back().As<ir::Compute>()->writes_new_blocks = i > 0 && starts_on_block;
    before += tiles.SizeOf(part);
  }
  return result;
}

OnChip LowerSlice(const NestOp& op, OnChip input) {
  auto* term =
      std::ranges::find(input.place.terms, op.own_axes[1], &std::pair<AxisId, Expr>::first);
  if (!op.value->start.Is(0)) input.place.offset += op.value->start * term->second;
  *term = {op.own_axes[0], op.value->step * term->second};
  input.axes = op.axes;
  input.has_call_layout = false;
  return input;
}

OnChip LowerGather(TileBuilder& tiles, const NestOp& op, absl::Span<const OpInput> inputs,
                   ir::Block& block) {
  const AxisId choices = op.own_axes[0];
  const OnChip table = Spread(tiles, inputs[0], AxesOf(inputs[0]) | Only(choices), block);
  const OnChip picks = Spread(tiles, inputs[1], AxesOf(inputs[1]), block);
  OnChip result = tiles.NewTile(op.dtype, op.axes);
  const AxisList& order = tiles.LayoutOf(op.axes).axes;
  View entries = table.Over(order);
  // The table's axis is also the result's if the two are as long.
  for (size_t place = 0; place < order.size(); ++place) {
    if (order[place] == choices) entries.strides[place] = 0;
  }
  Call call{.op = Op::kGather,
            .outputs = {result.Over(order)},
            .inputs = {std::move(entries), picks.Over(order)},
            .table_extent = tiles.nest().axes[choices].extent,
            .table_stride = table.place.CoefficientOf(choices)};
  for (const AxisId axis : order) call.extents.push_back(tiles.SizeOf(axis));
  tiles.AddCall(std::move(call), block);
  return result;
}

}  // namespace tilesmith
