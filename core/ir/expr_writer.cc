#include "core/ir/expr_writer.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/expr/text.h"

namespace tilesmith::ir {

ExprWriter::ExprWriter(const Program& program, Spelling spell)
    : names_(program.names), spell_(std::move(spell)) {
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

ExprWriter::Rewritten ExprWriter::Rewrite(const Expr& expr) {
  if (expr.constant()) return {expr};
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  Rewritten result;
  if (expr.op() == ExprOp::kSymbol) {
    result.expr = Expr::Symbol(spell_(expr.name()));
  } else if (expr.op() == ExprOp::kNamed) {
    result.expr = Define(expr.name(), RewriteOperator(expr.args()[0]).expr);
  } else {
    constexpr int64_t kMaxInlineSize = 24;
    result = RewriteOperator(expr);
    if (!result.is_local && result.expr.size() > kMaxInlineSize)
      result.expr = Define(names_.Name(absl::StrCat("term_", absl::Hex(expr.hash()))), result.expr);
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
                                       : Expr::Binary(expr.op(), args[0], args[1]),
          is_local};
}

Expr ExprWriter::Define(const std::string& name, const Expr& value) {
  definitions_.push_back({name, ToString(value)});
  return Expr::Symbol(name);
}

}  // namespace tilesmith::ir
