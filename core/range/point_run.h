// Runs flat code on numbers, exactly as a tiling function's C does.
#pragma once

#include <cstdint>
#include <limits>

#include "core/expr/flat.h"
#include "core/expr/interval.h"

namespace tilesmith::range {

// In a tiling function this number stands for a fault, and spreads as one does.
inline constexpr int64_t kFault = std::numeric_limits<int64_t>::min();

inline int64_t RunWithChecks(ExprOp op, int64_t a, int64_t b, int64_t c) {
  if (a == kFault) return kFault;
  if (op == ExprOp::kSelect) return a != 0 ? b : c;
  if (op == ExprOp::kAnd && a == 0) return 0;
  if (op == ExprOp::kOr && a != 0) return 1;
  return b == kFault ? kFault : Apply(op, a, b).value_or(kFault);
}

// Fitting spends most of its time here. Positive operands, the usual ones, need few checks.
inline int64_t RunStep(ExprOp op, int64_t a, int64_t b, int64_t c) {
  const Interval x = Interval::Point(a);
  const Interval y = Interval::Point(b);
  const Interval z = Interval::Point(c);
  const auto run = [&](ExprOp known) {
    return (a | b) >= 0 && NeedsNoChecks(known, x, y, z) ? BoundUnchecked(known, x, y, z).low
                                                         : RunWithChecks(op, a, b, c);
  };
  // With a constant op, each call compiles to a few instructions.
  if (op == ExprOp::kMul) return run(ExprOp::kMul);
  if (op == ExprOp::kAdd) return run(ExprOp::kAdd);
  const bool divides_by_zero = b == 0 && op >= ExprOp::kDiv && op <= ExprOp::kAlign;
  constexpr uint64_t kSafeOperands = uint64_t{1} << 62U;  // No sum of two below it overflows.
  if (static_cast<uint64_t>(a | b) >= kSafeOperands || divides_by_zero)
    return RunWithChecks(op, a, b, c);
  return BoundUnchecked(op, x, y, z).low;
}

}  // namespace tilesmith::range
