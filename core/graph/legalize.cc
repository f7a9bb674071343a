// An op on a dtype that the chip lacks runs in a wider one that holds every value exactly, and is
// rounded or wrapped back at once, so that fusing never changes a result.
#include "core/graph/legalize.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_split.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/graph/read_node.h"

namespace tilesmith {
namespace {

using enum DType;

// The pairs of AutoFuse's Cast kernel, and int64 to float32, which the platform files list.
DTypeSet DirectTargets(DType from) {
  switch (from) {
    case kFloat32:
      return {kFloat16, kBfloat16, kInt64, kInt32, kInt16};
    case kFloat16:
      return {kFloat32, kInt64, kInt32, kInt16, kInt8, kUint8};
    case kBfloat16:
      return {kFloat32, kInt32};
    case kBool:
    case kUint8:
      return {kFloat16, kFloat32, kInt32, kInt16, kInt8};
    case kInt8:
      return {kFloat16, kUint8};
    case kInt16:
      return {kFloat16, kFloat32, kUint16};
    case kUint16:
      return {kInt16};
    case kInt32:
      return {kFloat32, kFloat16, kInt64, kInt16, kUint32};
    case kUint32:
      return {kInt32};
    case kInt64:
      return {kInt32, kFloat32};
    case kUint64:
      return {kInt64};
    default:
      return {};
  }
}

// The dtypes that can stand in for `dtype` in `op`, cheapest first.
std::vector<DType> StandIns(Op op, DType dtype) {
  if (IsFloat(dtype)) return {kFloat32};
  const int64_t width = BytesOf(dtype);
  // A float32 quotient of 16-bit integers truncates to the right one.
  if (op == Op::kDiv) return width <= 2 ? std::vector{kFloat32} : std::vector<DType>{};
  const bool wraps =
      InfoOf(op).kind == OpKind::kArithmetic || op == Op::kReduceSum || op == Op::kReduceProd;
  const bool ignores_sign = (wraps && op != Op::kAbs && op != Op::kPow) || op == Op::kEqual ||
                            op == Op::kNotEqual || op == Op::kWhere;
  std::vector<DType> dtypes;
  if (ignores_sign && IsUnsigned(dtype) && width > 1)
    dtypes.push_back(width == 2 ? kInt16 : width == 4 ? kInt32 : kInt64);
  if (width == 1) dtypes.push_back(wraps ? kInt16 : kFloat16);
  if (width <= 2 && !wraps) dtypes.push_back(kFloat32);
  if (width <= 2) dtypes.push_back(kInt32);
  return dtypes;
}

class Legalizer {
 public:
  explicit Legalizer(const Chip& chip) : chip_(chip) {}

  // `value` has its inputs in the new graph. Nothing if the chip cannot compute it.
  std::optional<ValueId> Lower(Value value) {
    origin_ = value.origin;
    supported_ = value.type.dtype != kFloat64;
    const ValueId id = Compute(std::move(value));
    return supported_ ? std::optional(id) : std::nullopt;
  }

  Graph& graph() { return graph_; }

 private:
  DType DTypeOf(ValueId id) const { return graph_[id].type.dtype; }

  ValueId Add(Value value) {
    value.origin = origin_;
    return graph_.Add(std::move(value));
  }

  ValueId Unsupported(ValueId id) {
    supported_ = false;
    return id;
  }

  ValueId Constant(DType dtype, const Expr& integer) {
    return Add({.op = Op::kConstant, .type = {dtype, {}}, .scalar = {.integer = integer}});
  }

  ValueId WithScalar(Op op, ValueId id, const Expr& scalar) {
    TensorType type = graph_[id].type;
    const ValueId constant = Constant(type.dtype, scalar);
    if (InfoOf(op).kind == OpKind::kPredicate) type.dtype = kBool;
    return Compute({.op = op, .type = std::move(type), .inputs = {id, constant}});
  }

  ValueId DirectCast(ValueId id, DType to) {
    if (!supported_ || DTypeOf(id) == to) return id;
    if (!HasDirectCast(DTypeOf(id), to, chip_)) return Unsupported(id);
    const auto [entry, is_new] = casts_.try_emplace(std::pair(id, to));
    if (is_new)
      entry->second = Add({.op = Op::kCast, .type = {to, graph_[id].type.shape}, .inputs = {id}});
    return entry->second;
  }

  ValueId Cast(ValueId id, DType to) {
    const DType from = DTypeOf(id);
    if (!supported_ || from == to) return id;
    if (to == kBool) return WithScalar(Op::kNotEqual, id, 0);
    if (DirectTargets(from).Has(to)) return DirectCast(id, to);
    if (IsFloat(from)) return CastFloat(id, to);
    if (!IsFloat(to)) return CastInteger(id, to);
    if (from == kInt8) return Cast(DirectCast(id, kFloat16), to);
    if (from == kUint16) return Cast(Cast(id, kInt32), to);
    return DirectCast(DirectCast(id, kFloat32), to);
  }

