#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "core/range/range.h"

namespace tilesmith {

// The text of `name`_tiling.h, which is valid C99 and C++. `name` must be an identifier.
std::string TilingHeader(const RangePlan& plan, absl::string_view name);

}  // namespace tilesmith
