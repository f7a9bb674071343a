#include "core/schedule/fuse.h"

#include <algorithm>

namespace tilesmith {
namespace {

// These keep compiling linear in the graph, and the recursion shallow.
constexpr int kMaxValuesPerNest = 1024;
constexpr size_t kMaxIndicesPerValue = 8;
constexpr int kFreeComputations = 4;
constexpr int kMaxRecomputedPerNest = 16;
// Each takes at least 8 KiB for the whole loop.
constexpr int kMaxLoopBuffers = 8;
// The most that the vendor's concat kernel takes.
constexpr size_t kMaxConcatInputs = 48;

bool IsFirstAxis(const Value& value) {
  const auto before = absl::MakeConstSpan(value.type.shape).first(value.axes[0]);
  return std::ranges::all_of(before, [](const Expr& extent) { return extent.Is(1); });
}

}  // namespace

bool JoinsOnChip(const Value& concat, const Policy& policy) {
  return policy.on_chip != Policy::OnChip::kNothing && concat.inputs.size() <= kMaxConcatInputs &&
         !IsFirstAxis(concat) && !concat.type.shape[concat.axes[0]].Is(1);
}

OpId Fuser::Pull(ValueId id, const TensorIndex& index, Context context) {
  for (const Pulled& pulled : pulled_[id]) {
    if (pulled.context == context && pulled.index == index) return pulled.op;
  }
  const Value& value = graph_[id];
  std::optional<TensorId> tensor = storage_.Find(id);
  std::optional<OpId> op;
  if (value.op == Op::kConstant) {
    op = Add({.action = Action::kConstant}, value, context);
  } else if (!tensor && MayCompute(id)) {
    op = Compute(value, index, context);
  }
  if (!op) {
    if (!tensor) tensor = storage_.Require(id);
    op = Load(value.type.dtype, {.tensor = *tensor, .address = Flatten(index, value.type.shape)},
              context);
  }
  if (pulled_[id].size() < kMaxIndicesPerValue) pulled_[id].push_back({index, context, *op});
  return *op;
}

bool Fuser::MayCompute(ValueId id) {
  if (storage_.IsFarBehind(id) || ++computed_ > kMaxValuesPerNest ||
      pulled_[id].size() == kMaxIndicesPerValue)
    return false;
  return storage_.CountComputation(id) < kFreeComputations ||
         ++recomputed_ <= kMaxRecomputedPerNest;
}

std::optional<OpId> Fuser::Compute(const Value& value, const TensorIndex& index, Context context) {
  const OpKind kind = InfoOf(value.op).kind;
  if (value.op == Op::kReshape) {
    return Pull(value.inputs[0],
                BeforeReshape(index, value.type.shape, graph_[value.inputs[0]].type.shape, nest_),
                context);
  }
  if (value.op == Op::kExpand || (kind != OpKind::kMovement && kind != OpKind::kReduction)) {
    return Elementwise(value, index, context);
  }
  if (index.flat) return std::nullopt;
  switch (value.op) {
    case Op::kTranspose:
      return Transpose(value, index, context);
    case Op::kSlice:
      return Slice(value, index, context);
    case Op::kConcat:
      return Concat(value, index, context);
    case Op::kGather:
      return Gather(value, index, context);
    default:
      return Reduce(value, index, context);
  }
}

OpId Fuser::Add(NestOp op, const Value& value, Context context) {
  op.value = &value;
  op.dtype = value.type.dtype;
  op.before_transpose = context.before_transpose;
  nest_.ops.push_back(std::move(op));
  return static_cast<OpId>(nest_.ops.size()) - 1;
}

OpId Fuser::Load(DType dtype, Access access, Context context) {
  const AxisSet axes = access.address.axes() | access.lookup_axes();
  nest_.ops.push_back({.action = Action::kLoad,
                       .dtype = dtype,
                       .axes = axes,
                       .before_transpose = context.before_transpose,
                       .access = std::move(access)});
  return static_cast<OpId>(nest_.ops.size()) - 1;
}

std::optional<OpId> Fuser::Elementwise(const Value& value, const TensorIndex& index,
                                       Context context) {
  std::vector<TensorIndex> indices;
  for (const ValueId input : value.inputs) {
    auto before = BeforeBroadcast(index, value.type.shape, graph_[input].type.shape);
    if (!before) return std::nullopt;
    indices.push_back(*std::move(before));
  }
  NestOp op;
  for (size_t i = 0; i < indices.size(); ++i) {
    op.inputs.push_back(Pull(value.inputs[i], indices[i], context));
    op.axes |= nest_.ops[op.inputs.back()].axes;
  }
  return value.op == Op::kExpand ? op.inputs[0] : Add(std::move(op), value, context);
}

// A reduction joins the nest if it reduces the nest's reduced axes and keeps all of the others. Any
// other would be computed again for every tile.
std::optional<OpId> Fuser::Reduce(const Value& value, TensorIndex index, Context context) {
  AxisSet kept = 0;
  for (const Affine& place : index.by_axis) kept |= place.axes();
  AxisList unmatched = nest_.Ordered(nest_.ReducedAxes(), false);
  if (context.under_split || loop_buffers_ >= kMaxLoopBuffers ||
      kept != (nest_.LoopAxes() & ~nest_.ReducedAxes())) {
    return std::nullopt;
  }
  for (const int axis : value.axes) {
    const Expr& extent = graph_[value.inputs[0]].type.shape[axis];
    const auto walk = TakeAxes(extent, nest_, unmatched);
    if (!walk || (value.op == Op::kArgMax && walk->terms.size() > 1)) return std::nullopt;
    index.by_axis[axis] = *walk;
  }
  if (!unmatched.empty()) return std::nullopt;
  loop_buffers_ += value.op == Op::kArgMax ? 3 : 1;
  const OpId input = Pull(value.inputs[0], index,
                          {.under_split = policy_.reductions == Policy::Reductions::kSplit});
  return Add({.action = Action::kReduce, .inputs = {input}, .axes = kept}, value, context);
}

OpId Fuser::Transpose(const Value& value, const TensorIndex& index, Context context) {
  TensorIndex before = index;
  for (size_t axis = 0; axis < value.axes.size(); ++axis)
    before.by_axis[value.axes[axis]] = index.by_axis[axis];
  if (!policy_.transpose_on_chip) return Pull(value.inputs[0], before, context);

  AxisList order = nest_.order;
  for (const Affine& place : before.by_axis) {
    for (const AxisId axis : nest_.Ordered(place.axes(), false)) {
      auto* found = std::ranges::find(order, nest_.axes[axis].base);
      std::rotate(found, found + 1, order.end());
    }
  }
  if (order == nest_.order || (!nest_.source_order.empty() && order != nest_.source_order)) {
    return Pull(value.inputs[0], before, context);
  }
  nest_.source_order = order;
  const OpId input = Pull(value.inputs[0], before, {.before_transpose = true});
  return Add({.action = Action::kTranspose, .inputs = {input}, .axes = nest_.ops[input].axes},
             value, context);
}

// The axis that walks all of `extent` in steps of 1, if `place` is just that.
std::optional<AxisId> Fuser::PlainAxis(const Affine& place, const Expr& extent) const {
  if (place.terms.size() != 1) return std::nullopt;
  const AxisId axis = place.terms[0].first;
  return place == Affine::Of(axis) && nest_.axes[axis].extent == extent ? std::optional(axis)
                                                                        : std::nullopt;
}

// A whole axis of `extent` in the place of `axis`. Reusing one lets its users share their loads.
AxisId Fuser::StandIn(AxisId axis, const Expr& extent) {
  const AxisId base = nest_.axes[axis].base;
  for (AxisId other = 0; other < std::ssize(nest_.axes); ++other) {
    const Axis& candidate = nest_.axes[other];
    if (candidate.base == base && candidate.whole && candidate.extent == extent) return other;
  }
  nest_.axes.push_back({extent, base, nest_.axes[base].reduced, true});
  return static_cast<AxisId>(nest_.axes.size()) - 1;
}

OpId Fuser::Slice(const Value& value, TensorIndex index, Context context) {
  Affine& place = index.by_axis[value.axes[0]];
  const auto axis = PlainAxis(place, value.type.shape[value.axes[0]]);
  if (policy_.on_chip != Policy::OnChip::kAllMoves || !axis || IsFirstAxis(value) ||
      nest_.axes.size() == kMaxNestAxes) {
    Affine moved{.offset = value.start};
    moved.Add(place, value.step);
    place = std::move(moved);
    return Pull(value.inputs[0], index, context);
  }
  nest_.axes[*axis].whole = true;
  const AxisId source = StandIn(*axis, graph_[value.inputs[0]].type.shape[value.axes[0]]);
  place = Affine::Of(source);
  const OpId input = Pull(value.inputs[0], index, context);
  const AxisSet axes = nest_.ops[input].axes;
  if (!Has(axes, source)) return input;
  return Add({.action = Action::kSlice,
              .inputs = {input},
              .axes = (axes & ~Only(source)) | Only(*axis),
              .own_axes = {*axis, source}},
             value, context);
}

std::optional<OpId> Fuser::Concat(const Value& value, TensorIndex index, Context context) {
  const int joined = value.axes[0];
  const auto axis = PlainAxis(index.by_axis[joined], value.type.shape[joined]);
  if (!axis || !JoinsOnChip(value, policy_) ||
      nest_.axes.size() + value.inputs.size() > kMaxNestAxes)
    return std::nullopt;
  nest_.axes[*axis].whole = true;
  NestOp op{.action = Action::kConcat, .own_axes = {*axis}};
  for (const ValueId input : value.inputs)
    op.own_axes.push_back(StandIn(*axis, graph_[input].type.shape[joined]));
  for (size_t i = 0; i < value.inputs.size(); ++i) {
    const AxisId part = op.own_axes[i + 1];
    index.by_axis[joined] = nest_.axes[part].extent.Is(1) ? Affine() : Affine::Of(part);
    op.inputs.push_back(Pull(value.inputs[i], index, context));
    op.axes |= (nest_.ops[op.inputs.back()].axes & ~Only(part)) | Only(*axis);
  }
  return Add(std::move(op), value, context);
}

OpId Fuser::Gather(const Value& value, const TensorIndex& index, Context context) {
  const Shape& table = graph_[value.inputs[0]].type.shape;
  const TensorType& indices = graph_[value.inputs[1]].type;
  const size_t axis = value.axes[0];
  const auto picking = absl::MakeConstSpan(index.by_axis).subspan(axis, indices.shape.size());
  TensorIndex in_table = index;
  in_table.by_axis.erase(in_table.by_axis.begin() + axis,
                         in_table.by_axis.begin() + axis + picking.size());
  in_table.by_axis.emplace(in_table.by_axis.begin() + axis);
  const Affine in_indices = Flatten(picking, indices.shape);

  const AxisList& order = nest_.OrderFor(context.before_transpose);
  const bool along_rows = axis + 1 == table.size() && !table[axis].Is(1) && !order.empty() &&
                          Has(in_indices.axes(), order.back());
  if (policy_.on_chip == Policy::OnChip::kAllMoves && along_rows &&
      nest_.axes.size() < kMaxNestAxes && InfoOf(Op::kGather).native.Has(value.type.dtype) &&
      (indices.dtype == DType::kInt32 || indices.dtype == DType::kInt64)) {
    const AxisId innermost = order.back();
    const AxisId choices = StandIn(innermost, table[axis]);
    in_table.by_axis[axis] = Affine::Of(choices);
    const OpId rows = Pull(value.inputs[0], in_table, context);
    const OpId picks =
        Pull(value.inputs[1], {.by_axis = {picking.begin(), picking.end()}}, context);
    const AxisSet axes =
        (nest_.ops[rows].axes & ~Only(choices)) | nest_.ops[picks].axes | Only(innermost);
    return Add(
        {.action = Action::kGather, .inputs = {rows, picks}, .axes = axes, .own_axes = {choices}},
        value, context);
  }
  const TensorId picks = storage_.Require(value.inputs[1]);
  return Load(value.type.dtype,
              {.tensor = storage_.Require(value.inputs[0]),
               .address = Flatten(in_table, table),
               .lookups = {{picks, in_indices, table[axis], StridesOf(table)[axis]}}},
              context);
}

}  // namespace tilesmith