  // Truncates before it narrows: rounding to float16 first would turn 2.9999 into 3.
  ValueId CastFloat(ValueId id, DType to) {
    if (to == kInt8 || to == kUint8)
      return DirectCast(DirectCast(DirectCast(id, kInt32), kFloat16), to);
    if (to != kUint16) return DirectCast(DirectCast(id, kFloat32), to);
    return Cast(
        WithScalar(Op::kMin, WithScalar(Op::kMax, DirectCast(id, kInt32), 0), HighestOf(to)), to);
  }

  // Wraps. The paths through float saturate, so the high bits are masked off before them.
  ValueId CastInteger(ValueId id, DType to) {
    const DType from = DTypeOf(id);
    if (from == kBool && to == kUint8) return DirectCast(DirectCast(id, kFloat16), to);
    if (BytesOf(to) == 1) {
      const ValueId low =
          WithScalar(Op::kBitwiseAnd, Cast(id, BytesOf(from) == 2 ? kInt16 : kInt32), 0xFF);
      return DirectCast(DirectCast(DirectCast(low, kFloat16), kUint8), to);
    }
    if (to == kUint16) return DirectCast(Cast(id, kInt16), to);
    if (to == kInt16 && from == kInt8) return DirectCast(DirectCast(id, kFloat16), to);
    if (to != kInt32)
      return from == kUint32 && BytesOf(to) == 8 ? Unsupported(id)
                                                 : DirectCast(Cast(id, kInt32), to);
    if (from == kUint16)
      return WithScalar(Op::kBitwiseAnd, Cast(DirectCast(id, kInt16), to), 0xFFFF);
    return DirectCast(DirectCast(id, from == kInt8    ? kFloat16
                                     : from == kInt16 ? kFloat32
                                                      : kInt64),
                      to);
  }

  // A constant needs no call to take a dtype that holds it.
  ValueId Widen(ValueId id, DType to) {
    const bool keeps_value = BytesOf(to) > BytesOf(DTypeOf(id));
    if (graph_[id].op != Op::kConstant || !keeps_value) return Cast(id, to);
    return Add({.op = Op::kConstant, .type = {to, {}}, .scalar = graph_[id].scalar});
  }

  ValueId Compute(Value value) {
    if (!supported_) return 0;
    const OpKind kind = InfoOf(value.op).kind;
    if (kind == OpKind::kMovement) return Add(std::move(value));
    if (value.op == Op::kCast) return Cast(value.inputs[0], value.type.dtype);
    if (kind == OpKind::kReduction) {
      if (const auto rewritten = RewriteReduction(value)) return *rewritten;
    }
    const size_t first_data = value.op == Op::kWhere ? 1 : 0;
    const DType dtype = DTypeOf(value.inputs[first_data]);
    if (value.op == Op::kPow && dtype != DTypeOf(value.inputs[1])) {
      return IsFloat(dtype) || BytesOf(dtype) <= 2 ? ComputeIn(std::move(value), kFloat32, 0)
                                                   : Unsupported(0);
    }
    if (IsNative(value.op, dtype, chip_)) return Add(std::move(value));
    for (const DType stand_in : StandIns(value.op, dtype)) {
      if (IsNative(value.op, stand_in, chip_))
        return ComputeIn(std::move(value), stand_in, first_data);
    }
    return dtype == kInt64 ? RewriteInt64(std::move(value)) : Unsupported(0);
  }

  ValueId ComputeIn(Value value, DType dtype, size_t first_data) {
    for (size_t i = first_data; i < value.inputs.size(); ++i)
      value.inputs[i] = Widen(value.inputs[i], dtype);
    if (InfoOf(value.op).kind == OpKind::kPredicate || value.op == Op::kArgMax)
      return Add(std::move(value));
    const DType result = std::exchange(value.type.dtype, dtype);
    const bool truncates = value.op == Op::kDiv && !IsFloat(result);
    const ValueId wide = Add(std::move(value));
    return Cast(truncates ? Cast(wide, kInt32) : wide, result);
  }

  // The 910B class only compares and selects int64.
  ValueId RewriteInt64(Value value) {
    if (value.op == Op::kRelu) return WithScalar(Op::kMax, value.inputs[0], 0);
    if (value.op != Op::kLess && value.op != Op::kMin && value.op != Op::kMax)
      return Unsupported(0);
    const ValueId a = value.inputs[0];
    const ValueId b = value.inputs[1];
    const ValueId less =
        Compute({.op = Op::kGreater, .type = {kBool, value.type.shape}, .inputs = {b, a}});
    if (value.op == Op::kLess) return less;
    const bool wants_less = value.op == Op::kMin;
    return Compute({.op = Op::kWhere,
                    .type = value.type,
                    .inputs = {less, wants_less ? a : b, wants_less ? b : a}});
  }

