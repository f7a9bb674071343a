#pragma once

#include "absl/status/statusor.h"
#include "core/engine/call_context.h"
#include "core/engine/kernel_store.h"
#include "core/engine/solver.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

// PlanModel, for a request whose platform is known. Its kernels go through `kernels`, so a later
// Tile or GenerateKernel finds them compiled.
absl::StatusOr<v1::PlanModelResponse> SolveModel(const v1::PlanModelRequest& request,
                                                 KernelStore& kernels, Solver& solver,
                                                 MeteredWork& work, const CallContext& call);

}  // namespace tilesmith
