// An expression becomes a polynomial whose atoms are symbols and the calls that do not distribute
// (division, min, max and so on), each with its arguments simplified in turn.
#include "core/expr/simplify.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace tilesmith {
namespace {

// Past this, a product of sums stays a product: expanding it would only grow it.
constexpr size_t kMaxExpandedTerms = 64;

using Atoms = absl::InlinedVector<Expr, 2>;

struct Term {
  Atoms atoms;
  int64_t coefficient = 0;
};

// Sorted by TermBefore, with no two alike and none zero.
using Polynomial = std::vector<Term>;

bool AtomBefore(const Expr& a, const Expr& b) {
  if (a.op() != b.op()) return a.op() < b.op();
  return a.op() == ExprOp::kSymbol ? a.name() < b.name() : a.hash() < b.hash();
}

bool TermBefore(const Term& a, const Term& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size();
  return std::ranges::lexicographical_compare(a.atoms, b.atoms, AtomBefore);
}

Polynomial AsAtom(const Expr& expr) {
  if (expr.Is(0)) return {};
  if (const auto value = expr.constant()) return Polynomial{{{}, *value}};
  return {{{expr}, 1}};
}

Expr AsExpr(const Polynomial& polynomial) {
  const auto product = [](int64_t coefficient, const Atoms& atoms) {
    Expr result = coefficient;
    for (const Expr& atom : atoms) result *= atom;
    return result;
  };
  const auto subtracts = [](const Term& term) {
    return term.coefficient < 0 && term.coefficient != std::numeric_limits<int64_t>::min();
  };
  Expr sum;
  for (const Term& term : polynomial) {
    if (!subtracts(term)) sum += product(term.coefficient, term.atoms);
  }
  for (const Term& term : polynomial) {
    if (subtracts(term)) sum = sum - product(-term.coefficient, term.atoms);
  }
  return sum;
}

// Nothing if a coefficient overflows.
std::optional<Polynomial> Collect(Polynomial terms) {
  std::ranges::sort(terms, TermBefore);
  Polynomial sum;
  for (Term& term : terms) {
    if (sum.empty() || sum.back().atoms != term.atoms) {
      sum.push_back(std::move(term));
    } else if (__builtin_add_overflow(sum.back().coefficient, term.coefficient,
                                      &sum.back().coefficient)) {
      return std::nullopt;
    }
  }
  std::erase_if(sum, [](const Term& term) { return term.coefficient == 0; });
  return sum;
}

std::optional<Polynomial> AddScaled(Polynomial sum, const Polynomial& addend, int64_t scale) {
  for (Term term : addend) {
    if (__builtin_mul_overflow(term.coefficient, scale, &term.coefficient)) return std::nullopt;
    sum.push_back(std::move(term));
  }
  return Collect(std::move(sum));
}

std::optional<Polynomial> Multiply(const Polynomial& left, const Polynomial& right) {
  if (left.size() > 1 && right.size() > 1 && left.size() * right.size() > kMaxExpandedTerms) {
    return std::nullopt;
  }
  Polynomial product;
  for (const Term& a : left) {
    for (const Term& b : right) {
      Term& term = product.emplace_back();
      if (a.atoms.size() + b.atoms.size() > kMaxExpandedTerms ||
          __builtin_mul_overflow(a.coefficient, b.coefficient, &term.coefficient)) {
        return std::nullopt;
      }
      std::ranges::merge(a.atoms, b.atoms, std::back_inserter(term.atoms), AtomBefore);
    }
  }
  return Collect(std::move(product));
}

bool IsMultiple(const Expr& expr, int64_t unit) {
  if (const auto value = expr.constant()) return *value % unit == 0;
  const auto multiple = [unit](const Expr& arg) { return IsMultiple(arg, unit); };
  switch (expr.op()) {
    case ExprOp::kAlign:
      return multiple(expr.args()[1]);
    case ExprOp::kMul: {
      const Expr& factor = expr.args()[0];
      const auto value = factor.constant();
      const bool shares = value > 0 && unit % *value == 0;
      return multiple(factor) || IsMultiple(expr.args()[1], shares ? unit / *value : unit);
    }
    case ExprOp::kAdd:
    case ExprOp::kSub:
    case ExprOp::kMin:
    case ExprOp::kMax:
      return std::ranges::all_of(expr.args(), multiple);
    default:
      return unit == 1;
  }
}

class Simplifier {
 public:
  explicit Simplifier(Symbols symbols) : symbols_(symbols) {}

  Polynomial Reduce(const Expr& expr) {
    if (expr.op() <= ExprOp::kSymbol) return AsAtom(expr);
    if (expr.op() == ExprOp::kNamed) return Reduce(expr.args()[0]);
    if (const auto found = done_.find(expr.identity()); found != done_.end()) return found->second;
    Polynomial result =
        expr.op() == ExprOp::kSelect
            ? ReduceSelect(expr.args())
            : ReduceBinary(expr.op(), Reduce(expr.args()[0]), Reduce(expr.args()[1]));
    return done_[expr.identity()] = std::move(result);
  }