  std::optional<ValueId> RewriteReduction(const Value& value) {
    const ValueId input = value.inputs[0];
    Expr count = 1;
    for (const int axis : value.axes) count *= graph_[input].type.shape[axis];
    if (count.Is(1)) {
      if (value.op != Op::kArgMax) return Cast(input, value.type.dtype);
      return Add({.op = Op::kExpand, .type = value.type, .inputs = {Constant(kInt64, 0)}});
    }
    const auto sum = [&](ValueId terms) {
      return Compute({.op = Op::kReduceSum,
                      .type = {kFloat32, value.type.shape},
                      .inputs = {Cast(terms, kFloat32)},
                      .axes = value.axes});
    };
    switch (value.op) {
      case Op::kReduceMean:
        if (!IsFloat(value.type.dtype)) return Unsupported(0);
        return Cast(WithScalar(Op::kDiv, sum(input), count), value.type.dtype);
      // A sum of zeros and ones is 0 only if all are, however it rounds, and is right over nothing.
      case Op::kReduceAny:
        return WithScalar(Op::kNotEqual, sum(Cast(input, kBool)), 0);
      case Op::kReduceAll:
        return WithScalar(Op::kEqual, sum(WithScalar(Op::kEqual, input, 0)), 0);
      default:
        return std::nullopt;
    }
  }

  const Chip& chip_;
  Graph graph_;
  absl::flat_hash_map<std::pair<ValueId, DType>, ValueId> casts_;
  int origin_ = 0;
  bool supported_ = true;  // Once it is false, the ids that methods return mean nothing.
};

bool Supports(Op op, DType dtype, const Chip& chip) {
  if (!InfoOf(op).meaningful.Has(dtype) || dtype == kFloat64) return false;
  if (op == Op::kCast)
    return std::ranges::any_of(kAllDTypes,
                               [&](DType to) { return HasDirectCast(dtype, to, chip); });
  Legalizer legalizer(chip);
  const ValueId data = legalizer.graph().Add({.type = {dtype, {2}}});
  const bool tests =
      InfoOf(op).kind == OpKind::kPredicate || op == Op::kReduceAny || op == Op::kReduceAll;
  Value value{.op = op == Op::kClip ? Op::kMax : op,
              .type = {tests ? kBool : dtype, {2}},
              .inputs = {data, data},
              .axes = {0}};
  if (op == Op::kWhere) value.inputs.push_back(data);
  return legalizer.Lower(std::move(value)).has_value();
}

}  // namespace

bool HasDirectCast(DType from, DType to, const Chip& chip) {
  if (!DirectTargets(from).Has(to) || !IsNative(Op::kCast, from, chip) ||
      !IsNative(Op::kCast, to, chip))
    return false;
  const DTypeSet pair = {from, to};
  const bool is_recent = chip.arch == kArch910B || chip.arch == kArch950;
  return is_recent || !pair.Has(kInt16) || !(pair.Has(kInt32) || pair.Has(kFloat32));
}

absl::StatusOr<Graph> Legalize(const Graph& graph, const v1::Graph& message, const Chip& chip) {
  Legalizer legalizer(chip);
  const std::vector<bool> live = LiveValues(graph);
  std::vector<ValueId> lowered(live.size());
  for (size_t id = 0; id < live.size(); ++id) {
    if (!live[id]) continue;
    const Value& source = graph.values[id];
    Value value = source;
    for (ValueId& input : value.inputs) input = lowered[input];
    if (const auto result = legalizer.Lower(std::move(value))) {
      lowered[id] = *result;
      continue;
    }
    const DType from =
        source.inputs.empty() ? source.type.dtype : graph[source.inputs.back()].type.dtype;
    const std::string problem = absl::StrCat(
        chip.soc, " has no exact way to do this on ", NameOf(from),
        from == source.type.dtype ? "" : absl::StrCat(", giving ", NameOf(source.type.dtype)),
        "; use a dtype that ListOps gives");
    if (source.op == Op::kInput) {
      return Refuse(v1::REASON_UNSUPPORTED,
                    absl::StrCat("kernel.graph.inputs[", source.origin, "]"),
                    Quote(message.inputs(source.origin).name()),
                    " is float64, which no chip has; use float32");
    }
    return RefuseNode(v1::REASON_UNSUPPORTED, message.nodes(source.origin), source.origin, problem);
  }
  Graph& result = legalizer.graph();
  for (const ValueId output : graph.outputs) result.outputs.push_back(lowered[output]);
  result.dims = graph.dims;
  result.checks = graph.checks;
  return std::move(result);
}

v1::ListOpsResponse ListOps(const Chip& chip) {
  v1::ListOpsResponse response;
  for (const OpInfo& info : GraphOps()) {
    v1::OpDescription& op = *response.add_ops();
    op.set_name(std::string(info.name));
    op.set_in_place((info.traits & kInPlace) != 0);
    for (const absl::string_view name : absl::StrSplit(info.attributes, ' ', absl::SkipEmpty()))
      op.add_attributes(std::string(name));
    for (const DType dtype : kAllDTypes) {
      if (Supports(info.op, dtype, chip)) op.add_dtypes(std::string(NameOf(dtype)));
      if (IsNative(info.op, dtype, chip)) op.add_native_dtypes(std::string(NameOf(dtype)));
    }
  }
  return response;
}

}  // namespace tilesmith
