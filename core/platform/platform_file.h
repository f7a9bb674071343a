#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "core/platform/spec.h"

namespace tilesmith {

// Reads a CANN platform `.ini` file. A failure names the file, and the line or key at fault.
absl::StatusOr<ChipSpec> ReadPlatformFile(const std::filesystem::path& path);

}  // namespace tilesmith
