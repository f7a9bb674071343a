#pragma once

#include "core/expr/expr.h"

namespace tilesmith {

enum class Symbols { kAnySign, kNonNegative };

// `expr` as a sum of products in a fixed order, so that two forms of one polynomial come out equal.
// It has the same value wherever neither form faults. Named expressions are expanded.
Expr Simplify(const Expr& expr, Symbols symbols = Symbols::kNonNegative);

// Whether the form of `expr` proves that it is 0 or more whenever its symbols are.
bool IsNonNegative(const Expr& expr);

}  // namespace tilesmith
