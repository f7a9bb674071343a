#include "core/expr/polynomial.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <numeric>
#include <utility>

namespace tilesmith {
namespace {

// Of the terms in a sum, and of the atoms in a term.
constexpr size_t kMaxParts = 64;
// The nodes in a factor that may be copied into each term of a sum.
constexpr int64_t kMaxCopiedSize = 16;
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

bool AtomBefore(const Expr& a, const Expr& b) {
  if (a.op() != b.op()) return a.op() < b.op();
  return a.op() == ExprOp::kSymbol ? a.name() < b.name() : a.hash() < b.hash();
}

bool TermBefore(const Monomial& a, const Monomial& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size();
  return std::ranges::lexicographical_compare(a.atoms, b.atoms, AtomBefore);
}

std::optional<Polynomial> Collect(Polynomial terms) {
  std::ranges::sort(terms, TermBefore);
  Polynomial sum;
  for (Monomial& term : terms) {
    if (sum.empty() || sum.back().atoms != term.atoms) {
      sum.push_back(std::move(term));
    } else if (__builtin_add_overflow(sum.back().coefficient, term.coefficient,
                                      &sum.back().coefficient)) {
      return std::nullopt;
    }
  }
  std::erase_if(sum, [](const Monomial& term) { return term.coefficient == 0; });
  if (sum.size() > kMaxParts) return std::nullopt;
  return sum;
}

std::optional<Monomial> Times(const Monomial& a, const Monomial& b) {
  Monomial product;
  if (a.atoms.size() + b.atoms.size() > kMaxParts ||
      __builtin_mul_overflow(a.coefficient, b.coefficient, &product.coefficient)) {
    return std::nullopt;
  }
  std::ranges::merge(a.atoms, b.atoms, std::back_inserter(product.atoms), AtomBefore);
  return product;
}

std::optional<Polynomial> Distribute(const Monomial& factor, Polynomial sum) {
  for (Monomial& term : sum) {
    auto product = Times(factor, term);
    if (!product) return std::nullopt;
    term = *std::move(product);
  }
  return Collect(std::move(sum));
}

// Divides `sum` by all that its terms share, and returns that. The first term ends up positive.
Monomial TakeCommonFactor(Polynomial& sum) {
  Monomial common{.coefficient = 1};
  if (std::ranges::count(sum, kLowest, &Monomial::coefficient) > 0) return common;
  common.coefficient = 0;
  for (const Monomial& term : sum)
    common.coefficient = std::gcd(common.coefficient, term.coefficient);
  if (sum.front().coefficient < 0) common.coefficient = -common.coefficient;
  for (Monomial& term : sum) term.coefficient /= common.coefficient;
  const auto candidates = sum.back().atoms;
  for (const Expr& atom : candidates) {
    const auto has_it = [&](const Monomial& term) {
      return std::ranges::count(term.atoms, atom) > 0;
    };
    if (!std::ranges::all_of(sum, has_it)) continue;
    for (Monomial& term : sum) term.atoms.erase(std::ranges::find(term.atoms, atom));
    common.atoms.push_back(atom);
  }
  return common;
}

bool IsShort(const Monomial& factor) {
  int64_t size = 0;
  for (const Expr& atom : factor.atoms) {
    if (atom.op() == ExprOp::kAdd || atom.op() == ExprOp::kSub) return false;
    size += atom.size();
  }
  return size <= kMaxCopiedSize;
}

}  // namespace

Polynomial AsPolynomial(const Expr& atom) {
  if (atom.Is(0)) return {};
  if (const auto value = atom.constant()) return Polynomial{{{}, *value}};
  return {{{atom}, 1}};
}

Expr AsExpr(const Polynomial& polynomial) {
  const auto product = [](int64_t coefficient, const Monomial& term) {
    Expr result = coefficient;
    for (const Expr& atom : term.atoms) result *= atom;
    return result;
  };
  const auto subtracts = [](const Monomial& term) {
    return term.coefficient < 0 && term.coefficient != kLowest;
  };
  Expr sum;
  for (const Monomial& term : polynomial) {
    if (!subtracts(term)) sum += product(term.coefficient, term);
  }
  for (const Monomial& term : polynomial) {
    if (subtracts(term)) sum = sum - product(-term.coefficient, term);
  }
  return sum;
}

std::optional<int64_t> ConstantOf(const Polynomial& polynomial) {
  if (polynomial.empty()) return 0;
  return polynomial[0].atoms.empty() ? std::optional(polynomial[0].coefficient) : std::nullopt;
}

size_t WeightOf(const Polynomial& polynomial) {
  size_t weight = polynomial.size();
  for (const Monomial& term : polynomial) weight += term.atoms.size();
  return weight;
}

bool PolynomialBefore(const Polynomial& left, const Polynomial& right) {
  if (ConstantOf(left) || ConstantOf(right)) return ConstantOf(left) < ConstantOf(right);
  return std::ranges::lexicographical_compare(
      left, right, [](const Monomial& a, const Monomial& b) {
        return TermBefore(a, b) || (!TermBefore(b, a) && a.coefficient < b.coefficient);
      });
}

std::optional<Polynomial> AddScaled(Polynomial sum, const Polynomial& addend, int64_t scale) {
  for (Monomial term : addend) {
    if (__builtin_mul_overflow(term.coefficient, scale, &term.coefficient)) return std::nullopt;
    sum.push_back(std::move(term));
  }
  return Collect(std::move(sum));
}

std::optional<Polynomial> Multiply(const Polynomial& left, const Polynomial& right) {
  if (const auto scale = ConstantOf(left)) return AddScaled({}, right, *scale);
  if (const auto scale = ConstantOf(right)) return AddScaled({}, left, *scale);
  std::optional<Monomial> product = Monomial{.coefficient = 1};
  std::vector<Polynomial> sums;
  for (const Polynomial* factor : {&left, &right}) {
    product = Times(*product, factor->size() == 1 ? factor->front()
                                                  : TakeCommonFactor(sums.emplace_back(*factor)));
    if (!product) return std::nullopt;
  }
  if (sums.size() == 1 && IsShort(*product)) return Distribute(*product, std::move(sums[0]));
  for (const Polynomial& sum : sums) {
    const Polynomial atom = AsPolynomial(AsExpr(sum));
    product = Times(*product, atom.empty() ? Monomial() : atom[0]);
    if (!product) return std::nullopt;
  }
  return Collect({*std::move(product)});
}

}  // namespace tilesmith
