// Each node becomes a polynomial, from the leaves up. A min or a max is an atom whose operands are
// remembered, so that a later one can merge with it, and a comparison can look inside it.
#include "core/expr/simplify.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "core/base/work_meter.h"
#include "core/expr/polynomial.h"
#include "core/expr/walk.h"

namespace tilesmith {
namespace {

// In terms and atoms handled.
constexpr size_t kMaxSimplifyWork = size_t{1} << 18U;
// The operands of a min or a max that are compared with one another.
constexpr size_t kMaxMergedOperands = 8;
// The cases that one comparison may split into.
constexpr int kMaxCases = 16;

bool NodeIsNonNegative(const Expr& node, absl::Span<const bool> args) {
  switch (node.op()) {
    case ExprOp::kConstant:
      return *node.constant() >= 0;
    case ExprOp::kSub:
      return false;
    case ExprOp::kMod:
      return args[1];
    case ExprOp::kMax:
      return args[0] || args[1];
    case ExprOp::kSelect:
      return args[1] && args[2];
    default:
      return node.op() >= ExprOp::kLess || std::ranges::count(args, false) == 0;
  }
}

// A number that divides every value of `node`; 0 if it is always 0.
int64_t KnownDivisor(const Expr& node, absl::Span<const int64_t> args) {
  switch (node.op()) {
    case ExprOp::kConstant:
      return Apply(ExprOp::kMul, *node.constant(), *node.constant() < 0 ? -1 : 1).value_or(1);
    case ExprOp::kAlign:
      return args[1];
    case ExprOp::kMul:
      return Apply(ExprOp::kMul, args[0], args[1]).value_or(args[0]);
    case ExprOp::kAdd:
    case ExprOp::kSub:
    case ExprOp::kMin:
    case ExprOp::kMax:
      return std::gcd(args[0], args[1]);
    default:
      return 1;
  }
}

class Simplifier {
 public:
  explicit Simplifier(Symbols symbols) : symbols_(symbols) {}

  int64_t work() const { return static_cast<int64_t>(work_); }

  // Nothing once the work has passed its cap.
  std::optional<Expr> Simplify(const Expr& expr) {
    const Polynomial result = walk_(expr, [this](const Expr& node, auto args) {
      for (const Polynomial& arg : args) work_ += WeightOf(arg);
      return work_ > kMaxSimplifyWork ? Polynomial() : Reduce(node, args);
    });
    work_ += WeightOf(result);
    return work_ > kMaxSimplifyWork ? std::nullopt : std::optional(AsExpr(result));
  }

 private:
  using Operands = std::vector<Polynomial>;

  // Equal atoms are one node, which makes comparing them quick.
  Polynomial Atom(const Expr& expr) {
    return AsPolynomial(expr.constant() ? expr : *atoms_.insert(expr).first);
  }

  Polynomial Reduce(const Expr& node, absl::Span<const Polynomial> args) {
    if (args.empty()) return Atom(node);
    if (node.op() == ExprOp::kNamed) return args[0];
    if (node.op() == ExprOp::kSelect) {
      if (const auto condition = ConstantOf(args[0])) return args[*condition != 0 ? 1 : 2];
      if (args[1] == args[2]) return args[1];
      return Atom(Select(AsExpr(args[0]), AsExpr(args[1]), AsExpr(args[2])));
    }
    if (auto result = Rewrite(node.op(), args[0], args[1])) return *std::move(result);
    return Atom(Expr::Binary(node.op(), AsExpr(args[0]), AsExpr(args[1])));
  }

