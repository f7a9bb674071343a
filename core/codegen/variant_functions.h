// The part of a tiling function's header that its variants' formulas become.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "core/range/range.h"

namespace tilesmith {

struct VariantFunctions {
  // They call the helpers by their short names. If the table searches, they include
  // `name`_tiling_search, which runs the search on each variant.
  std::string definitions;
  // An expression of `dims`, `plan` and `launch` that calls the function of the plan's variant.
  std::string call;
};

VariantFunctions WriteVariantFunctions(const RangePlan& plan, absl::string_view name);

}  // namespace tilesmith
