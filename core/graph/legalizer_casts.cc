// A Cast between any two dtypes, from the pairs that are one call.
#include <cstdint>
#include <optional>
#include <utility>

#include "core/base/dtype.h"
#include "core/graph/legalizer.h"
#include "core/target/elementwise.h"

namespace tilesmith {

ValueId Legalizer::Cast(ValueId id, DType to) {
  const DType from = DTypeOf(id);
  if (!supported_ || from == to) return id;
  if (const auto earlier = casts_.find(std::pair(id, to)); earlier != casts_.end())
    return earlier->second;
  std::optional<ValueId> result = CastConstant(id, to);
  if (!result) {
    result = to == DType::kBool                      ? WithInteger(Op::kNotEqual, id, 0)
             : IsNative({.op = Op::kCast}, from, to) ? DirectCast(id, to)
             : !IsFloat(from) ? (IsFloat(to) ? IntegerToFloat(id, to) : IntegerToInteger(id, to))
             : IsFloat(to)    ? Unsupported()
                              : FloatToInteger(id, to);
  }
  if (supported_) casts_.emplace(std::pair(id, to), *result);
  return *result;
}

// A constant needs no call where its new value is plain.
std::optional<ValueId> Legalizer::CastConstant(ValueId id, DType to) {
  const DType from = DTypeOf(id);
  if (graph_[id].op != Op::kConstant) return std::nullopt;
  const auto integer = IsFloat(from) ? std::nullopt : IntegerIn(id);
  if (integer && IsInteger(to)) {
    const int64_t spare = 64 - 8 * BytesOf(to);
    const uint64_t top = static_cast<uint64_t>(*integer) << spare;
    return Integer(to, IsUnsigned(to) ? static_cast<int64_t>(top >> spare)
                                      : static_cast<int64_t>(top) >> spare);
  }
  if (integer && to == DType::kFloat32) {
    return Real(from == DType::kUint64 ? static_cast<float>(static_cast<uint64_t>(*integer))
                                       : static_cast<float>(*integer));
  }
  if (!IsFloat(to) || BytesOf(to) <= BytesOf(from)) return std::nullopt;
  return Add({.op = Op::kConstant, .type = {to, {}}, .scalar = graph_[id].scalar});
}

ValueId Legalizer::DirectCast(ValueId id, DType to) {
  if (!supported_ || DTypeOf(id) == to) return id;
  if (!IsNative({.op = Op::kCast}, DTypeOf(id), to)) return Unsupported();
  return Add({.op = Op::kCast, .type = {to, graph_[id].type.shape}, .inputs = {id}});
}

// Truncates and saturates.
ValueId Legalizer::FloatToInteger(ValueId id, DType to) {
  using enum DType;
  if (to == kUint64) {
    const ValueId x = Cast(id, kFloat32);
    const ValueId small = Cast(Apply(Op::kRelu, {x}), kInt64);
    const ValueId excess = Cast(Apply(Op::kSub, {x, Real(0x1p63)}), kInt64);
    const ValueId is_large = Apply(Op::kGreaterOrEqual, {x, Real(0x1p63)});
    return Cast(
        Apply(Op::kWhere, {is_large, WithInteger(Op::kAdd, excess, LowestOf(kInt64)), small}), to);
  }
  if (to == kUint32)
    return Cast(WithInteger(Op::kMin, Cast(Apply(Op::kRelu, {id}), kInt64), HighestOf(to)), to);
  if (DTypeOf(id) != kFloat32 && IsNative({.op = Op::kCast}, kFloat32, to))
    return DirectCast(Cast(id, kFloat32), to);
  if (BytesOf(to) > 2) return Unsupported();
  const ValueId word = DirectCast(id, kInt32);
  // A half holds every byte, and its cast to one saturates.
  if (BytesOf(to) == 1) return DirectCast(DirectCast(word, kFloat16), to);
  return Cast(WithInteger(Op::kMin, WithInteger(Op::kMax, word, LowestOf(to)), HighestOf(to)), to);
}

ValueId Legalizer::IntegerToFloat(ValueId id, DType to) {
  using enum DType;
  const DType from = DTypeOf(id);
  if (from == kUint16 || from == kUint32)
    return Cast(Cast(id, from == kUint16 ? kInt32 : kInt64), to);
  if (to != kFloat32) return Cast(Cast(id, kFloat32), to);
  if (from != kUint64) return Unsupported();
  // From 2^63 on it is halved. The bit that drops out still breaks a tie.
  const ValueId small = Cast(Cast(id, kInt64), to);
  const ValueId half =
      Apply(Op::kBitwiseOr, {ShiftBy(id, 1, /*left=*/false), WithInteger(Op::kBitwiseAnd, id, 1)});
  const ValueId large = WithInteger(Op::kMul, Cast(Cast(half, kInt64), to), 2);
  return Apply(Op::kWhere, {WithInteger(Op::kLess, small, 0), large, small});
}

// Wraps.
ValueId Legalizer::IntegerToInteger(ValueId id, DType to) {
  using enum DType;
  const DType from = DTypeOf(id);
  if (BytesOf(to) == 1 && BytesOf(from) > 1) {
    // The way to a byte is through a half, and saturates, so the high bits go first.
    const DType lanes =
        IsNative({.op = Op::kCast}, kInt32, kInt16) || BytesOf(from) == 2 ? kInt16 : kInt32;
    const ValueId low = WithInteger(Op::kBitwiseAnd, Cast(id, lanes), 0xFF);
    return DirectCast(DirectCast(DirectCast(low, kFloat16), kUint8), to);
  }
  if ((from == kUint16 || from == kUint32) && BytesOf(to) > BytesOf(from))
    return WithInteger(Op::kBitwiseAnd, Cast(Cast(id, SignedOf(from)), to), HighestOf(from));
  return BytesOf(from) == 1 ? DirectCast(DirectCast(id, kInt32), to) : Unsupported();
}

}  // namespace tilesmith
