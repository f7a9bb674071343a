#include "core/replay/interval.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "core/replay/formula.h"

namespace tilesmith::replay {
namespace {

Interval Hull(DType dtype, Interval a, Interval b) {
  if (a.unspecified() || b.unspecified()) return Interval::Unspecified();
  if (IsNan(dtype, a.low) || IsNan(dtype, b.low)) {
    return IsNan(dtype, a.low) && IsNan(dtype, b.low) ? a : Interval::Unspecified();
  }
  return {Precedes(dtype, a.low, b.low) ? a.low : b.low,
          Precedes(dtype, a.high, b.high) ? b.high : a.high};
}

// The ends and the zeros: between them every op but those singled out in Bound is monotone.
struct TurningPoints {
  TurningPoints(DType dtype, Interval interval) : words{interval.low, interval.high} {
    if (interval.exact()) return;
    count = 2;
    for (const Word zero : {Word{0}, IsFloat(dtype) ? AsWord(-0.0) : Word{0}}) {
      if (Precedes(dtype, interval.low, zero) && Precedes(dtype, zero, interval.high)) {
        words[count++] = zero;
      }
    }
  }
  absl::Span<const Word> all() const { return {words.data(), count}; }

  std::array<Word, 4> words;
  size_t count = 1;
};

bool MayWrap(const Formula& formula) {
  if (IsFloat(formula.operands) || !IsInteger(formula.result)) return false;
  const Op op = formula.op;
  if (op == Op::kCast) return formula.operands != DType::kBool;
  return op != Op::kMin && op != Op::kMax && op != Op::kClip && op != Op::kRelu && op != Op::kSign;
}

DType AccumulatorOf(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

// The relative error of `roundings` roundings in a row, and of adding `terms` doubles.
double RelativeError(DType dtype, int64_t roundings, size_t terms) {
  const double unit = dtype == DType::kFloat64 ? 0x1p-53 : 0x1p-24;
  return std::expm1(static_cast<double>(roundings) * unit + static_cast<double>(terms) * 0x1p-51);
}

Interval Rounded(DType dtype, double low, double high) {
  return {AsWord(RoundTo(dtype, low == 0 ? -0.0 : low)),
          AsWord(RoundTo(dtype, high == 0 ? 0.0 : high))};
}

// The exponent of the lowest bit set in a finite number that is not zero.
int GridOf(double real) {
  const auto bits = std::bit_cast<uint64_t>(real);
  return static_cast<int>((bits >> 52) & 0x7ff) - 1075 + std::countr_zero(bits | uint64_t{1} << 52);
}

Interval BoundSum(DType wide, absl::Span<const Interval> terms, int64_t roundings) {
  double low = 0;
  double high = 0;
  double size = 0;
  double non_finite = 0;
  int grid = 1024;
  bool exact = true;
  for (const Interval term : terms) {
    const double least = AsReal(term.low);
    const double most = AsReal(term.high);
    if (!std::isfinite(least) || !std::isfinite(most)) {
      if (!term.exact()) return Interval::Unspecified();
      non_finite += least;
      continue;
    }
    low += least;
    high += most;
    size += std::max(std::abs(least), std::abs(most));
    exact = exact && least == most;
    if (least != 0) grid = std::min(grid, GridOf(least));
  }
  if (std::isnan(non_finite)) return Interval::Exactly(AsWord(non_finite));
  double error = size * RelativeError(wide, roundings, terms.size());
  // Whether a partial sum overflows depends on the order.
  if (std::isinf(RoundTo(wide, size + error))) return Interval::Unspecified();
  if (non_finite != 0) return Interval::Exactly(AsWord(non_finite));
  // Every partial sum is then a multiple of 2^grid that float32 holds.
  if (exact && size <= std::ldexp(1.0, grid + 24)) error = 0;
  return Rounded(wide, low - error, high + error);
}

Interval BoundProduct(DType wide, absl::Span<const Interval> terms, int64_t roundings) {
  const Formula multiply = {Op::kMul, DType::kFloat64, DType::kFloat64};
  Interval product = Interval::Exactly(AsWord(1));
  double greatest_part = 1;
  double least_part = 1;
  for (const Interval term : terms) {
    if (IsNan(wide, term.low)) return term;
    product = Bound(multiply, product, term);
    const auto [least, most] =
        std::minmax({std::abs(AsReal(term.low)), std::abs(AsReal(term.high))});
    if (most > 1 && !(term.exact() && std::isinf(most))) greatest_part *= most;
    if (least < 1 && most > 0) least_part *= least;
  }
  // Whether a partial product overflows or underflows depends on the order.
  if (product.unspecified() || greatest_part > 0x1p126 || least_part < 0x1p-125) {
    return Interval::Unspecified();
  }
  if (product.exact() && !std::isnormal(AsReal(product.low))) return product;
  const double error = RelativeError(wide, roundings, terms.size());
  const double low = AsReal(product.low);
  const double high = AsReal(product.high);
  return Rounded(wide, low * (low < 0 ? 1 + error : 1 - error),
                 high * (high < 0 ? 1 - error : 1 + error));
}

Interval BoundIntegerMean(DType dtype, absl::Span<const Interval> terms) {
  Wide sum = 0;
  for (const Interval term : terms) {
    if (!term.exact()) return Interval::Unspecified();
    sum += dtype == DType::kUint64 ? Wide{static_cast<uint64_t>(term.low)} : Wide{term.low};
  }
  const DType wide = BytesOf(dtype) < 4 ? DType::kInt32 : dtype;
  if (terms.empty() || sum < LowestOf(wide) || sum > HighestOf(wide))
    return Interval::Unspecified();
  return Interval::Exactly(static_cast<Word>(sum) / std::ssize(terms));
}

// From the first to the last term that can be the winner.
Interval BoundArgMax(DType dtype, absl::Span<const Interval> terms) {
  int64_t surest = 0;
  for (int64_t i = 1; i < std::ssize(terms); ++i) {
    if (Beats(dtype, terms[i].low, terms[surest].low)) surest = i;
  }
  Interval winners = Interval::Exactly(surest);
  for (int64_t i = 0; i < std::ssize(terms); ++i) {
    if (i < surest && !Beats(dtype, terms[surest].low, terms[i].high)) {
      winners.low = std::min(winners.low, i);
    }
    if (i > surest && Beats(dtype, terms[i].high, terms[surest].low)) winners.high = i;
  }
  return winners;
}

Interval FoldInOrder(const Formula& formula, Interval first, absl::Span<const Interval> terms) {
  for (const Interval term : terms) first = Bound(formula, first, term);
  return first;
}

}  // namespace

bool Contains(DType dtype, Interval interval, Word word) {
  if (interval.unspecified()) return true;
  if (!IsFloat(dtype)) {
    return !Precedes(dtype, word, interval.low) && !Precedes(dtype, interval.high, word);
  }
  if (IsNan(dtype, interval.low)) return IsNan(dtype, word);
  return AsReal(interval.low) <= AsReal(word) && AsReal(word) <= AsReal(interval.high);
}

Interval Bound(const Formula& formula, Interval a, Interval b, Interval c) {
  const Op op = formula.op;
  const DType dtype = formula.operands;
  if (op == Op::kWhere) return !a.exact() ? Hull(dtype, b, c) : a.low != 0 ? b : c;
  if (a.exact() && b.exact() && c.exact()) {
    const bool divides_by_zero = !IsFloat(dtype) && ((op == Op::kDiv && b.low == 0) ||
                                                     (op == Op::kPow && a.low == 0 && b.low < 0));
    if (divides_by_zero) return Interval::Unspecified();
    return Interval::Exactly(Compute(formula, a.low, b.low, c.low));
  }
  if (a.unspecified() || b.unspecified() || c.unspecified() || MayWrap(formula) ||
      (op == Op::kPow && a.low < 0 && !b.exact())) {
    return Interval::Unspecified();
  }
  if ((op == Op::kEqual || op == Op::kNotEqual) &&
      (Contains(dtype, a, b.low) || Contains(dtype, b, a.low))) {
    return {0, 1};
  }
  const TurningPoints xs(dtype, a);
  const TurningPoints ys(dtype, b);
  const TurningPoints zs(dtype, c);
  std::optional<Interval> result;
  for (const Word x : xs.all()) {
    for (const Word y : ys.all()) {
      for (const Word z : zs.all()) {
        const Interval one = Interval::Exactly(Compute(formula, x, y, z));
        result = result ? Hull(formula.result, *result, one) : one;
      }
    }
  }
  // Both forms of Gelu have their minimum, just above -0.1701, near -0.752.
  if (op == Op::kGelu && IsFloat(dtype) && AsReal(a.low) < -0.75 && AsReal(a.high) > -0.755) {
    return Hull(dtype, *result, Interval::Exactly(AsWord(RoundTo(dtype, -0.1701))));
  }
  return *result;
}

Interval BoundReduction(const Formula& formula, absl::Span<const Interval> terms,
                        int64_t roundings) {
  const Op op = formula.op;
  const DType dtype = formula.operands;
  if (std::ranges::any_of(terms, &Interval::unspecified)) return Interval::Unspecified();
  if (op == Op::kArgMax) return BoundArgMax(dtype, terms);
  if (op == Op::kReduceMax || op == Op::kReduceMin) {
    return FoldInOrder({op == Op::kReduceMax ? Op::kMax : Op::kMin, dtype, dtype}, terms[0], terms);
  }
  if (op == Op::kReduceAny || op == Op::kReduceAll) {
    const bool all = op == Op::kReduceAll;
    Interval result = Interval::Exactly(all ? 1 : 0);
    for (const Interval term : terms) {
      result = Bound({all ? Op::kAnd : Op::kOr, DType::kBool, DType::kBool}, result,
                     Bound({Op::kCast, dtype, DType::kBool}, term));
    }
    return result;
  }
  const bool product = op == Op::kReduceProd;
  if (!IsFloat(dtype)) {
    if (op == Op::kReduceMean) return BoundIntegerMean(dtype, terms);
    return FoldInOrder({product ? Op::kMul : Op::kAdd, dtype, dtype},
                       Interval::Exactly(product ? 1 : 0), terms);
  }
  const DType wide = AccumulatorOf(dtype);
  roundings = std::clamp<int64_t>(std::ssize(terms) - 1, 0, roundings);
  Interval result =
      product ? BoundProduct(wide, terms, roundings) : BoundSum(wide, terms, roundings);
  if (op == Op::kReduceMean) {
    const Word count = Convert(std::ssize(terms), DType::kInt64, wide);
    result = Bound({Op::kDiv, wide, wide}, result, Interval::Exactly(count));
  }
  return Bound({Op::kCast, wide, dtype}, result);
}

}  // namespace tilesmith::replay
