#pragma once

#include "absl/status/statusor.h"
#include "core/graph/node_context.h"

namespace tilesmith {

// Reads an op that only moves elements, once its operands have their dtypes.
absl::StatusOr<ValueId> ReadMove(Op op, const NodeContext& node);

}  // namespace tilesmith
