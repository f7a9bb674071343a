// Exact integer division on chips that divide only floats. Each step allows for a float quotient
// that is off in its last place. Dividing by 0 gives some value.
#include <bit>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/base/dtype.h"
#include "core/graph/legalizer.h"

namespace tilesmith {
namespace {

// A reciprocal is scaled by this, so that no estimate of a quotient is too far from zero.
constexpr double kShortfall = 1 - 0x1p-21;

}  // namespace

ValueId Legalizer::Divide(const Value& value) {
  using enum DType;
  if (const auto shifted = DivideByPowerOfTwo(value)) return *shifted;
  if (const auto narrowed = DivideInt64BySmallConstant(value)) return *narrowed;
  const DType dtype = value.type.dtype;
  const bool is_narrow = BytesOf(dtype) <= 2;
  const DType wide = is_narrow ? kInt32 : dtype == kUint32 ? kInt64 : dtype;
  const auto operand = [&](int place, DType to) { return Cast(value.inputs[place], to); };
  ValueId quotient = 0;
  if (is_narrow) {
    // A quotient that is not whole is at least 2^-16 of itself below the next integer.
    const ValueId real = Apply(Op::kDiv, {operand(0, kFloat32), operand(1, kFloat32)});
    quotient = Cast(Apply(Op::kMul, {real, Real(1 + 0x1p-20)}), wide);
  } else {
    const ValueId a = operand(0, wide);
    const ValueId b = operand(1, wide);
    quotient = wide == kUint64 ? Uint64Quotient(a, b) : SignedQuotient(a, b);
  }
  if (value.op == Op::kDiv) return Cast(quotient, dtype);
  const ValueId remainder =
      Apply(Op::kSub, {operand(0, wide), Apply(Op::kMul, {quotient, operand(1, wide)})});
  return Cast(value.fmod || IsUnsigned(dtype) ? remainder : WithSignOf(operand(1, wide), remainder),
              dtype);
}

std::optional<ValueId> Legalizer::DivideByPowerOfTwo(const Value& value) {
  const DType dtype = value.type.dtype;
  const ValueId a = value.inputs[0];
  const int64_t divisor = IntegerIn(value.inputs[1]).value_or(0);
  if (divisor <= 0 || !std::has_single_bit(static_cast<uint64_t>(divisor))) return std::nullopt;
  if (value.op == Op::kMod && (!value.fmod || IsUnsigned(dtype)))
    return WithInteger(Op::kBitwiseAnd, a, divisor - 1);
  if (!IsNative({.op = Op::kBitShift}, dtype, dtype)) return std::nullopt;
  // A shift rounds down, so a negative dividend is first raised by all but one of the divisor.
  ValueId raised = a;
  if (!IsUnsigned(dtype)) {
    const ValueId signs = ShiftBy(a, 8 * BytesOf(dtype) - 1, /*left=*/false);
    raised = Apply(Op::kAdd, {a, WithInteger(Op::kBitwiseAnd, signs, divisor - 1)});
  }
  if (value.op == Op::kMod)
    return Apply(Op::kSub, {a, WithInteger(Op::kBitwiseAnd, raised, -divisor)});
  return ShiftBy(raised, std::countr_zero(static_cast<uint64_t>(divisor)), /*left=*/false);
}

// Two of SignedQuotient's rounds leave less than 2^23 plus the divisor, with the dividend's sign.
// That fits int32, so the second remainder needs only low words, and int32 does the rest.
std::optional<ValueId> Legalizer::DivideInt64BySmallConstant(const Value& value) {
  using enum DType;
  constexpr int64_t kMaxDivisor = int64_t{1} << 30;
  const DType dtype = value.type.dtype;
  const int64_t divisor = IntegerIn(value.inputs[1]).value_or(0);
  if ((dtype != kInt64 && dtype != kUint32) || divisor == 0 || divisor < -kMaxDivisor ||
      divisor > kMaxDivisor)
    return std::nullopt;
  const ValueId a = Cast(value.inputs[0], kInt64);
  const std::pair key(a, divisor);
  if (!divisions_.contains(key)) {
    const ValueId reciprocal = Real(kShortfall / static_cast<double>(divisor));
    const auto estimate = [&](ValueId dividend) {
      return Cast(Apply(Op::kMul, {Cast(dividend, kFloat32), reciprocal}), kInt64);
    };
    const ValueId first = estimate(a);
    const ValueId rest = Apply(Op::kSub, {a, WithInteger(Op::kMul, first, divisor)});
    const ValueId second = estimate(rest);
    const ValueId left =
        Apply(Op::kSub, {Cast(rest, kInt32), WithInteger(Op::kMul, Cast(second, kInt32), divisor)});
    const ValueId most = Apply(Op::kAdd, {first, second});
    divisions_[key] = {most, left};
  }
  const auto [most, left] = divisions_[key];
  const ValueId last = Apply(value.op, {left, Integer(kInt32, divisor)}, {.fmod = value.fmod});
  if (value.op == Op::kMod) return Cast(last, dtype);
  return Cast(Apply(Op::kAdd, {most, Cast(last, kInt64)}), dtype);
}

// Each round estimates what is left of the quotient, and gains 20 bits. The reciprocal is a little
// small, so the remainder keeps the dividend's sign and cannot overflow. The last round aims one
// too high, and steps back if the remainder changed sign.
ValueId Legalizer::SignedQuotient(ValueId a, ValueId b) {
  const DType dtype = DTypeOf(a);
  const auto real = [&](ValueId id) { return Cast(id, DType::kFloat32); };
  const auto clamped_product = [&](ValueId x, ValueId y, int64_t most) {
    const ValueId product = Apply(Op::kMul, {real(x), real(y)});
    return WithInteger(Op::kMin, WithInteger(Op::kMax, product, -1), most);
  };
  const int64_t constant = IntegerIn(b).value_or(0);
  const ValueId reciprocal = constant != 0 ? Real(kShortfall / static_cast<double>(constant))
                                           : Apply(Op::kDiv, {Real(kShortfall), real(b)});
  const ValueId sign = clamped_product(a, b, 1);

  const int rounds = dtype == DType::kInt32 ? 2 : 4;
  ValueId remainder = a;
  ValueId quotient = 0;
  for (int round = 1; round <= rounds; ++round) {
    ValueId estimate = Apply(Op::kMul, {real(remainder), reciprocal});
    if (round == rounds) estimate = Apply(Op::kAdd, {estimate, sign});
    const ValueId part = Cast(estimate, dtype);
    remainder = Apply(Op::kSub, {remainder, Apply(Op::kMul, {part, b})});
    quotient = round == 1 ? part : Apply(Op::kAdd, {quotient, part});
  }
  const ValueId step_back = Apply(Op::kMul, {clamped_product(remainder, a, 0), sign});
  return Apply(Op::kAdd, {quotient, Cast(step_back, dtype)});
}

// Half of the dividend fits an int64, and twice its quotient is at most one short. A divisor that
// looks negative goes into that half no times.
ValueId Legalizer::Uint64Quotient(ValueId a, ValueId b) {
  const ValueId half = Cast(ShiftBy(a, 1, /*left=*/false), DType::kInt64);
  const ValueId times = WithInteger(Op::kMax, SignedQuotient(half, Cast(b, DType::kInt64)), 0);
  const ValueId twice = Cast(Apply(Op::kAdd, {times, times}), DType::kUint64);
  const ValueId remainder = Apply(Op::kSub, {a, Apply(Op::kMul, {twice, b})});
  return Apply(Op::kAdd, {twice, Cast(Apply(Op::kGreaterOrEqual, {remainder, b}), DType::kUint64)});
}

ValueId Legalizer::WithSignOf(ValueId divisor, ValueId remainder) {
  // A product of small floats could underflow, but not one of their signs.
  const auto sign = [&](ValueId id) {
    return IsFloat(DTypeOf(id)) ? Apply(Op::kSign, {id}) : Cast(id, DType::kFloat32);
  };
  const ValueId differs =
      WithInteger(Op::kLess, Apply(Op::kMul, {sign(remainder), sign(divisor)}), 0);
  return Apply(Op::kWhere, {differs, Apply(Op::kAdd, {remainder, divisor}), remainder});
}

}  // namespace tilesmith
