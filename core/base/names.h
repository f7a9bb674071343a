#pragma once

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace tilesmith {

// `text`, cut to about `max_bytes` between two UTF-8 characters and marked with "...".
std::string Shorten(absl::string_view text, size_t max_bytes);

// A caller's text for a message: in quotes, on one line, with control characters escaped.
std::string Quote(absl::string_view text);

// Refuses a free-text name that is too long.
absl::Status CheckName(absl::string_view name, absl::string_view field);

// Refuses a name that generated C++ could not declare.
absl::Status CheckIdentifier(absl::string_view name, absl::string_view field);

// How exprs and a graph's struct spell an identifier. One that would hide a function of the
// expression language gains an underscore, as in `min_`. No two names share a spelling.
std::string CppName(absl::string_view name);

// Refuses `count` things, such as "nodes", if that is more than `limit`.
absl::Status CheckLimit(size_t count, size_t limit, absl::string_view things,
                        absl::string_view field);

}  // namespace tilesmith
