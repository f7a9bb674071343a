#include "core/space/fault.h"

#include <string>

#include "core/base/error.h"
#include "core/base/names.h"
#include "core/expr/text.h"
#include "core/expr/walk.h"

namespace tilesmith {
namespace {

bool DividesByZero(const Expr& expr) {
  return expr.op() >= ExprOp::kDiv && expr.op() <= ExprOp::kAlign && expr.args()[1].Is(0);
}

// The first operation at or under `node` that surely runs and faults, given those of its arguments.
const Expr* FirstFault(const Expr& node, absl::Span<const Expr* const> inner) {
  if (inner.empty()) return nullptr;
  const bool may_skip = node.op() == ExprOp::kNamed || node.op() >= ExprOp::kAnd;
  if (may_skip || inner[0] != nullptr) return inner[0];
  if (inner[1] != nullptr) return inner[1];
  const bool overflows = node.args()[0].constant() && node.args()[1].constant();
  return DividesByZero(node) || overflows ? &node : nullptr;
}

}  // namespace

absl::Status CheckNoFault(const Expr& expr, absl::string_view field) {
  const Expr* fault = BottomUp<const Expr*>()(expr, FirstFault);
  if (fault == nullptr) return absl::OkStatus();
  constexpr size_t kMaxShownBytes = 400;
  const std::string text = Shorten(ToString(*fault), kMaxShownBytes);
  if (DividesByZero(*fault)) {
    return Refuse(v1::REASON_DIVISION_BY_ZERO, field, text,
                  " divides by zero; guard it with ?: or change the sizes");
  }
  return Refuse(v1::REASON_OVERFLOW, field, text, " overflows 64 bits; use smaller sizes");
}

}  // namespace tilesmith
