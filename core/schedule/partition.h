#pragma once

#include "core/schedule/fuse.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// Cuts a legalized graph into nests that meet through workspace. The result points into `graph`.
Partition PartitionGraph(const Graph& graph, const Policy& policy);

}  // namespace tilesmith
