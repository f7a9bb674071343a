#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::replay {

struct Report {
  // The data was too large to run, so only bounds and coverage were checked.
  bool by_ranges = false;
  // One line on what was checked.
  std::string summary;
};

// Replays `plan`, the answer to `request`, from nothing but the described `variant` and the plan's
// bytes. A wrong plan is DATA_LOSS, with the check that failed.
absl::StatusOr<Report> Verify(const v1::TileRequest& request, const Chip& chip,
                              const v1::Variant& variant, const v1::Plan& plan);

}  // namespace tilesmith::replay
