#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/expr/expr.h"

namespace tilesmith {

// Reads the API's expression language, with C's precedence. The error names `field` and the column.
absl::StatusOr<Expr> ParseExpr(absl::string_view text, absl::string_view field);

// Text that parses back to the same value, given the definitions of any named expressions.
std::string ToString(const Expr& expr);

}  // namespace tilesmith
