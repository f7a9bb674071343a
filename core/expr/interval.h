#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/expr/expr.h"

namespace tilesmith {

// Holds every value that an expression takes without a fault. Empty if it always faults.
struct Interval {
  int64_t low = 0;
  int64_t high = 0;

  static constexpr Interval Point(int64_t value) { return {value, value}; }
  static constexpr Interval Empty() { return {1, 0}; }
  static constexpr Interval Everything() {
    return {std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()};
  }

  bool empty() const { return low > high; }
  bool is_point() const { return low == high; }
  bool may_be_true() const { return !empty() && (low != 0 || high != 0); }
  bool may_be_false() const { return low <= 0 && high >= 0; }
  friend bool operator==(const Interval&, const Interval&) = default;
};

// Bounds `op` over its operands' intervals; only kSelect reads `c`. Exact on points.
Interval Bound(ExprOp op, Interval a, Interval b, Interval c);

// Bound without its checks, for operands that pass NeedsNoChecks.
inline Interval BoundUnchecked(ExprOp op, const Interval& a, const Interval& b, const Interval& c) {
  const auto floor = [](uint64_t x, uint64_t y) { return static_cast<int64_t>(x / y); };
  const auto ceiling = [&](uint64_t x, uint64_t y) { return floor(x + y - 1, y); };
  const auto truth = [](bool surely, bool maybe) {
    return Interval{surely ? 1 : 0, maybe ? 1 : 0};
  };
  const auto same = [&] { return a.low == b.high && a.high == b.low; };
  const auto meet = [&] { return a.low <= b.high && b.low <= a.high; };
  switch (op) {
    case ExprOp::kAdd:
      return {a.low + b.low, a.high + b.high};
    case ExprOp::kSub:
      return {a.low - b.high, a.high - b.low};
    case ExprOp::kMul:
      return {a.low * b.low, a.high * b.high};
    case ExprOp::kDiv:
      return {floor(a.low, b.high), floor(a.high, b.low)};
    case ExprOp::kMod:
      if (b.is_point() && a.high - a.low < b.low - a.low % b.low) {
        return {a.low % b.low, a.low % b.low + (a.high - a.low)};
      }
      return a.high < b.low ? a : Interval{0, std::min(a.high, b.high - 1)};
    case ExprOp::kCeilDiv:
      return {ceiling(a.low, b.high), ceiling(a.high, b.low)};
    case ExprOp::kAlign:
      if (b.is_point()) return {ceiling(a.low, b.low) * b.low, ceiling(a.high, b.low) * b.low};
      return {a.low == 0 ? 0 : std::max(a.low, b.low), a.high + b.high - 1};
    case ExprOp::kMin:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case ExprOp::kMax:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case ExprOp::kLess:
      return truth(a.high < b.low, a.low < b.high);
    case ExprOp::kLessEqual:
      return truth(a.high <= b.low, a.low <= b.high);
    case ExprOp::kEqual:
      return truth(same(), meet());
    case ExprOp::kNotEqual:
      return truth(!meet(), !same());
    case ExprOp::kAnd:
      return truth(a.low > 0 && b.low > 0, a.high > 0 && b.high > 0);
    case ExprOp::kOr:
      return truth(a.low > 0 || b.low > 0, a.high > 0 || b.high > 0);
    default:
      if (a.low > 0) return b;
      return a.high == 0 ? c : Interval{std::min(b.low, c.low), std::max(b.high, c.high)};
  }
}

// Whether BoundUnchecked is right for these operands, and so for any inside them.
inline bool NeedsNoChecks(ExprOp op, const Interval& a, const Interval& b, const Interval& c) {
  // Min, max and the comparisons hold for any sign.
  if (op >= ExprOp::kMin && op <= ExprOp::kNotEqual) return !a.empty() && !b.empty();
  if (a.empty() || b.empty() || c.empty()) return false;
  int64_t unused = 0;
  if (op == ExprOp::kAdd) {
    return !__builtin_add_overflow(a.high, b.high, &unused) &&
           !__builtin_add_overflow(a.low, b.low, &unused);
  }
  if (op == ExprOp::kSelect) return a.low >= 0;
  if ((a.low | b.low) < 0) return false;
  switch (op) {
    case ExprOp::kMul:
      return !__builtin_mul_overflow(a.high, b.high, &unused);
    case ExprOp::kAlign:
      return b.low > 0 && !__builtin_add_overflow(a.high, b.high, &unused);
    case ExprOp::kDiv:
    case ExprOp::kMod:
    case ExprOp::kCeilDiv:
      return b.low > 0;
    default:
      return true;
  }
}

}  // namespace tilesmith
