#pragma once

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/schedule/fuse.h"
#include "core/schedule/nest.h"
#include "core/schedule/survey.h"

namespace tilesmith {

// Cuts a legalized graph into nests that meet through workspace. The result points into `graph`.
// It fails only as `budget` does.
absl::StatusOr<Partition> PartitionGraph(const Graph& graph, const Survey& facts,
                                         const Policy& policy, WorkBudget& budget);

}  // namespace tilesmith
