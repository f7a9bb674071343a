#include "core/replay/formula.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <utility>

#include "core/expr/text.h"
#include "core/replay/fault.h"

namespace tilesmith::replay {

Formulas::Id Formulas::Append(const Term& term) {
  terms_.push_back(term);
  return static_cast<Id>(terms_.size() - 1);
}

Formulas::Id Formulas::Constant(int64_t value) { return Append({.value = value}); }

Formulas::Id Formulas::Variable() { return Append({.op = ExprOp::kSymbol}); }

absl::StatusOr<Formulas::Id> Formulas::Compile(const std::string& text, const Names& names) {
  const absl::StatusOr<Expr> expr = ParseExpr(text, "expression");
  if (!expr.ok()) return Fault(expr.status().message());
  absl::StatusOr<Id> id = Lower(*expr, names);
  if (!id.ok()) return Fault("\"", text, "\" ", id.status().message());
  return id;
}

absl::StatusOr<int64_t> Formulas::ValueOf(const std::string& text, const Names& names) {
  TS_ASSIGN_OR_RETURN(const Id id, Compile(text, names));
  const int64_t value = Evaluate(id);
  if (std::exchange(faulted_, false)) return Fault("\"", text, "\" overflows or divides by zero");
  return value;
}

absl::StatusOr<Formulas::Id> Formulas::Lower(const Expr& expr, const Names& names) {
  if (const std::optional<int64_t> value = expr.constant()) return Constant(*value);
  if (expr.op() == ExprOp::kSymbol || expr.op() == ExprOp::kNamed) {
    if (const auto found = names.find(expr.name()); found != names.end()) return found->second;
    if (expr.op() == ExprOp::kNamed) return Lower(expr.args()[0], names);
    return Fault("uses ", expr.name(), ", which is not in scope");
  }
  std::array<Id, 3> args = {};
  bool constant = true;
  for (size_t i = 0; i < expr.args().size(); ++i) {
    TS_ASSIGN_OR_RETURN(args[i], Lower(expr.args()[i], names));
    constant = constant && IsConstant(args[i]);
  }
  if (expr.op() == ExprOp::kSelect && IsConstant(args[0])) {
    return Evaluate(args[0]) != 0 ? args[1] : args[2];
  }
  const Term term = {.op = expr.op(), .first = args[0], .second = args[1], .third = args[2]};
  if (constant) {
    // A fault is kept for run time, since a branch may skip it.
    const int64_t value = EvaluateOperator(term);
    if (!std::exchange(faulted_, false)) return Constant(value);
  }
  return Append(term);
}

void Formulas::CollectVariables(Id id, std::vector<Id>& variables) const {
  const Term& term = terms_[id];
  if (term.op == ExprOp::kConstant) return;
  if (term.op == ExprOp::kSymbol) {
    if (std::ranges::find(variables, id) == variables.end()) variables.push_back(id);
    return;
  }
  CollectVariables(term.first, variables);
  CollectVariables(term.second, variables);
  if (term.op == ExprOp::kSelect) CollectVariables(term.third, variables);
}

int64_t Formulas::Divide(ExprOp op, int64_t left, int64_t right) {
  if (right == -1 && op == ExprOp::kMod) return 0;
  if (right == 0 || (right == -1 && left == std::numeric_limits<int64_t>::min())) {
    faulted_ = true;
    return 0;
  }
  int64_t quotient = left / right;
  int64_t rest = left % right;
  if (rest != 0 && (rest < 0) != (right < 0)) {
    --quotient;
    rest += right;
  }
  if (op == ExprOp::kDiv) return quotient;
  if (op == ExprOp::kMod) return rest;
  if (rest != 0) ++quotient;
  if (op == ExprOp::kAlign) faulted_ |= __builtin_mul_overflow(quotient, right, &quotient);
  return quotient;
}

int64_t Formulas::EvaluateOperator(const Term& term) {
  ++operators_evaluated_;
  const int64_t left = Evaluate(term.first);
  if (term.op == ExprOp::kSelect) return Evaluate(left != 0 ? term.second : term.third);
  if (term.op == ExprOp::kAnd && left == 0) return 0;
  if (term.op == ExprOp::kOr && left != 0) return 1;
  const int64_t right = Evaluate(term.second);
  int64_t result = 0;
  switch (term.op) {
    case ExprOp::kAdd:
      faulted_ |= __builtin_add_overflow(left, right, &result);
      return result;
    case ExprOp::kSub:
      faulted_ |= __builtin_sub_overflow(left, right, &result);
      return result;
    case ExprOp::kMul:
      faulted_ |= __builtin_mul_overflow(left, right, &result);
      return result;
    case ExprOp::kMin:
      return std::min(left, right);
    case ExprOp::kMax:
      return std::max(left, right);
    case ExprOp::kLess:
      return left < right ? 1 : 0;
    case ExprOp::kLessEqual:
      return left <= right ? 1 : 0;
    case ExprOp::kEqual:
      return left == right ? 1 : 0;
    case ExprOp::kNotEqual:
      return left != right ? 1 : 0;
    case ExprOp::kAnd:
    case ExprOp::kOr:
      return right != 0 ? 1 : 0;
    case ExprOp::kDiv:
    case ExprOp::kMod:
    case ExprOp::kCeilDiv:
    case ExprOp::kAlign:
      return Divide(term.op, left, right);
    // These never get this far.
    case ExprOp::kConstant:
    case ExprOp::kSymbol:
    case ExprOp::kNamed:
    case ExprOp::kSelect:
      break;
  }
  std::abort();
}

}  // namespace tilesmith::replay
