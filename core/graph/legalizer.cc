// An op on a dtype that the target lacks runs in another that holds every value exactly, and is
// rounded or wrapped back at once, so that fusing never changes a result. Failing that, it is
// expanded into simpler ops.
#include "core/graph/legalizer.h"

#include <bit>
#include <cstddef>
#include <utility>
#include <vector>

#include "core/graph/legalize.h"
#include "core/target/elementwise.h"

namespace tilesmith {
namespace {

size_t FirstDataInput(Op op) { return op == Op::kWhere ? 1 : 0; }

bool GivesOwnDType(const Value& value) {
  return InfoOf(value.op).kind != OpKind::kPredicate && value.op != Op::kArgMax &&
         !value.gives_indices;
}

// The dtypes that can stand in for `dtype` in `op`, cheapest first.
std::vector<DType> StandIns(Op op, DType dtype) {
  using enum DType;
  if (IsFloat(dtype)) return {kFloat32};
  const int64_t width = BytesOf(dtype);
  const bool ignores_sign = op == Op::kReduceSum || op == Op::kReduceProd || op == Op::kCumSum;
  const bool wraps = ignores_sign || InfoOf(op).kind == OpKind::kArithmetic;
  std::vector<DType> dtypes;
  if (ignores_sign && width >= 4) dtypes.push_back(SignedOf(dtype));
  if (width == 1) dtypes.push_back(wraps ? kInt16 : kFloat16);
  if (width <= 2 && !wraps) dtypes.push_back(kFloat32);
  if (width <= 2) dtypes.push_back(kInt32);
  return dtypes;
}

}  // namespace

std::optional<ValueId> Legalizer::Lower(Value value) {
  origin_ = value.origin;
  shape_ = value.type.shape;
  supported_ = value.type.dtype != DType::kFloat64;
  const ValueId id = Compute(std::move(value));
  return supported_ ? std::optional(id) : std::nullopt;
}

std::optional<int64_t> Legalizer::IntegerIn(ValueId id) const {
  const Value& value = graph_[id];
  if (value.op != Op::kConstant || !value.scalar.integer) return std::nullopt;
  return value.scalar.integer->constant();
}

bool Legalizer::IsNative(const Value& value, DType operands, DType result) {
  const auto [entry, is_new] = is_native_.try_emplace(std::tuple(
      value.op, operands, result, value.fmod, value.op == Op::kLeakyRelu ? value.alpha : 0));
  if (is_new) entry->second = ImplementDense(target_, value, operands, result).has_value();
  return entry->second;
}

ValueId Legalizer::Unsupported() {
  supported_ = false;
  return 0;
}

ValueId Legalizer::Add(Value value) {
  value.origin = origin_;
  return graph_.Add(std::move(value));
}

ValueId Legalizer::Integer(DType dtype, const Expr& integer) {
  return Add({.op = Op::kConstant, .type = {dtype, {}}, .scalar = {.integer = integer}});
}

ValueId Legalizer::Real(double real) {
  return Add({.op = Op::kConstant,
              .type = {DType::kFloat32, {}},
              .scalar = {.real = static_cast<float>(real)}});
}

ValueId Legalizer::Apply(Op op, std::initializer_list<ValueId> inputs, Value attributes) {
  Value value = std::move(attributes);
  value.op = op;
  value.inputs = inputs;
  value.type = {GivesOwnDType(value) ? DTypeOf(value.inputs.back()) : DType::kBool, {}};
  for (const ValueId input : inputs) {
    const Shape& shape = graph_[input].type.shape;
    if (shape.empty() || shape == value.type.shape) continue;
    value.type.shape = value.type.shape.empty() ? shape : shape_;
  }
  return Compute(std::move(value));
}

ValueId Legalizer::WithInteger(Op op, ValueId id, const Expr& integer) {
  return Apply(op, {id, Integer(DTypeOf(id), integer)});
}

ValueId Legalizer::ShiftBy(ValueId id, int64_t bits, bool left) {
  return Apply(Op::kBitShift, {id, Integer(DTypeOf(id), bits)}, {.shifts_left = left});
}

ValueId Legalizer::Compute(Value value) {
  if (!supported_) return 0;
  const OpKind kind = InfoOf(value.op).kind;
  if (kind == OpKind::kMovement) return Add(std::move(value));
  if (kind == OpKind::kProduct) {
    if (!target_.cube || !CubeMultiplies(DTypeOf(value.inputs[0]))) return Unsupported();
    if (const auto on_vector_cores = TinyProducts(value)) return *on_vector_cores;
    return Add(std::move(value));
  }
  if (value.op == Op::kCast) return Cast(value.inputs[0], value.type.dtype);
  if (value.op == Op::kIota) {
    const DType dtype = std::exchange(value.type.dtype, DType::kInt32);
    if (!IsNative(value, DType::kInt32, DType::kInt32)) return Unsupported();
    return Cast(Add(std::move(value)), dtype);
  }
  const DType dtype = DTypeOf(value.inputs[FirstDataInput(value.op)]);
  if (const auto narrowed = dtype == DType::kInt64 ? Narrowed(value) : std::nullopt)
    return *narrowed;
  if (const auto simpler =
          kind == OpKind::kReduction ? RewriteReduction(value) : Simplified(value, dtype))
    return *simpler;
  if (IsNative(value, dtype, value.type.dtype)) return Add(std::move(value));
  for (const DType stand_in : StandIns(value.op, dtype)) {
    if (IsNative(value, stand_in, GivesOwnDType(value) ? stand_in : value.type.dtype))
      return ComputeIn(std::move(value), stand_in);
  }
  return Expanded(std::move(value), dtype);
}

// What is rewritten whether or not the target has the op.
std::optional<ValueId> Legalizer::Simplified(const Value& value, DType dtype) {
  const Op op = value.op;
  const ValueId x = value.inputs[0];
  if (IsUnsigned(dtype) && (op == Op::kAbs || op == Op::kRelu)) return x;
  if (IsUnsigned(dtype) && op == Op::kSign) return WithInteger(Op::kMin, x, 1);
  if (IsInteger(dtype) && (op == Op::kDiv || op == Op::kMod)) return Divide(value);
  if (op == Op::kMod && !value.fmod)
    return WithSignOf(value.inputs[1], Apply(op, {x, value.inputs[1]}, {.fmod = true}));
  if (op != Op::kPow) return std::nullopt;

  const ValueId y = value.inputs[1];
  if (DTypeOf(y) != dtype) return MixedPower(value);
  const int64_t exponent = IntegerIn(y).value_or(0);
  if (IsFloat(dtype) && graph_[y].op == Op::kConstant && graph_[y].scalar.real == 2)
    return Apply(Op::kMul, {x, x});
  if (IsFloat(dtype) || exponent <= 0) return std::nullopt;
  ValueId power = x;
  for (int bit = static_cast<int>(std::bit_width(static_cast<uint64_t>(exponent))) - 2; bit >= 0;
       --bit) {
    power = Apply(Op::kMul, {power, power});
    if ((exponent >> bit & 1) != 0) power = Apply(Op::kMul, {power, x});
  }
  return power;
}

ValueId Legalizer::ComputeIn(Value value, DType dtype) {
  for (size_t i = FirstDataInput(value.op); i < value.inputs.size(); ++i)
    value.inputs[i] = Cast(value.inputs[i], dtype);
  if (!GivesOwnDType(value)) return Add(std::move(value));
  const DType result = std::exchange(value.type.dtype, dtype);
  return Cast(Add(std::move(value)), result);
}

ValueId Legalizer::Expanded(Value value, DType dtype) {
  const Op op = value.op;
  const ValueId x = value.inputs[0];
  if (op == Op::kRelu) return WithInteger(Op::kMax, x, 0);
  if (op == Op::kAbs && IsInteger(dtype)) return Apply(Op::kMax, {x, Apply(Op::kNeg, {x})});
  if (op == Op::kSign && dtype == DType::kInt64)
    return Cast(Apply(op, {Cast(x, DType::kFloat32)}), dtype);
  const bool orders = op == Op::kMin || op == Op::kMax || op == Op::kLess ||
                      op == Op::kLessOrEqual || op == Op::kGreater || op == Op::kGreaterOrEqual ||
                      op == Op::kReduceMin || op == Op::kReduceMax || op == Op::kArgMax ||
                      op == Op::kTopK;
  return orders && IsUnsigned(dtype) ? InSignedOrder(std::move(value), dtype) : Unsupported();
}

// Flipping the top bit turns the order of unsigned numbers into that of signed ones.
ValueId Legalizer::InSignedOrder(Value value, DType dtype) {
  const DType with_sign = SignedOf(dtype);
  const int64_t top_bit = LowestOf(with_sign);
  for (ValueId& input : value.inputs) {
    input = Cast(input, with_sign);
    const auto constant = IntegerIn(input);
    input =
        constant ? Integer(with_sign, *constant ^ top_bit) : WithInteger(Op::kAdd, input, top_bit);
  }
  if (!GivesOwnDType(value)) return Compute(std::move(value));
  value.type.dtype = with_sign;
  return Cast(WithInteger(Op::kAdd, Compute(std::move(value)), top_bit), dtype);
}

// A power whose operands differ in dtype is defined in float32.
ValueId Legalizer::MixedPower(const Value& value) {
  const DType dtype = value.type.dtype;
  if (!IsFloat(dtype) && BytesOf(dtype) > 2) return Unsupported();
  const ValueId y = Cast(value.inputs[1], DType::kFloat32);
  const ValueId power = Apply(Op::kPow, {Cast(value.inputs[0], DType::kFloat32), y});
  if (IsFloat(dtype)) return Cast(power, dtype);
  // The chip may give 8.999999 for 3 squared, which must not truncate to 8.
  const ValueId raised = Apply(Op::kMul, {power, Real(1 + 0x1p-18)});
  if (IsInteger(DTypeOf(value.inputs[1]))) return Cast(raised, dtype);
  const ValueId is_whole = Apply(Op::kEqual, {y, Cast(Cast(y, DType::kInt32), DType::kFloat32)});
  return Cast(Apply(Op::kWhere, {is_whole, raised, power}), dtype);
}

std::optional<ValueId> Legalizer::RewriteReduction(const Value& value) {
  const ValueId input = value.inputs[0];
  Expr count = 1;
  for (const int axis : value.axes) count *= graph_[input].type.shape[axis];
  if (count.Is(1)) {
    if (value.op != Op::kArgMax) return Cast(input, value.type.dtype);
    return Add({.op = Op::kExpand, .type = value.type, .inputs = {Integer(DType::kInt64, 0)}});
  }
  if (value.op == Op::kTopK) return TopKOfBestGroups(value);
  const auto sum = [&](ValueId terms) {
    return Compute({.op = Op::kReduceSum,
                    .type = {DType::kFloat32, value.type.shape},
                    .inputs = {Cast(terms, DType::kFloat32)},
                    .axes = value.axes});
  };
  if (value.op == Op::kReduceMean) {
    if (!IsFloat(value.type.dtype)) return Unsupported();
    return Cast(WithInteger(Op::kDiv, sum(input), count), value.type.dtype);
  }
  // A sum of zeros and ones is 0 only if all are, however it rounds, and is right over nothing.
  if (value.op == Op::kReduceAny) return Cast(sum(Cast(input, DType::kBool)), DType::kBool);
  if (value.op == Op::kReduceAll)
    return WithInteger(Op::kEqual, sum(WithInteger(Op::kEqual, input, 0)), 0);
  return std::nullopt;
}

}  // namespace tilesmith
