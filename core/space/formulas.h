#pragma once

#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "core/space/tuning_space.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

// Each scope's use as a formula and, where `bindings` decides it, as a number. Fails if a bound
// size divides by zero or overflows.
absl::StatusOr<v1::ComputeOccupancyResponse> OccupancyFormulas(const TuningSpace& space,
                                                               const Chip& chip,
                                                               const Bindings& bindings);

}  // namespace tilesmith
