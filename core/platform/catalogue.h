#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "tilesmith/v1/platform.pb.h"

namespace tilesmith {

struct ChipSpec;

// The chips that a request can name. Its const methods are thread-safe.
class Catalogue {
 public:
  // Holds the built-in chips.
  Catalogue();

  // Adds the CANN `.ini` files in `directory`, replacing chips of the same name. On failure it
  // names the file and changes nothing.
  absl::Status AddDirectory(const std::filesystem::path& directory);

  // The named chip with the overrides applied. NOT_FOUND with the nearest names, or
  // INVALID_ARGUMENT for an ambiguous name or a bad override.
  absl::StatusOr<Chip> Resolve(const v1::Platform& platform) const;

  const std::vector<Chip>& chips() const { return chips_; }

 private:
  void Add(const ChipSpec& spec);
  absl::Status RefuseName(absl::string_view soc) const;

  std::vector<Chip> chips_;
  std::vector<std::string> families_;  // One for each chip.
  absl::flat_hash_map<std::string, size_t> index_of_key_;
};

}  // namespace tilesmith
