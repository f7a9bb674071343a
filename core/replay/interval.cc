#include "core/replay/interval.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "absl/types/span.h"
#include "core/base/dtype.h"

namespace tilesmith::replay {
namespace {

// The ends and the zeros: between them most ops are monotone.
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

// The hull of the results at every choice of turning points.
Interval BoundMonotone(const Operation& operation, Interval a, Interval b, Interval c) {
  const TurningPoints xs(operation.operands, a);
  const TurningPoints ys(operation.operands, b);
  const TurningPoints zs(operation.operands, c);
  Interval result = Interval::Exactly(Compute(operation, a.low, b.low, c.low));
  for (const Word x : xs.all()) {
    for (const Word y : ys.all()) {
      for (const Word z : zs.all()) {
        result = Hull(operation.result, result, Interval::Exactly(Compute(operation, x, y, z)));
      }
    }
  }
  return result;
}

Interval BoundWave(const Operation& operation, Interval a) {
  const double reach = AsReal(a.high) - AsReal(a.low);
  if (!std::isfinite(reach)) return Interval::Unspecified();
  const Operation exactly = {operation.op, DType::kFloat64, DType::kFloat64};
  const double start = AsReal(Compute(exactly, a.low));
  const auto rounded = [&](double real) {
    return AsWord(RoundTo(operation.result, static_cast<float>(std::clamp(real, -1.0, 1.0))));
  };
  return {rounded(start - reach), rounded(start + reach)};
}

Interval BoundGelu(const Operation& operation, Interval a) {
  const Interval result = BoundMonotone(operation, a, {}, {});
  // Both forms have their minimum, just above -0.1701, near -0.752.
  if (AsReal(a.low) >= -0.75 || AsReal(a.high) <= -0.755) return result;
  return Hull(operation.result, result,
              Interval::Exactly(AsWord(RoundTo(operation.result, -0.1701))));
}

}  // namespace

Interval Hull(DType dtype, Interval a, Interval b) {
  if (a.unspecified() || b.unspecified()) return Interval::Unspecified();
  if (IsNan(dtype, a.low) || IsNan(dtype, b.low)) {
    return IsNan(dtype, a.low) && IsNan(dtype, b.low) ? a : Interval::Unspecified();
  }
  return {Precedes(dtype, a.low, b.low) ? a.low : b.low,
          Precedes(dtype, a.high, b.high) ? b.high : a.high};
}

bool Contains(DType dtype, Interval interval, Word word) {
  if (interval.unspecified()) return true;
  if (!IsFloat(dtype)) {
    return !Precedes(dtype, word, interval.low) && !Precedes(dtype, interval.high, word);
  }
  if (IsNan(dtype, interval.low)) return IsNan(dtype, word);
  return AsReal(interval.low) <= AsReal(word) && AsReal(word) <= AsReal(interval.high);
}

Interval Bound(const Operation& operation, Interval a, Interval b, Interval c) {
  const Meaning meaning = MeaningOf(operation.op);
  const DType dtype = operation.operands;
  const bool integers = IsInteger(dtype) && IsInteger(operation.result);
  const auto bound = [&](bool defined, bool monotone) {
    if (defined && a.exact() && b.exact() && c.exact()) {
      return Interval::Exactly(meaning.compute(operation, a.low, b.low, c.low));
    }
    const bool known = !a.unspecified() && !b.unspecified() && !c.unspecified();
    return defined && monotone && known ? BoundMonotone(operation, a, b, c)
                                        : Interval::Unspecified();
  };
  const bool a_is_range = !a.exact() && !a.unspecified();
  switch (meaning.variation) {
    case Variation::kMonotone:
      return bound(true, true);
    case Variation::kArithmetic:
      return bound(true, !integers);
    case Variation::kQuotient:
      return bound(!integers || b.low != 0, !integers);
    case Variation::kRemainder:
      return bound(!integers || b.low != 0, false);
    case Variation::kIrregular:
      return bound(true, false);
    case Variation::kWave:
      return a_is_range && !integers ? BoundWave(operation, a) : bound(true, false);
    case Variation::kPower:
      return bound(!integers || a.low != 0 || b.low >= 0, !integers && (a.low >= 0 || b.exact()));
    case Variation::kGelu:
      return a_is_range && !integers ? BoundGelu(operation, a) : bound(true, false);
    case Variation::kEquality:
      if (a.exact() && b.exact()) return bound(true, true);
      return Contains(dtype, a, b.low) || Contains(dtype, b, a.low) ? Interval{0, 1}
                                                                    : bound(true, true);
    case Variation::kSelection:
      return !a.exact() ? Hull(dtype, b, c) : a.low != 0 ? b : c;
  }
  std::abort();
}

}  // namespace tilesmith::replay
