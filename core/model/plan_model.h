#pragma once

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/model/pricer.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::model {

// TilingService's PlanModel, once the platform and the options are checked. `budget` is spent in
// step with the memory that it holds. The same request gets the same response.
absl::StatusOr<v1::PlanModelResponse> PlanModel(const v1::PlanModelRequest& request,
                                                const Tiler& tiler, WorkBudget& budget);

}  // namespace tilesmith::model
