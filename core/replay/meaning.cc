#include "core/replay/meaning.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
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
  Meaning meaning = Elementwise(compute, variation, Accuracy::kExact);
  meaning.gives_bool = true;
  return meaning;
}

constexpr Meaning Comparing(Function compute, Variation variation = Variation::kMonotone) {
  Meaning meaning = Predicate(compute, variation);
  meaning.compares = true;
  return meaning;
}

constexpr Meaning Reducing(Reduction reduction, Op fold, Accuracy accuracy = Accuracy::kExact) {
  return {.family = Family::kReduction, .accuracy = accuracy, .reduction = reduction, .fold = fold};
}

constexpr Accuracy kExact = Accuracy::kExact;
constexpr Accuracy kEitherZero = Accuracy::kEitherZero;
constexpr Accuracy kRelative = Accuracy::kRelative;
constexpr Variation kMonotone = Variation::kMonotone;

// clang-format off
constexpr auto kOpRows = std::to_array<OpRow>({
  {Op::kAdd, "Add", 2, 2, Arithmetic<std::plus<>>()},
  {Op::kSub, "Sub", 2, 2, Arithmetic<std::minus<>>()},
  {Op::kMul, "Mul", 2, 2, Arithmetic<std::multiplies<>>()},
  {Op::kDiv, "Div", 2, 2,
   Elementwise(Numeric(kBinary<std::divides<>>, kIntegerQuotient),
               Variation::kQuotient, Accuracy::kFlushing)},
  {Op::kPow, "Pow", 2, 2,
   Elementwise(Numeric(kRealPower, kIntegerPower), Variation::kPower, Accuracy::kPower)},
  {Op::kNeg, "Neg", 1, 1,
   Elementwise(Numeric(std::negate<>(), kNegate), Variation::kArithmetic, kEitherZero)},
  {Op::kAbs, "Abs", 1, 1,
   Elementwise(Numeric([](double x) { return std::abs(x); }, kMagnitude),
               Variation::kArithmetic, kExact)},
  {Op::kSign, "Sign", 1, 1,
   Elementwise(Numeric([](double x) { return x > 0 ? 1 : x < 0 ? -1 : std::abs(x); }, kSignum),
               kMonotone, kEitherZero)},
  {Op::kMin, "Min", 1, kVariadic, Elementwise(MinOf, kMonotone, kEitherZero)},
  {Op::kMax, "Max", 1, kVariadic, Elementwise(MaxOf, kMonotone, kEitherZero)},
  {Op::kRelu, "Relu", 1, 1, Elementwise(ReluOf, kMonotone, kEitherZero)},
  {Op::kClip, "Clip", 1, 3, Elementwise(ClipOf, kMonotone, kEitherZero)},

  {Op::kExp, "Exp", 1, 1, Curve([](double x) { return std::exp(x); }, kRelative)},
  {Op::kLog, "Log", 1, 1, Curve([](double x) { return std::log(x); }, kRelative)},
  {Op::kSqrt, "Sqrt", 1, 1, Curve([](double x) { return std::sqrt(x); }, kRelative)},
  {Op::kRsqrt, "Rsqrt", 1, 1, Curve([](double x) { return 1 / std::sqrt(x); }, kRelative)},
  {Op::kReciprocal, "Reciprocal", 1, 1, Curve([](double x) { return 1 / x; }, kRelative)},
  {Op::kLeakyRelu, "LeakyRelu", 1, 1, Curve(kLeakyRamp, kRelative)},
  {Op::kSigmoid, "Sigmoid", 1, 1,
   Curve([](double x) { return 1 / (1 + std::exp(-x)); }, kRelative)},
  {Op::kTanh, "Tanh", 1, 1, Curve([](double x) { return std::tanh(x); }, kRelative)},
  {Op::kErf, "Erf", 1, 1, Curve([](double x) { return std::erf(x); }, Accuracy::kAbsolute)},
  {Op::kGelu, "Gelu", 1, 1, Elementwise(Real(kGeluCurve), Variation::kGelu, Accuracy::kScaled)},
  {Op::kSin, "Sin", 1, 1, Wave([](double x) { return std::sin(x); })},
  {Op::kCos, "Cos", 1, 1, Wave([](double x) { return std::cos(x); })},
  {Op::kFloor, "Floor", 1, 1, Curve([](double x) { return std::floor(x); }, kEitherZero)},
  {Op::kCeil, "Ceil", 1, 1, Curve([](double x) { return std::ceil(x); }, kEitherZero)},
  {Op::kRound, "Round", 1, 1, Curve([](double x) { return std::nearbyint(x); }, kEitherZero)},

  {Op::kMod, "Mod", 2, 2,
   Elementwise(Numeric(kRealRemainder, kIntegerRemainder), Variation::kRemainder, kEitherZero)},
  {Op::kBitShift, "BitShift", 2, 2, Bitwise(kShift)},
  {Op::kBitwiseAnd, "BitwiseAnd", 2, 2, Bitwise(kBinary<std::bit_and<>>)},
  {Op::kBitwiseOr, "BitwiseOr", 2, 2, Bitwise(kBinary<std::bit_or<>>)},
  {Op::kBitwiseXor, "BitwiseXor", 2, 2, Bitwise(kBinary<std::bit_xor<>>)},

  {Op::kEqual, "Equal", 2, 2, Comparing(Comparison<std::equal_to<>>, Variation::kEquality)},
  {Op::kNotEqual, "NotEqual", 2, 2,
   Comparing(Comparison<std::not_equal_to<>>, Variation::kEquality)},
  {Op::kLess, "Less", 2, 2, Comparing(Comparison<std::less<>>)},
  {Op::kLessOrEqual, "LessOrEqual", 2, 2, Comparing(Comparison<std::less_equal<>>)},
  {Op::kGreater, "Greater", 2, 2, Comparing(Comparison<std::greater<>>)},
  {Op::kGreaterOrEqual, "GreaterOrEqual", 2, 2, Comparing(Comparison<std::greater_equal<>>)},
  {Op::kAnd, "And", 2, 2, Predicate(Logic<std::logical_and<>>)},
  {Op::kOr, "Or", 2, 2, Predicate(Logic<std::logical_or<>>)},
  {Op::kNot, "Not", 1, 1, Predicate(NotOf)},
  {Op::kIsNaN, "IsNaN", 1, 1, Comparing(IsNanOf)},
  {Op::kWhere, "Where", 3, 3, Elementwise(WhereOf, Variation::kSelection, kExact)},
  {Op::kCast, "Cast", 1, 1, Elementwise(CastOf, Variation::kArithmetic, kExact)},

  {Op::kReduceSum, "ReduceSum", 1, 1, Reducing(Reduction::kSum, Op::kAdd)},
  {Op::kReduceMean, "ReduceMean", 1, 1, Reducing(Reduction::kMean, Op::kAdd)},
  {Op::kReduceProd, "ReduceProd", 1, 1, Reducing(Reduction::kProduct, Op::kMul)},
  {Op::kReduceMax, "ReduceMax", 1, 1, Reducing(Reduction::kExact, Op::kMax, kEitherZero)},
  {Op::kReduceMin, "ReduceMin", 1, 1, Reducing(Reduction::kExact, Op::kMin, kEitherZero)},
  {Op::kReduceAny, "ReduceAny", 1, 1, Reducing(Reduction::kExact, Op::kOr)},
  {Op::kReduceAll, "ReduceAll", 1, 1, Reducing(Reduction::kExact, Op::kAnd)},
  {Op::kArgMax, "ArgMax", 1, 1, Reducing(Reduction::kArgMax, Op::kMax)},

  {Op::kCumSum, "CumSum", 1, 1, {.family = Family::kCumSum, .fold = Op::kAdd}},
  {Op::kTopK, "TopK", 1, 1, {Family::kTopK, kEitherZero}},
  {Op::kGather, "Gather", 2, 2, {Family::kGather}},
  {Op::kGatherElements, "GatherElements", 2, 2, {Family::kGatherElements}},
  {Op::kScatterND, "ScatterND", 3, 3, {Family::kScatter}},
  {Op::kTranspose, "Transpose", 1, 1, {Family::kTranspose}},
  {Op::kReshape, "Reshape", 1, 1, {Family::kReshape}},
  {Op::kSlice, "Slice", 1, 1, {Family::kSlice}},
  {Op::kConcat, "Concat", 1, kVariadic, {Family::kConcat}},
  {Op::kExpand, "Expand", 1, 1, {Family::kExpand}},
  {Op::kConstant, "Constant", 0, 0, {Family::kConstant}},
  {Op::kIota, "Iota", 0, 0, {Family::kIota}},
  {Op::kMatMul, "MatMul", 2, 2, {Family::kMatMul}},
  {Op::kGroupedMatMul, "GroupedMatMul", 3, 3, {Family::kGroupedMatMul}},
  {Op::kAttention, "Attention", 3, 4, {Family::kAttention}},

  {Op::kCopy, "Copy", 1, 1, {Family::kCopy}},
  {Op::kDuplicate, "Duplicate", 1, 1, {Family::kCopy}},
  {Op::kBroadcast, "Broadcast", 1, 1, {Family::kCopy}},
  {Op::kInput, "Input", 0, 0, {Family::kInput}},
});
// clang-format on

static_assert(
    [] {
      for (size_t i = 0; i < kOpRows.size(); ++i) {
        if (static_cast<size_t>(kOpRows[i].op) != i) return false;
      }
      return kOpRows.back().op == Op::kInput;
    }(),
    "each Op has one row, in order");

}  // namespace

const OpRow& RowOf(Op op) { return kOpRows[static_cast<size_t>(op)]; }

std::optional<Op> FindOp(absl::string_view name) {
  const auto* const row = std::ranges::find(kOpRows, name, &OpRow::name);
  if (row == kOpRows.end() || row->op == Op::kInput) return std::nullopt;
  return row->op;
}

}  // namespace tilesmith::replay
