#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "core/base/dtype.h"
#include "core/base/work.h"
#include "core/graph/graph.h"
#include "core/platform/chip.h"
#include "core/target/call.h"
#include "core/target/target.h"
#include "tilesmith/v1/kernel.pb.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

// The live part of `graph`, read from `message`, in ops and dtypes that `chip` implements on dense
// tiles. Every node keeps its exact meaning, or is refused as UNIMPLEMENTED. The only reductions
// left are ReduceSum, ReduceProd, ReduceMax, ReduceMin and ArgMax, each over some axis that is not
// a static 1. The result may hold constants that nothing uses.
absl::StatusOr<Graph> Legalize(const Graph& graph, const v1::Graph& message, const Chip& chip,
                               WorkBudget& budget);

// How the target does `value`'s op, with its attributes, on dense tiles of these dtypes. The op is
// elementwise or a reduction; a reduction must work along both rows and columns.
std::optional<Implementation> ImplementDense(const Target& target, const Value& value,
                                             DType operands, DType result);

v1::ListOpsResponse ListOps(const Chip& chip);

}  // namespace tilesmith
