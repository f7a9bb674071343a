#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace tilesmith {

// Breaks the lines of generated C++ that pass 100 columns, and leaves the preprocessor's alone. A
// `//` comment must have its line to itself, and no string literal may hold a space.
std::string WrapLines(absl::string_view code);

}  // namespace tilesmith
