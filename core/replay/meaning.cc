#include "core/replay/meaning.h"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdlib>
#include <functional>
#include <numbers>

namespace tilesmith::replay {
namespace {

using Function = Word (*)(const Operation&, Word, Word, Word);

// An op's meaning on reals, which integers take by way of float32.
template <typename F>
Word OnReals(const Operation& operation, Word a, Word b, Word /*c*/) {
  const DType from = operation.operands;
  const auto real = [&](Word word) {
    return AsReal(IsFloat(from) ? word : Convert(word, from, DType::kFloat32));
  };
  double result = 0;
  if constexpr (std::invocable<F, double>) {
    result = F()(real(a));
  } else {
    result = F()(real(a), real(b), operation);
  }
  if (from == DType::kFloat64) return AsWord(result);
  return Convert(AsWord(static_cast<float>(result)), DType::kFloat32, operation.result);
}

// An op's meaning on the bits of integers, which wrap.
template <typename F>
Word OnBits(const Operation& operation, Word a, Word b, Word /*c*/) {
  return WrapTo(operation.result,
                F()(static_cast<uint64_t>(a), static_cast<uint64_t>(b), operation));
}

template <typename F>
constexpr Function Real(F /*meaning*/) {
  return OnReals<F>;
}

template <typename F, typename G>
constexpr Function Numeric(F /*on_reals*/, G /*on_bits*/) {
  return [](const Operation& operation, Word a, Word b, Word c) {
    return IsFloat(operation.operands) ? OnReals<F>(operation, a, b, c)
                                       : OnBits<G>(operation, a, b, c);
  };
}

template <typename F>
constexpr auto kBinary = [](auto x, auto y, const Operation& /*operation*/) { return F()(x, y); };

template <typename F>
Word Comparison(const Operation& operation, Word a, Word b, Word /*c*/) {
  const bool holds = IsFloat(operation.operands) ? F()(AsReal(a), AsReal(b))
                     : operation.operands == DType::kUint64
                         ? F()(static_cast<uint64_t>(a), static_cast<uint64_t>(b))
                         : F()(a, b);
  return holds ? 1 : 0;
}

template <typename F>
Word Logic(const Operation& operation, Word a, Word b, Word /*c*/) {
  return F()(IsTrue(operation.operands, a), IsTrue(operation.operands, b)) ? 1 : 0;
}

// NaN wins.
Word Pick(DType dtype, Word a, Word b, bool greater) {
  if (IsNan(dtype, a)) return a;
  if (IsNan(dtype, b)) return b;
  return Precedes(dtype, a, b) == greater ? b : a;
}

Word MinOf(const Operation& o, Word a, Word b, Word /*c*/) { return Pick(o.operands, a, b, false); }
Word MaxOf(const Operation& o, Word a, Word b, Word /*c*/) { return Pick(o.operands, a, b, true); }
Word ReluOf(const Operation& o, Word a, Word /*b*/, Word /*c*/) { return MaxOf(o, a, 0, 0); }
Word ClipOf(const Operation& o, Word a, Word b, Word c) {
  return MinOf(o, MaxOf(o, a, b, 0), c, 0);
}
Word WhereOf(const Operation& /*o*/, Word a, Word b, Word c) { return a != 0 ? b : c; }
Word CastOf(const Operation& o, Word a, Word /*b*/, Word /*c*/) {
  return Convert(a, o.operands, o.result);
}
Word NotOf(const Operation& o, Word a, Word /*b*/, Word /*c*/) {
  return IsTrue(o.operands, a) ? 0 : 1;
}
Word IsNanOf(const Operation& o, Word a, Word /*b*/, Word /*c*/) {
  return IsNan(o.operands, a) ? 1 : 0;
}

bool IsNegative(uint64_t x, const Operation& operation) {
  return !IsUnsigned(operation.operands) && static_cast<Word>(x) < 0;
}

constexpr auto kNegate = [](uint64_t x, uint64_t /*y*/, const Operation& /*o*/) { return -x; };
constexpr auto kMagnitude = [](uint64_t x, uint64_t /*y*/, const Operation& o) {
  return IsNegative(x, o) ? -x : x;
};
constexpr auto kSignum = [](uint64_t x, uint64_t /*y*/, const Operation& o) {
  return IsNegative(x, o) ? ~uint64_t{0} : std::min<uint64_t>(x, 1);
};
constexpr auto kIntegerQuotient = [](uint64_t x, uint64_t y, const Operation& o) -> uint64_t {
  if (y == 0) return 0;
  const uint64_t size = kMagnitude(x, 0, o) / kMagnitude(y, 0, o);
  return IsNegative(x, o) == IsNegative(y, o) ? size : -size;
};
constexpr auto kIntegerRemainder = [](uint64_t x, uint64_t y, const Operation& o) -> uint64_t {
  const uint64_t rest = y == 0 ? 0 : x - kIntegerQuotient(x, y, o) * y;
  return o.fmod || rest == 0 || IsNegative(rest, o) == IsNegative(y, o) ? rest : rest + y;
};
// A count that is negative, or at least the width, shifts every bit out.
constexpr auto kShift = [](uint64_t x, uint64_t count, const Operation& o) {
  const uint64_t fill = o.shift_right && IsNegative(x, o) ? ~uint64_t{0} : 0;
  if (count >= 64) return fill;
  return o.shift_right ? ((x ^ fill) >> count) ^ fill : x << count;
};
constexpr auto kIntegerPower = [](uint64_t base, uint64_t exponent, const Operation& o) {
  uint64_t result = IsNegative(exponent, o) && kMagnitude(base, 0, o) != 1 ? 0 : 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
};

constexpr auto kRealPower = [](double x, double y, const Operation& /*o*/) {
  return std::pow(x, y);
};
constexpr auto kLeakyRamp = [](double x, double /*y*/, const Operation& o) {
  return x < 0 ? x * static_cast<float>(o.alpha) : x;
};
// Both forms avoid 1 + erf and 1 + tanh, which cancel far below zero.
constexpr auto kGeluCurve = [](double x, double /*y*/, const Operation& o) {
  if (!o.approximate) return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return x / (1 + std::exp(-2 * inner));
};
constexpr auto kRealRemainder = [](double x, double y, const Operation& o) {
  const double rest = std::fmod(x, y);
  return o.fmod || rest == 0 || (rest < 0) == (y < 0) ? rest : rest + y;
};

constexpr Meaning Elementwise(Function compute, Variation variation, Accuracy accuracy) {
  return {Family::kElementwise, accuracy, compute, variation};
}

template <typename F>
constexpr Meaning Arithmetic() {
  return Elementwise(Numeric(kBinary<F>, kBinary<F>), Variation::kArithmetic, Accuracy::kExact);
}

// A function of one real that is monotone on either side of zero.
template <typename F>
constexpr Meaning Curve(F function, Accuracy accuracy) {
  return Elementwise(Real(function), Variation::kArithmetic, accuracy);
}

template <typename F>
constexpr Meaning Wave(F function) {
  return Elementwise(Real(function), Variation::kWave, Accuracy::kAbsolute);
}

template <typename F>
constexpr Meaning Bitwise(F /*on_bits*/) {
  return Elementwise(OnBits<F>, Variation::kIrregular, Accuracy::kExact);
}

constexpr Meaning Predicate(Function compute, Variation variation = Variation::kMonotone) {
  return Elementwise(compute, variation, Accuracy::kExact);
}

constexpr Meaning Reducing(Reduction reduction, Op fold, Accuracy accuracy = Accuracy::kExact) {
  return {.family = Family::kReduction, .accuracy = accuracy, .reduction = reduction, .fold = fold};
}

}  // namespace

std::optional<Op> FindOp(absl::string_view name) {
  for (const OpInfo& info : GraphOps()) {
    if (info.name == name) return info.op;
  }
  for (const Op op : {Op::kCopy, Op::kDuplicate, Op::kBroadcast}) {
    if (InfoOf(op).name == name) return op;
  }
  return std::nullopt;
}

Meaning MeaningOf(Op op) {
  using enum Op;
  constexpr Accuracy kExact = Accuracy::kExact;
  constexpr Accuracy kEitherZero = Accuracy::kEitherZero;
  constexpr Accuracy kRelative = Accuracy::kRelative;
  constexpr Variation kMonotone = Variation::kMonotone;
  // clang-format off
  switch (op) {
    case kAdd: return Arithmetic<std::plus<>>();
    case kSub: return Arithmetic<std::minus<>>();
    case kMul: return Arithmetic<std::multiplies<>>();
    case kDiv:
      return Elementwise(Numeric(kBinary<std::divides<>>, kIntegerQuotient), Variation::kQuotient,
                         Accuracy::kFlushing);
    case kPow:
      return Elementwise(Numeric(kRealPower, kIntegerPower), Variation::kPower, Accuracy::kPower);
    case kNeg:
      return Elementwise(Numeric(std::negate<>(), kNegate), Variation::kArithmetic, kEitherZero);
    case kAbs:
      return Elementwise(Numeric([](double x) { return std::abs(x); }, kMagnitude),
                         Variation::kArithmetic, kExact);
    case kSign:
      return Elementwise(
          Numeric([](double x) { return x > 0 ? 1 : x < 0 ? -1 : std::abs(x); }, kSignum),
          kMonotone, kEitherZero);
    case kMin: return Elementwise(MinOf, kMonotone, kEitherZero);
    case kMax: return Elementwise(MaxOf, kMonotone, kEitherZero);
    case kRelu: return Elementwise(ReluOf, kMonotone, kEitherZero);
    case kClip: return Elementwise(ClipOf, kMonotone, kEitherZero);

    case kExp: return Curve([](double x) { return std::exp(x); }, kRelative);
    case kLog: return Curve([](double x) { return std::log(x); }, kRelative);
    case kSqrt: return Curve([](double x) { return std::sqrt(x); }, kRelative);
    case kRsqrt: return Curve([](double x) { return 1 / std::sqrt(x); }, kRelative);
    case kReciprocal: return Curve([](double x) { return 1 / x; }, kRelative);
    case kLeakyRelu: return Curve(kLeakyRamp, kRelative);
    case kSigmoid: return Curve([](double x) { return 1 / (1 + std::exp(-x)); }, kRelative);
    case kTanh: return Curve([](double x) { return std::tanh(x); }, kRelative);
    case kErf: return Curve([](double x) { return std::erf(x); }, Accuracy::kAbsolute);
    case kGelu: return Elementwise(Real(kGeluCurve), Variation::kGelu, Accuracy::kScaled);
    case kSin: return Wave([](double x) { return std::sin(x); });
    case kCos: return Wave([](double x) { return std::cos(x); });
    case kFloor: return Curve([](double x) { return std::floor(x); }, kEitherZero);
    case kCeil: return Curve([](double x) { return std::ceil(x); }, kEitherZero);
    case kRound: return Curve([](double x) { return std::nearbyint(x); }, kEitherZero);

    case kMod:
      return Elementwise(Numeric(kRealRemainder, kIntegerRemainder), Variation::kRemainder,
                         kEitherZero);
    case kBitShift: return Bitwise(kShift);
    case kBitwiseAnd: return Bitwise(kBinary<std::bit_and<>>);
    case kBitwiseOr: return Bitwise(kBinary<std::bit_or<>>);
    case kBitwiseXor: return Bitwise(kBinary<std::bit_xor<>>);

    case kEqual: return Predicate(Comparison<std::equal_to<>>, Variation::kEquality);
    case kNotEqual: return Predicate(Comparison<std::not_equal_to<>>, Variation::kEquality);
    case kLess: return Predicate(Comparison<std::less<>>);
    case kLessOrEqual: return Predicate(Comparison<std::less_equal<>>);
    case kGreater: return Predicate(Comparison<std::greater<>>);
    case kGreaterOrEqual: return Predicate(Comparison<std::greater_equal<>>);
    case kAnd: return Predicate(Logic<std::logical_and<>>);
    case kOr: return Predicate(Logic<std::logical_or<>>);
    case kNot: return Predicate(NotOf);
    case kIsNaN: return Predicate(IsNanOf);
    case kWhere: return Elementwise(WhereOf, Variation::kSelection, kExact);
    case kCast: return Elementwise(CastOf, Variation::kArithmetic, kExact);

    case kReduceSum: return Reducing(Reduction::kSum, kAdd);
    case kReduceMean: return Reducing(Reduction::kMean, kAdd);
    case kReduceProd: return Reducing(Reduction::kProduct, kMul);
    case kReduceMax: return Reducing(Reduction::kExact, kMax, kEitherZero);
    case kReduceMin: return Reducing(Reduction::kExact, kMin, kEitherZero);
    case kReduceAny: return Reducing(Reduction::kExact, kOr);
    case kReduceAll: return Reducing(Reduction::kExact, kAnd);
    case kArgMax: return Reducing(Reduction::kArgMax, kMax);

    case kCumSum: return {.family = Family::kCumSum, .fold = kAdd};
    case kTopK: return {Family::kTopK, kEitherZero};
    case kGather: return {Family::kGather};
    case kGatherElements: return {Family::kGatherElements};
    case kScatterND: return {Family::kScatter};
    case kTranspose: return {Family::kTranspose};
    case kReshape: return {Family::kReshape};
    case kSlice: return {Family::kSlice};
    case kConcat: return {Family::kConcat};
    case kExpand: return {Family::kExpand};
    case kConstant: return {Family::kConstant};
    case kIota: return {Family::kIota};
    case kMatMul: return {Family::kMatMul};
    case kGroupedMatMul: return {Family::kGroupedMatMul};
    case kAttention: return {Family::kAttention};
    case kCopy: case kDuplicate: case kBroadcast: return {Family::kCopy};
    case kInput: case kView: return {Family::kInput};
  }
  // clang-format on
  std::abort();
}

}  // namespace tilesmith::replay
