#pragma once

#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "core/space/tuning_space.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

// Each scope's use, where `bindings` decides it. Fails if a bound size is negative, divides by zero
// or overflows.
absl::StatusOr<v1::ComputeOccupancyResponse> OccupancyNumbers(const TuningSpace& space,
                                                              const Chip& chip,
                                                              const Bindings& bindings);

// The same with a formula beside each size. It also fails if they pass kMaxFormulaBytes.
absl::StatusOr<v1::ComputeOccupancyResponse> OccupancyFormulas(const TuningSpace& space,
                                                               const Chip& chip,
                                                               const Bindings& bindings);

}  // namespace tilesmith
