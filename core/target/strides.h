// Which way a stride runs.
#pragma once

#include "core/expr/expr.h"
#include "core/expr/simplify.h"

namespace tilesmith {

// Whether the form of a stride shows that it is negative.
inline bool RunsBackwards(const Expr& stride) {
  if (stride.constant()) return *stride.constant() < 0;
  return !IsNonNegative(stride) && IsNonNegative(Simplify(0 - stride));
}

// The condition that it is not.
inline Expr RunsForwards(const Expr& stride) {
  if (IsNonNegative(Simplify(stride))) return 1;
  return RunsBackwards(stride) ? 0 : LessEqual(0, stride);
}

}  // namespace tilesmith
