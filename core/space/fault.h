#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/expr/expr.h"

namespace tilesmith {

// The error for an operation on constants inside `expr` that divides by zero or overflows, or OK.
// Such an operation is what Substitute leaves behind where it cannot fold.
absl::Status CheckNoFault(const Expr& expr, absl::string_view field);

}  // namespace tilesmith
