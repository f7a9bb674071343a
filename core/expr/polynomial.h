// The simplifier's normal form: a sum of products of atoms. An atom is a symbol, a call that does
// not distribute (division, min, max and so on), or a sum that is a factor of a larger product.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/expr/expr.h"

namespace tilesmith {

struct Monomial {
  absl::InlinedVector<Expr, 2> atoms;  // Sorted.
  int64_t coefficient = 0;

  friend bool operator==(const Monomial&, const Monomial&) = default;
};

// Sorted, with no two terms alike and none zero. A constant comes last.
using Polynomial = std::vector<Monomial>;

// Of a constant or an atom.
Polynomial AsPolynomial(const Expr& atom);
Expr AsExpr(const Polynomial& polynomial);
std::optional<int64_t> ConstantOf(const Polynomial& polynomial);
// The terms and the atoms in them.
size_t WeightOf(const Polynomial& polynomial);
// An order that is the same in every process, with constants last.
bool PolynomialBefore(const Polynomial& left, const Polynomial& right);

// These give nothing if a coefficient overflows, or the result has too many terms or atoms.
std::optional<Polynomial> AddScaled(Polynomial sum, const Polynomial& addend, int64_t scale);
// The result does not depend on the order in which factors are multiplied. It is multiplied out
// only if one factor is a sum and the others are short, so it is never much longer than they are.
std::optional<Polynomial> Multiply(const Polynomial& left, const Polynomial& right);

}  // namespace tilesmith
