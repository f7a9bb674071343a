#pragma once

#include "absl/status/statusor.h"
#include "core/graph/graph.h"
#include "core/platform/chip.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

// The live part of `graph`, read from `message`, in ops and dtypes that `chip` has. Every node
// keeps its exact meaning, or is refused as UNIMPLEMENTED. The only reductions left are ReduceSum,
// ReduceProd, ReduceMax, ReduceMin and ArgMax, each over some axis that is not a static 1.
absl::StatusOr<Graph> Legalize(const Graph& graph, const v1::Graph& message, const Chip& chip);

// Whether one Cast call converts between the two.
bool HasDirectCast(DType from, DType to, const Chip& chip);

v1::ListOpsResponse ListOps(const Chip& chip);

}  // namespace tilesmith
