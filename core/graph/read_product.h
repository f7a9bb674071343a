// The ops that run on the cube.
#pragma once

#include "absl/status/statusor.h"
#include "core/graph/node_context.h"

namespace tilesmith {

absl::StatusOr<ValueId> ReadMatMul(NodeContext& node);
absl::StatusOr<ValueId> ReadGroupedMatMul(NodeContext& node);
absl::StatusOr<ValueId> ReadAttention(NodeContext& node);

}  // namespace tilesmith
