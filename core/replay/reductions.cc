#include "core/replay/reductions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <optional>

#include "core/base/dtype.h"
#include "core/replay/formula.h"
#include "core/replay/number.h"

namespace tilesmith::replay {
namespace {

DType AccumulatorOf(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

// A float sum, in any order, of the terms so far.
class RunningSum {
 public:
  void Add(Interval term) {
    const double least = AsReal(term.low);
    const double most = AsReal(term.high);
    const bool finite = std::isfinite(least) && std::isfinite(most);
    ++terms_;
    if (term.unspecified() || (!finite && !term.exact())) {
      unspecified_ = true;
    } else if (!finite) {
      non_finite_ += least;
    } else {
      low_ += least;
      high_ += most;
      size_ += std::max(std::abs(least), std::abs(most));
      exact_ = exact_ && least == most;
      if (least != 0) grid_ = std::min(grid_, GridOf(least));
    }
  }

  Interval Total(DType wide, int64_t roundings) const {
    if (unspecified_) return Interval::Unspecified();
    if (std::isnan(non_finite_)) return Interval::Exactly(AsWord(non_finite_));
    double error = size_ * RelativeError(wide, roundings, terms_);
    // Whether a partial sum overflows depends on the order.
    if (std::isinf(RoundTo(wide, size_ + error))) return Interval::Unspecified();
    if (non_finite_ != 0) return Interval::Exactly(AsWord(non_finite_));
    // Every partial sum is then a multiple of 2^grid that float32 holds.
    if (exact_ && size_ <= std::ldexp(1.0, grid_ + 24)) error = 0;
    return Rounded(wide, low_ - error, high_ + error);
  }

 private:
  int64_t terms_ = 0;
  double low_ = 0;
  double high_ = 0;
  double size_ = 0;
  double non_finite_ = 0;
  int grid_ = 1024;
  bool exact_ = true;
  bool unspecified_ = false;
};

Interval BoundSum(DType wide, absl::Span<const Interval> terms, int64_t roundings) {
  RunningSum sum;
  for (const Interval term : terms) sum.Add(term);
  return sum.Total(wide, roundings);
}

Interval BoundProduct(DType wide, absl::Span<const Interval> terms, int64_t roundings) {
  const Operation multiply = {Op::kMul, DType::kFloat64, DType::kFloat64};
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
  const double error = RelativeError(wide, roundings, std::ssize(terms));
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

Interval FoldInOrder(const Operation& operation, Interval first, absl::Span<const Interval> terms) {
  for (const Interval term : terms) first = Bound(operation, first, term);
  return first;
}

// From the first term on. Over nothing, only And gives true.
Interval BoundExactFold(const Operation& operation, Op fold, absl::Span<const Interval> terms) {
  if (!GivesBool(fold))
    return FoldInOrder({fold, operation.operands, operation.result}, terms[0], terms);
  Interval result = Interval::Exactly(fold == Op::kAnd ? 1 : 0);
  for (const Interval term : terms) {
    result = Bound({fold, DType::kBool, DType::kBool}, result,
                   Bound({Op::kCast, operation.operands, DType::kBool}, term));
  }
  return result;
}

// The places of the terms in TopK's order, if each is at that end of its interval.
std::vector<int64_t> RankBy(const Operation& operation, absl::Span<const Interval> terms,
                            Word Interval::* end) {
  std::vector<int64_t> order(terms.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
    return RanksAhead(operation, terms[a].*end, terms[b].*end);
  });
  return order;
}

}  // namespace

double RelativeError(DType dtype, int64_t roundings, int64_t terms) {
  roundings = std::clamp<int64_t>(terms - 1, 0, roundings);
  const double unit = dtype == DType::kFloat64 ? 0x1p-53 : 0x1p-24;
  return std::expm1(static_cast<double>(roundings) * unit + static_cast<double>(terms) * 0x1p-51);
}

Interval Rounded(DType dtype, double low, double high) {
  return {AsWord(RoundTo(dtype, low == 0 ? -0.0 : low)),
          AsWord(RoundTo(dtype, high == 0 ? 0.0 : high))};
}

int GridOf(double real) {
  const auto bits = std::bit_cast<uint64_t>(real);
  return static_cast<int>((bits >> 52) & 0x7ff) - 1075 + std::countr_zero(bits | uint64_t{1} << 52);
}

Interval BoundReduction(const Operation& operation, absl::Span<const Interval> terms,
                        int64_t roundings) {
  if (std::ranges::any_of(terms, &Interval::unspecified)) return Interval::Unspecified();
  const Meaning meaning = MeaningOf(operation.op);
  const DType dtype = operation.operands;
  const DType wide = AccumulatorOf(dtype);
  const Operation fold = {meaning.fold, dtype, dtype};
  const Operation narrow = {Op::kCast, wide, dtype};
  switch (meaning.reduction) {
    case Reduction::kExact:
      return BoundExactFold(operation, meaning.fold, terms);
    case Reduction::kSum:
      return IsFloat(dtype) ? Bound(narrow, BoundSum(wide, terms, roundings))
                            : FoldInOrder(fold, Interval::Exactly(0), terms);
    case Reduction::kProduct:
      return IsFloat(dtype) ? Bound(narrow, BoundProduct(wide, terms, roundings))
                            : FoldInOrder(fold, Interval::Exactly(1), terms);
    case Reduction::kMean:
      if (!IsFloat(dtype)) return BoundIntegerMean(dtype, terms);
      return Bound(narrow,
                   Bound({Op::kDiv, wide, wide}, BoundSum(wide, terms, roundings),
                         Interval::Exactly(Convert(std::ssize(terms), DType::kInt64, wide))));
    case Reduction::kArgMax:
      return BoundArgMax(dtype, terms);
  }
  std::abort();
}

std::vector<Interval> BoundCumSum(const Operation& operation, absl::Span<const Interval> terms,
                                  int64_t roundings) {
  const DType dtype = operation.operands;
  const DType wide = AccumulatorOf(dtype);
  RunningSum real_sum;
  std::vector<Interval> sums = {Interval::Exactly(0)};
  for (const Interval term : terms) {
    if (IsFloat(dtype)) {
      real_sum.Add(term);
      sums.push_back(Bound({Op::kCast, wide, dtype}, real_sum.Total(wide, roundings)));
    } else {
      sums.push_back(Bound({Op::kAdd, dtype, dtype}, sums.back(), term));
    }
  }
  sums.erase(operation.exclusive ? sums.end() - 1 : sums.begin());
  return sums;
}

std::vector<Interval> BoundTopValues(const Operation& operation, absl::Span<const Interval> terms,
                                     int64_t k) {
  std::vector<Interval> values(k, Interval::Unspecified());
  if (std::ranges::any_of(terms, &Interval::unspecified)) return values;
  // The value at each rank rises with every term.
  const std::vector<int64_t> lows = RankBy(operation, terms, &Interval::low);
  const std::vector<int64_t> highs = RankBy(operation, terms, &Interval::high);
  for (int64_t rank = 0; rank < k; ++rank) {
    values[rank] = Hull(operation.operands, Interval::Exactly(terms[lows[rank]].low),
                        Interval::Exactly(terms[highs[rank]].high));
  }
  return values;
}

std::vector<Interval> BoundTopIndices(const Operation& operation, absl::Span<const Interval> terms,
                                      int64_t k) {
  std::vector<Interval> indices(k, Interval{0, std::ssize(terms) - 1});
  if (std::ranges::any_of(terms, &Interval::unspecified)) return indices;
  const auto worst = operation.smallest ? &Interval::high : &Interval::low;
  const auto best = operation.smallest ? &Interval::low : &Interval::high;
  const std::vector<int64_t> order = RankBy(operation, terms, worst);
  // The best that an inexact term of a later rank can be.
  std::optional<Word> rival;
  for (int64_t rank = std::ssize(order); rank-- > 0;) {
    const Interval term = terms[order[rank]];
    const bool may_rise = !term.exact() && rank > 0 &&
                          !RanksAhead(operation, terms[order[rank - 1]].*worst, term.*best);
    const bool may_fall = rival && !RanksAhead(operation, term.*worst, *rival);
    if (rank < k && !may_rise && !may_fall) indices[rank] = Interval::Exactly(order[rank]);
    if (!term.exact() && (!rival || RanksAhead(operation, term.*best, *rival))) rival = term.*best;
  }
  return indices;
}

}  // namespace tilesmith::replay
