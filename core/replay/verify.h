#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "core/replay/library.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::replay {

struct Report {
  // The data was too large to run, so only bounds and coverage were checked.
  bool by_ranges = false;
  // One line on what was checked.
  std::string summary;
};

// Counts of work, not time, so that a verdict never depends on the machine.
struct Effort {
  // The most elements to handle in a run with data and its reference. 0 checks by ranges only.
  int64_t elements = 100'000'000;
  // The most arithmetic to spend on following loops, before they are only sampled.
  int64_t operations = 1'000'000'000;
};

// Replays `plan`, the answer to `request`, from nothing but the described `variant` and the plan's
// bytes. A wrong plan is DATA_LOSS, with the check that failed. With a `library`, a graph's calls
// must also have what it needs for them.
absl::StatusOr<Report> Verify(const v1::TileRequest& request, const Chip& chip,
                              const v1::Variant& variant, const v1::Plan& plan,
                              const Effort& effort = {}, const DeviceLibrary& library = {});

}  // namespace tilesmith::replay
