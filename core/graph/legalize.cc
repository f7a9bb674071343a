#include "core/graph/legalize.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/graph/legalizer.h"
#include "core/graph/read_node.h"
#include "core/target/op_table.h"

namespace tilesmith {
namespace {

// Of the tiles in the calls that ask what a target has. It is whole blocks of any dtype.
constexpr int64_t kProbeSide = 32;
constexpr int64_t kWorkPerValue = 20;

int InputCountOf(Op op) {
  const int most = InfoOf(op).max_inputs;
  return most == kAnyNumber ? 2 : most;
}

DType ResultOf(Op op, DType dtype) {
  if (InfoOf(op).kind == OpKind::kPredicate || op == Op::kReduceAny || op == Op::kReduceAll)
    return DType::kBool;
  return op == Op::kArgMax ? DType::kInt64 : dtype;
}

// The op with attributes that every chip treats as it does the usual ones.
Value Typical(Op op) { return {.op = op, .axes = {0}, .alpha = 0.25}; }

bool CanLower(const Target& target, Value value, DType dtype) {
  Legalizer legalizer(target);
  if (value.op == Op::kClip) value.op = Op::kMax;
  value.inputs.clear();
  for (int i = 0; i < InputCountOf(value.op); ++i) {
    const DType own = value.op == Op::kWhere && i == 0 ? DType::kBool : dtype;
    value.inputs.push_back(legalizer.graph().Add({.type = {own, {2}}}));
  }
  value.type.shape = {2};
  value.axes = {0};
  return legalizer.Lower(std::move(value)).has_value();
}

// Whether a graph may give `dtype` to `value`'s op. A Cast must have some other result.
bool Supports(const Target& target, Value value, DType dtype) {
  if (!InfoOf(value.op).meaningful.Has(dtype) || dtype == DType::kFloat64) return false;
  return std::ranges::any_of(kAllDTypes, [&](DType result) {
    value.type.dtype = result;
    const bool is_result =
        value.op == Op::kCast ? result != dtype : result == ResultOf(value.op, dtype);
    return is_result && CanLower(target, value, dtype);
  });
}

std::optional<Implementation> AsOneCall(const Target& target, Op op, DType dtype) {
  Value value = Typical(op);
  value.fmod = true;
  if (op != Op::kCast) return ImplementDense(target, value, dtype, ResultOf(op, dtype));
  for (const DType result : kAllDTypes) {
    if (result == dtype) continue;
    if (auto call = ImplementDense(target, value, dtype, result)) return call;
  }
  return std::nullopt;
}

// A move that must rearrange single elements needs a call. The others can be loads and stores.
bool MovesOnChip(const Target& target, Op op, DType dtype) {
  const bool gathers = op == Op::kGather || op == Op::kGatherElements;
  if (!gathers && op != Op::kTranspose) return true;
  Call call = {.op = op,
               .extents = {kProbeSide, kProbeSide},
               .outputs = {View{.dtype = dtype, .strides = {kProbeSide, 1}}},
               .inputs = {View{.tile = 1, .dtype = dtype, .strides = {1, kProbeSide}}},
               .table_extent = kProbeSide};
  if (gathers) {
    call.inputs = {View{.tile = 1, .dtype = dtype, .strides = {kProbeSide, 0}},
                   View{.tile = 2, .dtype = DType::kInt32, .strides = {kProbeSide, 1}}};
  }
  return Implement(target, call).has_value();
}

// Why `value` cannot be lowered, and what could be.
std::string WhyNot(const Graph& graph, const Value& value, const Chip& chip) {
  const bool on_cube = InfoOf(value.op).kind == OpKind::kProduct;
  const DType result = value.type.dtype;
  const DType from = value.inputs.empty()
                         ? result
                         : graph[on_cube ? value.inputs[0] : value.inputs.back()].type.dtype;
  if (result == DType::kFloat64) return "no chip has float64; use float32";
  if (value.op == Op::kPow && from != result) {
    return absl::StrCat(chip.soc, " has no exact way to raise ", NameOf(result), " to a power of ",
                        NameOf(from), "; Cast both to one dtype that ListOps gives");
  }
  std::vector<absl::string_view> others;
  for (const DType dtype : kAllDTypes) {
    Value other = value;
    other.type.dtype = dtype;
    const bool works = value.op == Op::kCast
                           ? dtype != from && CanLower(TargetOf(chip), other, from)
                           : Supports(TargetOf(chip), value, dtype);
    if (works) others.push_back(NameOf(dtype));
  }
  return absl::StrCat(chip.soc, " has no exact way to do this on ", NameOf(from),
                      from == result ? "" : absl::StrCat(", giving ", NameOf(result)),
                      others.empty()
                          ? ", or on any other dtype; use a chip for which ListOps gives the op"
                          : absl::StrCat(value.op == Op::kCast ? "; it can give " : "; use one of ",
                                         absl::StrJoin(others, ", ")));
}

}  // namespace

std::optional<Implementation> ImplementDense(const Target& target, const Value& value,
                                             DType operands, DType result) {
  Call call = {.op = value.op,
               .alpha = value.alpha,
               .approximate = value.approximate,
               .fmod = value.fmod,
               .shifts_left = value.shifts_left};
  if (InfoOf(value.op).kind != OpKind::kReduction) {
    call.extents = {kProbeSide};
    call.outputs = {View{.dtype = result, .strides = {1}}};
    for (int i = 0; i < InputCountOf(value.op); ++i) {
      const DType dtype = value.op == Op::kWhere && i == 0 ? DType::kBool : operands;
      call.inputs.emplace_back(View{.tile = i + 1, .dtype = dtype, .strides = {1}});
    }
    return Implement(target, call);
  }
  call.extents = {kProbeSide, kProbeSide};
  call.inputs = {View{.tile = 2, .dtype = operands, .strides = {kProbeSide, 1}}};
  if (value.op == Op::kCumSum || value.op == Op::kTopK) {
    call.reduced_axes = {1};
    call.outputs = {View{.dtype = operands, .strides = {kProbeSide, 1}}};
    if (value.op == Op::kCumSum) return Implement(target, call);
    call.k = kProbeSide;
    call.outputs.push_back({.tile = 1, .dtype = DType::kInt64, .strides = {kProbeSide, 1}});
    return Implement(target, call);
  }
  const auto along = [&](int axis) {
    const ExprList strides = {axis, 1 - axis};
    call.reduced_axes = {axis};
    call.outputs = {View{.dtype = operands, .strides = strides}};
    if (value.op == Op::kArgMax)
      call.outputs.push_back({.tile = 1, .dtype = result, .strides = strides});
    return Implement(target, call);
  };
  return along(0) ? along(1) : std::nullopt;
}

absl::StatusOr<Graph> Legalize(const Graph& graph, const v1::Graph& message, const Chip& chip,
                               WorkBudget& budget) {
  Legalizer legalizer(TargetOf(chip));
  const std::vector<bool> live = LiveValues(graph);
  std::vector<ValueId> lowered(live.size());
  for (size_t id = 0; id < live.size(); ++id) {
    if (!live[id]) continue;
    const Value& source = graph.values[id];
    Value value = source;
    for (ValueId& input : value.inputs) input = lowered[input];
    const auto before = std::ssize(legalizer.graph().values);
    if (const auto result = legalizer.Lower(std::move(value))) {
      lowered[id] = *result;
      TS_RETURN_IF_ERROR(
          budget.Spend(kWorkPerValue * (std::ssize(legalizer.graph().values) - before)));
      continue;
    }
    if (source.op == Op::kInput) {
      return Refuse(v1::REASON_UNSUPPORTED,
                    absl::StrCat("kernel.graph.inputs[", source.origin, "]"),
                    Quote(message.inputs(source.origin).name()),
                    " is float64, which no chip has; use float32");
    }
    return RefuseNode(v1::REASON_UNSUPPORTED, message.nodes(source.origin), source.origin,
                      WhyNot(graph, source, chip));
  }
  Graph& result = legalizer.graph();
  for (const ValueId output : graph.outputs) result.outputs.push_back(lowered[output]);
  result.dims = graph.dims;
  result.checks = graph.checks;
  result.in_place = graph.in_place;
  return std::move(result);
}

v1::ListOpsResponse ListOps(const Chip& chip) {
  const Target& target = TargetOf(chip);
  v1::ListOpsResponse response;
  for (const OpInfo& info : GraphOps()) {
    v1::OpDescription& op = *response.add_ops();
    op.set_name(std::string(info.name));
    for (const absl::string_view name : absl::StrSplit(info.attributes, ' ', absl::SkipEmpty()))
      op.add_attributes(std::string(name));
    bool has_call = false;
    bool always_in_place = info.op != Op::kCast;
    for (const DType dtype : kAllDTypes) {
      if (!Supports(target, Typical(info.op), dtype)) continue;
      const bool moves = info.kind == OpKind::kMovement;
      const auto call = moves ? std::nullopt : AsOneCall(target, info.op, dtype);
      const bool is_native = moves ? MovesOnChip(target, info.op, dtype)
                                   : call.has_value() || info.kind == OpKind::kProduct;
      // A Gather or Transpose of whole rows works without a call.
      if (info.op == Op::kGatherElements && !is_native) continue;
      op.add_dtypes(std::string(NameOf(dtype)));
      if (is_native) op.add_native_dtypes(std::string(NameOf(dtype)));
      if (!call) continue;
      has_call = true;
      always_in_place = always_in_place && call->works_in_place &&
                        BytesOf(dtype) == BytesOf(ResultOf(info.op, dtype));
    }
    op.set_in_place(has_call && always_in_place);
  }
  return response;
}

}  // namespace tilesmith
