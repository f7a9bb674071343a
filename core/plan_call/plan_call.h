#pragma once

#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

// The scratch and Ascend C text for one op on tiles. Reductions and Expand follow the rules of CANN
// AutoFuse's kernels, and every other op is a call to the device library.
absl::StatusOr<v1::PlanCallResponse> PlanCall(const v1::PlanCallRequest& request, const Chip& chip);

}  // namespace tilesmith
