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

// A sound platform file for a chip that cannot be tiled for.
struct SkippedFile {
  std::string name;  // Without its directory.
  std::string soc;
  std::string family;
  std::string reason;
};

// The chips that a request can name. Its const methods are thread-safe.
class Catalogue {
 public:
  // Holds the built-in chips.
  Catalogue();

  // Adds the CANN `.ini` files in `directory`, replacing chips of the same name. Those of unknown
  // families go to skipped(). A damaged file is a failure, which names it and changes nothing.
  absl::Status AddDirectory(const std::filesystem::path& directory);

  // The named chip with the overrides applied. NOT_FOUND with the nearest names, or
  // INVALID_ARGUMENT for an ambiguous name or a bad override.
  absl::StatusOr<Chip> Resolve(const v1::Platform& platform) const;

  const std::vector<Chip>& chips() const { return chips_; }
  const std::vector<SkippedFile>& skipped() const { return skipped_; }

 private:
  void Add(const ChipSpec& spec);
  std::string CurrentKey(const std::string& key) const;
  absl::Status RefuseName(absl::string_view soc) const;

  std::vector<Chip> chips_;
  std::vector<std::string> families_;  // One for each chip.
  absl::flat_hash_map<std::string, size_t> index_of_key_;
  std::vector<SkippedFile> skipped_;
};

}  // namespace tilesmith
