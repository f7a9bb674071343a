#pragma once

#include <initializer_list>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"

namespace tilesmith::server {

enum class Level { kInfo, kWarning, kError };

// Writes one JSON object on one line of standard error. Keys are literals; values may be any text.
// Thread-safe.
void Log(Level level, absl::string_view event,
         std::initializer_list<std::pair<absl::string_view, absl::string_view>> fields = {});

}  // namespace tilesmith::server
