#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "core/platform/spec.h"

namespace tilesmith {

struct PlatformFile {
  ChipSpec spec;
  // Why the chip cannot be tiled for, if it cannot. `spec` then has only its two names.
  std::string unsupported;
};

// Reads a CANN platform `.ini` file. A failure names the file, and the line or key at fault.
absl::StatusOr<PlatformFile> ReadPlatformFile(const std::filesystem::path& path);

}  // namespace tilesmith
