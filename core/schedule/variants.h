#pragma once

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/platform/chip.h"
#include "core/search/compiled_kernel.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith {

// Schedules a caller's graph in every way that could be best for some dims.
absl::StatusOr<LoweredKernel> LowerGraph(const v1::Graph& message, const Chip& chip,
                                         WorkBudget& budget);

}  // namespace tilesmith
