#include "core/schedule/fuse.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/expr/simplify.h"
#include "core/schedule/fuse_product.h"

namespace tilesmith {
namespace {

// These keep compiling linear in the graph, and the recursion shallow.
constexpr int kMaxValuesPerNest = 1024;
constexpr size_t kMaxIndicesPerValue = 8;
constexpr int kFreeComputations = 4;
constexpr int kMaxRecomputedPerNest = 16;
// A graph with more values computes far fewer again, which would multiply the work of compiling it.
constexpr size_t kMaxValuesOfSmallGraph = 256;
constexpr int kRecomputationsInLargeGraph = 2;
// Each may take a pass of its own over the nest's tiles.
constexpr int kMaxReductionsPerNest = 8;
// Each takes an axis of the nest.
constexpr size_t kMaxConcatInputs = 48;
// A concat along a longer axis than this is joined a tile at a time.
constexpr int64_t kMaxWholeConcatElements = 8192;

bool IsFirstAxis(const Value& value) {
  const auto before = absl::MakeConstSpan(value.type.shape).first(value.axes[0]);
  return std::ranges::all_of(before, [](const Expr& extent) { return extent.Is(1); });
}

}  // namespace

bool JoinsOnChip(const Value& concat, const Policy& policy) {
  return policy.on_chip != Policy::Moves::kNothing && concat.inputs.size() <= kMaxConcatInputs &&
         !IsFirstAxis(concat) && !concat.type.shape[concat.axes[0]].Is(1);
}

bool CutsBefore(const Graph& graph, const Value& move, ValueId input) {
  const bool stacks = move.op == Op::kConcat && graph[input].type.shape[move.axes[0]].Is(1) &&
                      move.axes[0] + 1 == std::ssize(move.type.shape);
  while (graph[input].op == Op::kReshape) input = graph[input].inputs[0];
  const bool is_computed =
      !graph[input].inputs.empty() && InfoOf(graph[input].op).kind != OpKind::kMovement;
  return is_computed && (stacks || move.op == Op::kSlice);
}

bool CutsAfter(const Value& move) { return move.op == Op::kTranspose; }

OpId Fuser::Pull(ValueId id, const TensorIndex& index, Context context) {
  for (const Pulled& pulled : pulled_[id]) {
    if (pulled.context == context && pulled.index == index) return pulled.op;
  }
  const Value& value = graph_[id];
  std::optional<TensorId> tensor = storage_.Find(id);
  std::optional<OpId> op;
  if (value.op == Op::kConstant) {
    op = Add({.action = Action::kConstant}, value);
  } else if (!tensor && MayCompute(id)) {
    op = Compute(value, index, context);
  }
  if (!op) {
    if (!tensor) tensor = storage_.Require(id);
    op = Load(value.type.dtype, {.tensor = *tensor, .address = Flatten(index, value.type.shape)});
  }
  if (pulled_[id].size() < kMaxIndicesPerValue) pulled_[id].push_back({index, context, *op});
  return *op;
}

bool Fuser::MayCompute(ValueId id) {
  if (storage_.IsFarBehind(id) || ++computed_ > kMaxValuesPerNest ||
      pulled_[id].size() == kMaxIndicesPerValue)
    return false;
  const bool is_small = graph_.values.size() <= kMaxValuesOfSmallGraph;
  return storage_.CountComputation(id) <
             (is_small ? kFreeComputations : kRecomputationsInLargeGraph) ||
         ++recomputed_ <= (is_small ? kMaxRecomputedPerNest : kRecomputationsInLargeGraph);
}

std::optional<OpId> Fuser::Compute(const Value& value, const TensorIndex& index, Context context) {
  const OpKind kind = InfoOf(value.op).kind;
  if (value.op == Op::kIota) return Iota(value, index);
  if (value.op == Op::kAttention) return std::nullopt;
  if (kind == OpKind::kProduct)
    return FuseProduct(graph_, value, index, /*is_alone=*/false, storage_, nest_);
  if (value.op == Op::kReshape) {
    return Pull(value.inputs[0],
                BeforeReshape(index, value.type.shape, graph_[value.inputs[0]].type.shape, nest_),
                context);
  }
  if (value.op == Op::kExpand || (kind != OpKind::kMovement && kind != OpKind::kReduction)) {
    return Elementwise(value, index, context);
  }
  if (index.flat) return std::nullopt;
  if (policy_.cuts_at_moves) {
    if (CutsAfter(value) && nest_.ReducedAxes() != 0) return std::nullopt;
    for (const ValueId input : value.inputs) {
      if (CutsBefore(graph_, value, input)) storage_.Require(input);
    }
  }
  if (value.op == Op::kCumSum) return Scan(value, index, context);
  if (kind == OpKind::kReduction) return Reduce(value, index, context);
  if (value.op == Op::kView) return View(value, index, context);
  if (value.op == Op::kGatherElements) return GatherElements(value, index, context);
  if (value.op == Op::kScatterND) return std::nullopt;
  if (value.op == Op::kTranspose) return Transpose(value, index, context);
  if (value.op == Op::kSlice) return Slice(value, index, context);
  if (value.op == Op::kConcat) return Concat(value, index, context);
  if (value.op == Op::kGather) return Gather(value, index, context);
  throw std::logic_error("the scheduler does not know this move");
}

std::optional<OpId> Fuser::Iota(const Value& value, const TensorIndex& index) {
  if (index.flat) return std::nullopt;
  const Affine& place = index.by_axis[value.axes[0]];
  if (place.terms.size() > 1 || (!place.terms.empty() && !place.terms[0].second.Is(1)))
    return std::nullopt;
  return Add({.action = Action::kIota, .axes = place.axes(), .access = {.address = place}}, value);
}

OpId Fuser::Add(NestOp op, const Value& value) {
  op.value = &value;
  op.dtype = value.type.dtype;
  nest_.ops.push_back(std::move(op));
  return static_cast<OpId>(nest_.ops.size()) - 1;
}

OpId Fuser::Load(DType dtype, Access access) {
  const AxisSet axes = access.address.axes() | access.lookup_axes();
  nest_.ops.push_back(
      {.action = Action::kLoad, .dtype = dtype, .axes = axes, .access = std::move(access)});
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
  return value.op == Op::kExpand ? op.inputs[0] : Add(std::move(op), value);
}

// A reduction joins the nest if it reduces the nest's reduced axes and keeps all of the others. Any
// other would be computed again for every tile.
std::optional<OpId> Fuser::Reduce(const Value& value, TensorIndex index, Context context) {
  const bool splits = policy_.Splits(nest_.keeps_rows_whole);
  const bool ranks = value.op == Op::kTopK;
  AxisList results;
  if (ranks && !value.type.shape.back().Is(1)) {
    const auto axis = PlainAxis(std::exchange(index.by_axis.back(), {}), value.type.shape.back());
    if (!axis || !nest_.axes[*axis].reduced || nest_.axes[*axis].base == *axis) return std::nullopt;
    results = {*axis};
  }
  AxisSet kept = 0;
  for (const Affine& place : index.by_axis) kept |= place.axes();
  AxisList unmatched = nest_.Ordered(nest_.ReducedAxes());
  if (context.under_split || (splits && nest_.scans) || reductions_ == kMaxReductionsPerNest ||
      kept != (nest_.LoopAxes() & ~nest_.ReducedAxes()) ||
      (ranks && (unmatched.empty() || unmatched.back() != nest_.order.back()))) {
    return std::nullopt;
  }
  for (const int axis : value.axes) {
    const Expr& extent = graph_[value.inputs[0]].type.shape[axis];
    const auto walk = TakeAxes(extent, nest_, unmatched);
    if (!walk || ((ranks || value.op == Op::kArgMax) && walk->terms.size() > 1))
      return std::nullopt;
    index.by_axis[axis] = *walk;
  }
  // The parts of a TopK are joined unlike any others.
  if (!unmatched.empty() || (splits && !HasRoomBeside(value))) return std::nullopt;
  ++reductions_;
  ranking_ = ranks ? &value : nullptr;
  const OpId input = Pull(value.inputs[0], index, {.under_split = splits});
  NestOp op{.action = Action::kReduce,
            .inputs = {input},
            .axes = kept | SetOf(results),
            .own_axes = results};
  if (!ranks) return Add(std::move(op), value);
  // One call gives both of a TopK's results.
  const auto is_same = [&](const NestOp& other) {
    return other.action == Action::kReduce && other.inputs == op.inputs && other.axes == op.axes &&
           other.value->origin == value.origin;
  };
  auto indices = static_cast<OpId>(std::ranges::find_if(nest_.ops, is_same) - nest_.ops.begin());
  const AxisSet axes = op.axes;
  if (indices == std::ssize(nest_.ops)) nest_.ops[Add(std::move(op), value)].dtype = DType::kInt64;
  if (value.gives_indices) return indices;
  return Add({.action = Action::kBestValue, .inputs = {indices}, .axes = axes}, value);
}

bool Fuser::HasRoomBeside(const Value& reduction) const {
  if (reduction.op != Op::kTopK) return ranking_ == nullptr;
  return reductions_ == 0 || (ranking_ != nullptr && ranking_->origin == reduction.origin);
}

std::optional<OpId> Fuser::Scan(const Value& value, const TensorIndex& index, Context context) {
  const bool splits = policy_.Splits(nest_.keeps_rows_whole);
  const auto axis = PlainAxis(index.by_axis[value.axes[0]], value.type.shape[value.axes[0]]);
  AxisSet axes = 0;
  for (const Affine& place : index.by_axis) axes |= place.axes();
  if (!axis || Only(*axis) != nest_.ReducedAxes() || axes != nest_.LoopAxes() ||
      context.under_split || (splits && !nest_.scans)) {
    return std::nullopt;
  }
  const OpId input = Pull(value.inputs[0], index, {.under_split = splits});
  return Add({.action = Action::kScan, .inputs = {input}, .axes = axes}, value);
}

OpId Fuser::View(const Value& value, const TensorIndex& index, Context context) {
  return Pull(value.inputs[0], {.by_axis = {AddressOf(index.by_axis, value.strides)}}, context);
}

OpId Fuser::Transpose(const Value& value, const TensorIndex& index, Context context) {
  TensorIndex before = index;
  for (size_t axis = 0; axis < value.axes.size(); ++axis)
    before.by_axis[value.axes[axis]] = index.by_axis[axis];
  return Pull(value.inputs[0], before, context);
}

// The axis that walks all of `extent` in steps of 1, if `place` is just that.
std::optional<AxisId> Fuser::PlainAxis(const Affine& place, const Expr& extent) const {
  if (place.terms.size() != 1) return std::nullopt;
  const AxisId axis = place.terms[0].first;
  const bool is_plain =
      place == Affine::Of(axis) && nest_.axes[axis].extent == extent && !nest_.axes[axis].shift;
  return is_plain ? std::optional(axis) : std::nullopt;
}

// A whole axis of `extent` in the place of `axis`. Reusing one lets its users share their loads.
AxisId Fuser::StandIn(AxisId axis, const Expr& extent) {
  const AxisId base = nest_.axes[axis].base;
  for (AxisId other = 0; other < std::ssize(nest_.axes); ++other) {
    const Axis& candidate = nest_.axes[other];
    if (candidate.base == base && candidate.whole && candidate.extent == extent) return other;
  }
  nest_.axes.push_back({extent, base, nest_.axes[base].reduced, /*whole=*/true});
  return static_cast<AxisId>(nest_.axes.size()) - 1;
}

OpId Fuser::Slice(const Value& value, TensorIndex index, Context context) {
  Affine& place = index.by_axis[value.axes[0]];
  const auto axis = PlainAxis(place, value.type.shape[value.axes[0]]);
  if (policy_.on_chip != Policy::Moves::kAllMoves || !axis || IsFirstAxis(value) ||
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
             value);
}

// Each input has an axis of its own: a whole one if the joined axis is short enough to stay whole,
// and otherwise a window.
std::optional<OpId> Fuser::Concat(const Value& value, TensorIndex index, Context context) {
  const int joined = value.axes[0];
  const Affine place = index.by_axis[joined];
  if (policy_.on_chip == Policy::Moves::kNothing || value.inputs.size() > kMaxConcatInputs ||
      nest_.axes.size() + value.inputs.size() > kMaxNestAxes || place.terms.size() != 1 ||
      !place.terms[0].second.Is(1)) {
    return std::nullopt;
  }
  const AxisId axis = place.terms[0].first;
  const Expr slice = Product(absl::MakeConstSpan(value.type.shape).subspan(joined));
  const bool is_last = joined + 1 == std::ssize(value.type.shape);
  const bool is_short = slice.constant() ? slice.constant() <= kMaxWholeConcatElements : is_last;
  const bool stays_whole = PlainAxis(place, value.type.shape[joined]) &&
                           (nest_.axes[axis].whole || (is_short && !IsFirstAxis(value)));
  if (!stays_whole && nest_.axes[axis].base != axis) return std::nullopt;
  nest_.axes[axis].whole |= stays_whole;
  NestOp op{.action = Action::kConcat, .own_axes = {axis}};
  Expr shift = place.offset;
  for (const ValueId input : value.inputs) {
    const Expr& extent = graph_[input].type.shape[joined];
    if (!stays_whole) nest_.axes.push_back({extent, axis, nest_.axes[axis].reduced, false, shift});
    op.own_axes.push_back(stays_whole ? StandIn(axis, extent)
                                      : static_cast<AxisId>(nest_.axes.size()) - 1);
    if (!stays_whole) shift = Simplify(shift - extent);
  }
  for (size_t i = 0; i < value.inputs.size(); ++i) {
    const AxisId part = op.own_axes[i + 1];
    index.by_axis[joined] = nest_.axes[part].extent.Is(1) ? Affine() : Affine::Of(part);
    op.inputs.push_back(Pull(value.inputs[i], index, context));
    op.axes |= (nest_.ops[op.inputs.back()].axes & ~Only(part)) | Only(axis);
  }
  return Add(std::move(op), value);
}

bool Fuser::GathersOnChip(const Value& gather) const {
  const DType index = graph_[gather.inputs[1]].type.dtype;
  return policy_.on_chip == Policy::Moves::kAllMoves && nest_.axes.size() < kMaxNestAxes &&
         !graph_[gather.inputs[0]].type.shape[gather.axes[0]].Is(1) &&
         (index == DType::kInt32 || index == DType::kInt64);
}

// The table's whole axis stands in for `base`, along which the indices run.
OpId Fuser::GatherOnChip(const Value& gather, AxisId base, TensorIndex in_table,
                         const TensorIndex& in_indices, Context context) {
  const Expr& extent = graph_[gather.inputs[0]].type.shape[gather.axes[0]];
  const AxisId choices = StandIn(base, extent);
  in_table.by_axis[gather.axes[0]] = Affine::Of(choices);
  const OpId table = Pull(gather.inputs[0], in_table, context);
  const OpId picks = Pull(gather.inputs[1], in_indices, context);
  const AxisSet axes =
      (nest_.ops[table].axes & ~Only(choices)) | nest_.ops[picks].axes | Only(base);
  return Add(
      {.action = Action::kGather, .inputs = {table, picks}, .axes = axes, .own_axes = {choices}},
      gather);
}

// Loads each run from the place in the table that its index gives.
OpId Fuser::LookUp(const Value& gather, const TensorIndex& in_table, TensorIndex in_indices) {
  const Value& table = graph_[gather.inputs[0]];
  const bool is_view = table.op == Op::kView;
  const Shape strides = is_view ? table.strides : StridesOf(table.type.shape);
  const int axis = gather.axes[0];
  // Indices that repeat along an axis leave whole runs along it.
  ValueId indices = gather.inputs[1];
  for (; graph_[indices].op == Op::kExpand; indices = graph_[indices].inputs[0]) {
    const Value& source = graph_[graph_[indices].inputs[0]];
    if (source.op == Op::kConstant) break;
    in_indices = *BeforeBroadcast(in_indices, graph_[indices].type.shape, source.type.shape);
  }
  const Value& held = graph_[indices];
  const Affine address = held.op == Op::kView ? AddressOf(in_indices.by_axis, held.strides)
                                              : Flatten(in_indices, held.type.shape);
  const TensorId picks = storage_.Require(held.op == Op::kView ? held.inputs[0] : indices);
  return Load(gather.type.dtype,
              {.tensor = storage_.Require(is_view ? table.inputs[0] : gather.inputs[0]),
               .address = AddressOf(in_table.by_axis, strides),
               .lookups = {{picks, address, table.type.shape[axis], strides[axis]}}});
}

OpId Fuser::Gather(const Value& value, const TensorIndex& index, Context context) {
  const Shape& indices = graph_[value.inputs[1]].type.shape;
  const size_t axis = value.axes[0];
  const auto picking = absl::MakeConstSpan(index.by_axis).subspan(axis, indices.size());
  TensorIndex in_table = index;
  in_table.by_axis.erase(in_table.by_axis.begin() + axis,
                         in_table.by_axis.begin() + axis + picking.size());
  in_table.by_axis.emplace(in_table.by_axis.begin() + axis);
  const TensorIndex in_indices{.by_axis = {picking.begin(), picking.end()}};
  const bool along_rows = axis + 1 == in_table.by_axis.size() && !nest_.order.empty() &&
                          Has(Flatten(picking, indices).axes(), nest_.order.back());
  if (!along_rows || !GathersOnChip(value)) return LookUp(value, in_table, in_indices);
  return GatherOnChip(value, nest_.order.back(), std::move(in_table), in_indices, context);
}

OpId Fuser::GatherElements(const Value& value, const TensorIndex& index, Context context) {
  TensorIndex in_table = index;
  const Affine place = std::exchange(in_table.by_axis[value.axes[0]], {});
  if (place.terms.empty() || !GathersOnChip(value)) return LookUp(value, in_table, index);
  return GatherOnChip(value, place.terms.back().first, std::move(in_table), index, context);
}

}  // namespace tilesmith
