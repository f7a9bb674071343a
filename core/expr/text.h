#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/limits.h"
#include "core/expr/expr.h"

namespace tilesmith {

// Reads the API's expression language, with C's precedence. The error names `field` and the column.
absl::StatusOr<Expr> ParseExpr(absl::string_view text, absl::string_view field);

// Text that parses back to the same value, given the definitions of any named expressions.
// It is for messages and tests: past kMaxFormulaBytes it ends in "...".
std::string ToString(const Expr& expr);

// Writes exprs for a reply: whole, with each name as CppName spells it, and within kMaxFormulaBytes
// all told.
class FormulaWriter {
 public:
  // `field` is what to blame when the limit is passed.
  explicit FormulaWriter(absl::string_view field) : field_(field) {}

  absl::StatusOr<std::string> Write(const Expr& expr);

 private:
  std::string field_;
  size_t room_bytes_ = kMaxFormulaBytes;
};

}  // namespace tilesmith
