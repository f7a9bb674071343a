#pragma once

#include "absl/status/status.h"
#include "core/expr/expr.h"

namespace tilesmith {

// Something that must hold of the dims. A fault in it counts as not holding.
struct DimCheck {
  Expr holds;
  absl::Status error;
};

}  // namespace tilesmith
