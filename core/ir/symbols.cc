#include "core/ir/symbols.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/expr/simplify.h"

namespace tilesmith::ir {

std::string Namer::Name(std::string wanted) const {
  while (dims_.contains(wanted)) wanted += "_v";
  return wanted;
}

Expr Namer::Symbol(std::string wanted) const { return Expr::Symbol(Name(std::move(wanted))); }

Expr Namer::Named(std::string wanted, const Expr& body) const {
  return Expr::Named(Name(std::move(wanted)), body);
}

Expr SymbolMap::operator()(const Expr& expr) {
  if (expr.constant() || expr.op() == ExprOp::kNamed) return expr;
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  std::array<Expr, 3> args;
  bool changed = false;
  for (size_t i = 0; i < expr.args().size(); ++i) {
    args[i] = (*this)(expr.args()[i]);
    changed = changed || args[i].hash() != expr.args()[i].hash() ||
              args[i].identity() != expr.args()[i].identity();
  }
  return known_[expr] = !changed                       ? expr
                        : expr.op() == ExprOp::kSelect ? Select(args[0], args[1], args[2])
                                                       : Expr::Binary(expr.op(), args[0], args[1]);
}

bool Mentions(const Expr& expr, const Expr& symbol) {
  // Walking a tree is quickest, but a large one may have far fewer distinct nodes than paths.
  constexpr int64_t kMaxWalkedSize = 64;
  if (expr.op() <= ExprOp::kNamed) return expr == symbol;
  if (expr.size() > kMaxWalkedSize) return std::ranges::count(SymbolsOf({expr}), symbol.name()) > 0;
  return std::ranges::any_of(expr.args(), [&](const Expr& arg) { return Mentions(arg, symbol); });
}

bool SameValue(const Expr& a, const Expr& b) {
  return a == b || (!(a.constant() && b.constant()) && Simplify(a) == Simplify(b));
}

double SizeEstimator::operator()(const Expr& size) {
  if (const auto value = size.constant()) return static_cast<double>(*value);
  if (const auto found = known_.find(size); found != known_.end()) return found->second;
  const double estimate = Estimate(size);
  return known_[size] = estimate;
}

double SizeEstimator::Estimate(const Expr& size) {
  constexpr double kUnknownSize = 1024;
  if (size.op() == ExprOp::kSymbol) return kUnknownSize;
  const auto arg = [&](size_t index) { return (*this)(size.args()[index]); };
  switch (size.op()) {
    case ExprOp::kAdd:
      return arg(0) + arg(1);
    case ExprOp::kMul:
      return arg(0) * arg(1);
    case ExprOp::kDiv:
    case ExprOp::kCeilDiv:
      return arg(0) / std::max(arg(1), 1.0);
    case ExprOp::kMin:
      return std::min(arg(0), arg(1));
    case ExprOp::kMax:
    case ExprOp::kAlign:
      return std::max(arg(0), arg(1));
    case ExprOp::kSelect:
      return std::max(arg(1), arg(2));
    default:
      return arg(0);
  }
}

}  // namespace tilesmith::ir
