#include "core/ir/expr_writer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/expr/text.h"

namespace tilesmith::ir {
namespace {

// How many times 2 divides `expr` at least, given that of its arguments.
int TwosIn(const Expr& expr, absl::Span<const int> args) {
  constexpr int kMost = 62;
  const ExprOp op = expr.op();
  if (const auto value = expr.constant())
    return std::min(std::countr_zero(static_cast<uint64_t>(*value)), kMost);
  if (op == ExprOp::kNamed) return args[0];
  if (op == ExprOp::kMul) return std::min(args[0] + args[1], kMost);
  if (op == ExprOp::kAlign) return args[1];
  if (op == ExprOp::kSelect) return std::min(args[1], args[2]);
  const bool keeps_factors =
      op == ExprOp::kAdd || op == ExprOp::kSub || op == ExprOp::kMin || op == ExprOp::kMax;
  return keeps_factors ? std::min(args[0], args[1]) : 0;
}

void AppendOperands(ExprOp op, const Expr& expr, std::vector<Expr>& operands) {
  if (expr.op() == op) {
    for (const Expr& arg : expr.args()) AppendOperands(op, arg, operands);
  } else if (std::ranges::count(operands, expr) == 0) {
    operands.push_back(expr);
  }
}

// Nested minima or maxima as one list, without repeats and with one constant, which comes last.
Expr Flattened(const Expr& expr) {
  // A longer list must stay a tree, to keep within the limit on depth.
  constexpr int64_t kMaxSize = 64;
  const ExprOp op = expr.op();
  if ((op != ExprOp::kMin && op != ExprOp::kMax) || expr.size() > kMaxSize) return expr;
  std::vector<Expr> operands;
  AppendOperands(op, expr, operands);
  const auto constants =
      std::ranges::stable_partition(operands, [](const Expr& each) { return !each.constant(); });
  if (constants.size() > 1) {
    constants[0] = Fold(op, {constants.data(), constants.size()}, 0);
    operands.erase(constants.begin() + 1, operands.end());
  }
  Expr list = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) list = Expr::Binary(op, list, operands[i]);
  return list;
}

}  // namespace

ExprWriter::ExprWriter(const Program& program, Spelling spell, Terms terms)
    : names_(program.names), spell_(std::move(spell)), terms_(terms) {
  const auto add_local = [&](const Expr& symbol) { known_[symbol] = {symbol, true}; };
  add_local(program.core);
  ForEachStatement(program, [&](const Statement& statement) {
    if (const auto* let = statement.As<Let>()) add_local(let->symbol);
    if (const auto* read = statement.As<IndexRead>()) add_local(read->symbol);
    if (const auto* loop = statement.As<Loop>()) {
      add_local(loop->index);
      for (const Carried& carried : loop->carried) add_local(carried.symbol);
    }
  });
}

std::string ExprWriter::Text(const Expr& expr) { return ToString(Shorten(expr)); }

// Drops an alignment of what is aligned already.
const Expr& ExprWriter::WithoutIdleAlign(const Expr& expr) {
  const Expr* inner = &expr;
  for (; inner->op() == ExprOp::kAlign; inner = inner->args().data()) {
    const int64_t unit = inner->args()[1].constant().value_or(0);
    if (unit <= 0 || (int64_t{1} << twos_(inner->args()[0], TwosIn)) % unit != 0) break;
  }
  return *inner;
}

ExprWriter::Rewritten ExprWriter::Rewrite(const Expr& given) {
  const Expr& expr = WithoutIdleAlign(given);
  if (expr.constant()) return {expr};
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  Rewritten result;
  if (expr.op() == ExprOp::kSymbol) {
    result.expr = Expr::Symbol(spell_(expr.name()));
  } else if (expr.op() == ExprOp::kNamed) {
    const Expr& body = WithoutIdleAlign(expr.args()[0]);
    const bool is_operator = body.op() > ExprOp::kNamed;
    result.expr = Define(expr.name(), (is_operator ? RewriteOperator(body) : Rewrite(body)).expr);
  } else {
    constexpr int64_t kMaxInlineSize = 24;
    result = RewriteOperator(expr);
    if (!result.is_local && result.expr.size() > kMaxInlineSize) {
      const std::string name = terms_ == Terms::kHashed
                                   ? absl::StrCat("term_", absl::Hex(expr.hash()))
                                   : absl::StrCat("term", term_count_++);
      result.expr = Define(names_.Name(name), result.expr);
    }
  }
  return known_[expr] = std::move(result);
}

ExprWriter::Rewritten ExprWriter::RewriteOperator(const Expr& expr) {
  std::array<Expr, 3> args;
  bool is_local = false;
  for (size_t i = 0; i < expr.args().size(); ++i) {
    Rewritten arg = Rewrite(expr.args()[i]);
    args[i] = std::move(arg.expr);
    is_local = is_local || arg.is_local;
  }
  return {expr.op() == ExprOp::kSelect ? Select(args[0], args[1], args[2])
                                       : Flattened(Expr::Binary(expr.op(), args[0], args[1])),
          is_local};
}

Expr ExprWriter::Define(const std::string& name, const Expr& value) {
  definitions_.push_back({name, ToString(value)});
  return Expr::Symbol(name);
}

}  // namespace tilesmith::ir
