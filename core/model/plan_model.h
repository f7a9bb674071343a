#pragma once

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/model/pricer.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::model {

// A model's options, for one of its kernels. The cube's tiles are whole fractals, so they cannot be
// made as small as a vector kernel's.
v1::Options OptionsFor(const v1::Graph& kernel, v1::Options options);

// TilingService's PlanModel, once the platform and the options are checked. `budget` is spent in
// step with the memory that it holds. The same request gets the same response.
absl::StatusOr<v1::PlanModelResponse> PlanModel(const v1::PlanModelRequest& request,
                                                const Tiler& tiler, WorkBudget& budget);

}  // namespace tilesmith::model