  std::optional<Polynomial> Rewrite(ExprOp op, const Polynomial& left, const Polynomial& right) {
    const auto known = [](bool is_known, int64_t value) {
      return is_known ? std::optional(AsPolynomial(value)) : std::nullopt;
    };
    switch (op) {
      case ExprOp::kAdd:
        if (auto whole = JoinHalves(left, right)) return whole;
        if (auto whole = JoinHalves(right, left)) return whole;
        return AddScaled(left, right, 1);
      case ExprOp::kSub:
        return AddScaled(left, right, -1);
      case ExprOp::kMul:
        return Multiply(left, right);
      case ExprOp::kMin:
        return Extreme(op, left, right);
      case ExprOp::kMax:
        if (const auto floor = ConstantOf(left)) return RaiseTo(right, *floor);
        if (const auto floor = ConstantOf(right)) return RaiseTo(left, *floor);
        return Extreme(op, left, right);
      case ExprOp::kLessEqual:
        return known(AtLeast(right, left), 1);
      case ExprOp::kLess:
        return known(AtLeast(left, right), 0);
      case ExprOp::kEqual:
        return known(left == right, 1);
      case ExprOp::kDiv:
      case ExprOp::kMod:
      case ExprOp::kCeilDiv:
      case ExprOp::kAlign:
        return DivideExactly(op, left, ConstantOf(right).value_or(0));
      default:
        return std::nullopt;
    }
  }

  std::optional<Polynomial> DivideExactly(ExprOp op, Polynomial dividend, int64_t divisor) {
    if (divisor <= 0) return std::nullopt;
    if (op == ExprOp::kMod || op == ExprOp::kAlign) {
      if (divisors_(AsExpr(dividend), KnownDivisor) % divisor != 0) return std::nullopt;
      return op == ExprOp::kMod ? Polynomial{} : dividend;
    }
    for (Monomial& term : dividend) {
      if (term.coefficient % divisor != 0) return std::nullopt;
      term.coefficient /= divisor;
    }
    return dividend;
  }

  // Those of the min or max that `term` is a multiple of.
  const Operands* OperandsIn(const Monomial& term) const {
    if (term.atoms.size() != 1) return nullptr;
    const auto found = operands_.find(term.atoms[0].identity());
    return found == operands_.end() ? nullptr : &found->second;
  }

  // What `value` is the min or max of: for max(a, b) + 1, they are a + 1 and b + 1.
  Operands OperandsOf(ExprOp op, const Polynomial& value) const {
    if (value.empty() || value[0].coefficient != 1) return {value};
    const Operands* inner = OperandsIn(value[0]);
    const Polynomial rest(value.begin() + 1, value.end());
    if (inner == nullptr || value[0].atoms[0].op() != op || !ConstantOf(rest)) return {value};
    Operands shifted;
    for (const Polynomial& operand : *inner) {
      auto sum = AddScaled(operand, rest, 1);
      if (!sum) return {value};
      shifted.push_back(*std::move(sum));
    }
    return shifted;
  }

  // min(a, b) + max(a + c, b + c) is a + b + c, as when an axis is cut in two and joined again.
  std::optional<Polynomial> JoinHalves(const Polynomial& least, const Polynomial& most) const {
    const Operands lows = OperandsOf(ExprOp::kMin, least);
    if (lows.size() != 2) return std::nullopt;
    const Operands highs = OperandsOf(ExprOp::kMax, most);
    for (size_t first = 0; highs.size() == 2 && first < 2; ++first) {
      auto sum = AddScaled(lows[0], highs[first], 1);
      if (sum && sum == AddScaled(lows[1], highs[1 - first], 1)) return sum;
    }
    return std::nullopt;
  }

  // The min or max, without the operands that can never decide it.
  std::optional<Polynomial> Extreme(ExprOp op, const Polynomial& left, const Polynomial& right) {
    const auto decides = [&](const Polynomial& winner, const Polynomial& loser) {
      return op == ExprOp::kMax ? AtLeast(winner, loser) : AtLeast(loser, winner);
    };
    if (decides(left, right)) return left;
    if (decides(right, left)) return right;
    Operands kept = OperandsOf(op, left);
    const Operands more = OperandsOf(op, right);
    if (kept.size() + more.size() > kMaxMergedOperands) return std::nullopt;
    for (const Polynomial& operand : more) {
      if (std::ranges::any_of(kept, [&](const auto& old) { return decides(old, operand); }))
        continue;
      std::erase_if(kept, [&](const Polynomial& old) { return decides(operand, old); });
      kept.push_back(operand);
    }
    if (kept.size() == 1) return kept[0];
    std::ranges::sort(kept, PolynomialBefore);
    Expr call = AsExpr(kept[0]);
    for (size_t i = 1; i < kept.size(); ++i) call = Expr::Binary(op, call, AsExpr(kept[i]));
    Polynomial result = Atom(call);
    if (!call.constant() && call.op() == op) {
      operands_.try_emplace(result[0].atoms[0].identity(), std::move(kept));
    }
    return result;
  }

