#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tilesmith {

// Failures name the file and the system's reason.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);
absl::Status WriteFile(const std::filesystem::path& path, absl::string_view bytes);

// All of standard input.
absl::StatusOr<std::string> ReadInput();

}  // namespace tilesmith
