#pragma once

#include <vector>

#include "absl/types/span.h"
#include "core/expr/expr.h"

namespace tilesmith {

enum class Symbols { kAnySign, kNonNegative };

// `expr` as a sum of products in a fixed order, so that two ways to form one size come out equal.
// A product of two sums stays a product, with its factors in a fixed order, and a chain of clamps
// becomes one. It has the same value wherever neither form faults. Named expressions are expanded.
// The work is capped: an expression that would take more than some milliseconds is only expanded.
Expr Simplify(const Expr& expr, Symbols symbols = Symbols::kNonNegative);
// The same for expressions that share parts, with one cap for them all.
std::vector<Expr> SimplifyAll(absl::Span<const Expr> exprs, Symbols symbols);

// Whether the form of `expr` proves that it is 0 or more whenever its symbols are.
bool IsNonNegative(const Expr& expr);

}  // namespace tilesmith
