#include "core/expr/interval.h"

#include <initializer_list>

namespace tilesmith {
namespace {

__extension__ using Wide = __int128;

// The part of the span of `values` that fits 64 bits.
Interval Clip(std::initializer_list<Wide> values) {
  constexpr Interval kAll = Interval::Everything();
  const auto [low, high] = std::minmax(values);
  if (low > kAll.high || high < kAll.low) return Interval::Empty();
  return {static_cast<int64_t>(std::max<Wide>(low, kAll.low)),
          static_cast<int64_t>(std::min<Wide>(high, kAll.high))};
}

Interval Hull(Interval a, Interval b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Interval Truth(bool may_be_false, bool may_be_true) {
  return {may_be_false ? 0 : 1, may_be_true ? 1 : 0};
}

// `b` has one sign.
Interval BoundDivision(ExprOp op, Interval a, Interval b) {
  if (b.empty()) return b;
  const bool positive = b.low > 0;
  if (op == ExprOp::kMod) return positive ? Interval{0, b.high - 1} : Interval{b.low + 1, 0};
  if (op == ExprOp::kAlign) {
    return positive ? Clip({a.low, Wide{a.high} + b.high - 1})
                    : Clip({Wide{a.low} + b.low + 1, a.high});
  }
  const auto quotient = [op](Wide x, Wide y) {
    if (x % y == 0) return x / y;
    return x / y - ((x < 0) != (y < 0) ? 1 : 0) + (op == ExprOp::kCeilDiv ? 1 : 0);
  };
  return Clip({quotient(a.low, b.low), quotient(a.low, b.high), quotient(a.high, b.low),
               quotient(a.high, b.high)});
}

}  // namespace

Interval Bound(ExprOp op, Interval a, Interval b, Interval c) {
  if (NeedsNoChecks(op, a, b, c)) return BoundUnchecked(op, a, b, c);
  switch (op) {
    case ExprOp::kSelect:
      return Hull(a.may_be_true() ? b : Interval::Empty(),
                  a.may_be_false() ? c : Interval::Empty());
    case ExprOp::kAnd:
      return Truth(a.may_be_false() || (a.may_be_true() && b.may_be_false()),
                   a.may_be_true() && b.may_be_true());
    case ExprOp::kOr:
      return Truth(a.may_be_false() && b.may_be_false(),
                   a.may_be_true() || (a.may_be_false() && b.may_be_true()));
    default:
      break;
  }
  if (a.empty() || b.empty()) return Interval::Empty();
  if (a.is_point() && b.is_point()) {
    const auto value = Apply(op, a.low, b.low);
    return value ? Interval::Point(*value) : Interval::Empty();
  }
  switch (op) {
    case ExprOp::kAdd:
      return Clip({Wide{a.low} + b.low, Wide{a.high} + b.high});
    case ExprOp::kSub:
      return Clip({Wide{a.low} - b.high, Wide{a.high} - b.low});
    case ExprOp::kMul:
      return Clip(
          {Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
    default:  // The four that divide.
      return Hull(BoundDivision(op, a, {b.low, std::min<int64_t>(b.high, -1)}),
                  BoundDivision(op, a, {std::max<int64_t>(b.low, 1), b.high}));
  }
}

}  // namespace tilesmith
