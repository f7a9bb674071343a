// The ops whose results depend on the order along an axis.
#pragma once

#include "absl/status/statusor.h"
#include "core/graph/node_context.h"

namespace tilesmith {

absl::StatusOr<ValueId> ReadCumSum(NodeContext& node);

// The values, with the indices as the second result.
absl::StatusOr<Operand> ReadTopK(NodeContext& node);

}  // namespace tilesmith