  // max(value, floor). A clamp has one form, min(max(x, floor), ceiling), so that clamps of clamps
  // merge.
  std::optional<Polynomial> RaiseTo(const Polynomial& value, int64_t floor) {
    Polynomial low = AsPolynomial(floor);
    const Operands capped = OperandsOf(ExprOp::kMin, value);
    if (capped.size() != 2 || !ConstantOf(capped[1])) return Extreme(ExprOp::kMax, value, low);
    if (ConstantOf(capped[1]) <= floor) return low;
    const auto raised = Extreme(ExprOp::kMax, capped[0], low);
    return raised ? Extreme(ExprOp::kMin, *raised, capped[1]) : std::nullopt;
  }

  // Whether `large` is provably no less than `small`.
  bool AtLeast(const Polynomial& large, const Polynomial& small) {
    const auto difference = AddScaled(large, small, -1);
    int cases = kMaxCases;
    return difference && NeverNegative(*difference, cases);
  }

  bool NeverNegative(const Polynomial& value, int& cases) {
    work_ += WeightOf(value);
    const auto is_non_negative = [this](const Expr& atom) {
      return symbols_ == Symbols::kNonNegative && signs_(atom, NodeIsNonNegative);
    };
    const auto counts_up = [&](const Monomial& term) {
      return term.coefficient > 0 && std::ranges::all_of(term.atoms, is_non_negative);
    };
    if (std::ranges::all_of(value, counts_up)) return true;

    // A min that is added, or a max that is subtracted, needs a proof for every operand; the other
    // two need only one. The first kind is split first, since the proof may differ by case.
    for (const bool needs_all : {true, false}) {
      const auto split = std::ranges::find_if(value, [&](const Monomial& term) {
        return OperandsIn(term) != nullptr &&
               needs_all == ((term.atoms[0].op() == ExprOp::kMin) == (term.coefficient > 0));
      });
      if (split == value.end()) continue;
      Polynomial rest = value;
      rest.erase(rest.begin() + (split - value.begin()));
      const auto holds = [&](const Polynomial& operand) {
        if (--cases < 0) return false;
        const auto sum = AddScaled(rest, operand, split->coefficient);
        return sum && NeverNegative(*sum, cases);
      };
      return needs_all ? std::ranges::all_of(*OperandsIn(*split), holds)
                       : std::ranges::any_of(*OperandsIn(*split), holds);
    }
    return false;
  }

  Symbols symbols_;
  size_t work_ = 0;
  BottomUp<Polynomial> walk_;
  BottomUp<bool> signs_;
  BottomUp<int64_t> divisors_;
  absl::flat_hash_set<Expr> atoms_;
  absl::node_hash_map<const void*, Operands> operands_;  // Of the atoms that are a min or a max.
};

}  // namespace

Expr Simplify(const Expr& expr, Symbols symbols) {
  if (expr.op() <= ExprOp::kSymbol) return expr;
  return SimplifyAll(absl::MakeConstSpan(&expr, 1), symbols).front();
}

std::vector<Expr> SimplifyAll(absl::Span<const Expr> exprs, Symbols symbols) {
  Simplifier simplifier(symbols);
  std::vector<Expr> results;
  results.reserve(exprs.size());
  for (const Expr& expr : exprs) {
    auto result = simplifier.Simplify(expr);
    if (!result) break;
    results.push_back(*std::move(result));
  }
  CountWork(simplifier.work());
  return results.size() == exprs.size() ? results : Substitute(exprs, {});
}

bool IsNonNegative(const Expr& expr) { return BottomUp<bool>()(expr, NodeIsNonNegative); }

}  // namespace tilesmith
