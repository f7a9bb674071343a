#include "core/space/fault.h"

#include "absl/container/flat_hash_set.h"
#include "core/base/error.h"
#include "core/expr/text.h"

namespace tilesmith {
namespace {

absl::Status FindFault(const Expr& expr, absl::string_view field,
                       absl::flat_hash_set<const void*>& visited) {
  if (expr.op() <= ExprOp::kSymbol || !visited.insert(expr.identity()).second) {
    return absl::OkStatus();
  }
  const auto args = expr.args();
  const bool may_skip = expr.op() == ExprOp::kNamed || expr.op() >= ExprOp::kAnd;
  for (const Expr& arg : may_skip ? args.first(1) : args) {
    TS_RETURN_IF_ERROR(FindFault(arg, field, visited));
  }
  if (may_skip) return absl::OkStatus();
  if (expr.op() >= ExprOp::kDiv && expr.op() <= ExprOp::kAlign && args[1].Is(0)) {
    return Refuse(v1::REASON_DIVISION_BY_ZERO, field, ToString(expr),
                  " divides by zero; guard it with ?: or change the sizes");
  }
  if (args[0].constant() && args[1].constant()) {
    return Refuse(v1::REASON_OVERFLOW, field, ToString(expr),
                  " overflows 64 bits; use smaller sizes");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckNoFault(const Expr& expr, absl::string_view field) {
  absl::flat_hash_set<const void*> visited;
  return FindFault(expr, field, visited);
}

}  // namespace tilesmith