 private:
  Polynomial ReduceSelect(absl::Span<const Expr> args) {
    const Expr condition = AsExpr(Reduce(args[0]));
    if (condition.constant()) return Reduce(args[condition.Is(0) ? 2 : 1]);
    const Polynomial then = Reduce(args[1]);
    const Expr otherwise = AsExpr(Reduce(args[2]));
    return AsExpr(then) == otherwise ? then : AsAtom(Select(condition, AsExpr(then), otherwise));
  }

  Polynomial ReduceBinary(ExprOp op, const Polynomial& left, const Polynomial& right) const {
    if (auto result = Rewrite(op, left, right)) return *std::move(result);
    return AsAtom(Expr::Binary(op, AsExpr(left), AsExpr(right)));
  }

  std::optional<Polynomial> Rewrite(ExprOp op, const Polynomial& left,
                                    const Polynomial& right) const {
    switch (op) {
      case ExprOp::kAdd:
        return AddScaled(left, right, 1);
      case ExprOp::kSub:
        return AddScaled(left, right, -1);
      case ExprOp::kMul:
        return Multiply(left, right);
      case ExprOp::kMin:
      case ExprOp::kMax:
        if (AtLeast(left, right)) return op == ExprOp::kMax ? left : right;
        if (AtLeast(right, left)) return op == ExprOp::kMax ? right : left;
        return std::nullopt;
      case ExprOp::kLessEqual:
        return AtLeast(right, left) ? std::optional(AsAtom(1)) : std::nullopt;
      case ExprOp::kLess:
        return AtLeast(left, right) ? std::optional(AsAtom(0)) : std::nullopt;
      case ExprOp::kEqual:
        return AsExpr(left) == AsExpr(right) ? std::optional(AsAtom(1)) : std::nullopt;
      case ExprOp::kDiv:
      case ExprOp::kMod:
      case ExprOp::kCeilDiv:
      case ExprOp::kAlign:
        return DivideExactly(op, left, AsExpr(right).constant().value_or(0));
      default:
        return std::nullopt;
    }
  }

  static std::optional<Polynomial> DivideExactly(ExprOp op, Polynomial dividend, int64_t divisor) {
    if (divisor <= 0) return std::nullopt;
    if (op == ExprOp::kMod || op == ExprOp::kAlign) {
      if (!IsMultiple(AsExpr(dividend), divisor)) return std::nullopt;
      return op == ExprOp::kMod ? Polynomial{} : dividend;
    }
    for (Term& term : dividend) {
      if (term.coefficient % divisor != 0) return std::nullopt;
      term.coefficient /= divisor;
    }
    return dividend;
  }

  // Whether `large` is provably no less than `small`.
  bool AtLeast(const Polynomial& large, const Polynomial& small) const {
    const auto difference = AddScaled(large, small, -1);
    if (!difference) return false;
    const auto counts_up = [this](const Term& term) {
      return term.coefficient > 0 &&
             (term.atoms.empty() || (symbols_ == Symbols::kNonNegative &&
                                     std::ranges::all_of(term.atoms, IsNonNegative)));
    };
    if (std::ranges::all_of(*difference, counts_up)) return true;
    const Expr outer = AsExpr(large);
    const Expr inner = AsExpr(small);
    return (outer.op() == ExprOp::kMax && Lists(outer, inner)) ||
           (inner.op() == ExprOp::kMin && Lists(inner, outer));
  }

  // Whether `item` is among the arguments of a nested min or max.
  static bool Lists(const Expr& call, const Expr& item) {
    return std::ranges::any_of(call.args(), [&](const Expr& arg) {
      return arg == item || (arg.op() == call.op() && Lists(arg, item));
    });
  }

  Symbols symbols_;
  absl::flat_hash_map<const void*, Polynomial> done_;
};

}  // namespace

Expr Simplify(const Expr& expr, Symbols symbols) {
  return expr.op() <= ExprOp::kSymbol ? expr : AsExpr(Simplifier(symbols).Reduce(expr));
}

bool IsNonNegative(const Expr& expr) {
  switch (expr.op()) {
    case ExprOp::kConstant:
      return *expr.constant() >= 0;
    case ExprOp::kSub:
      return false;
    case ExprOp::kMod:
      return IsNonNegative(expr.args()[1]);
    case ExprOp::kMax:
      return std::ranges::any_of(expr.args(), IsNonNegative);
    case ExprOp::kSelect:
      return std::ranges::all_of(expr.args().subspan(1), IsNonNegative);
    default:
      return expr.op() >= ExprOp::kLess || std::ranges::all_of(expr.args(), IsNonNegative);
  }
}

}  // namespace tilesmith
