#pragma once

#include "core/expr/expr.h"
#include "core/graph/graph.h"
#include "core/platform/chip.h"

namespace tilesmith {

// The roofline of a legalized graph: cycles that no schedule beats under the cost model.
Expr RooflineCycles(const Graph& graph, const Chip& chip);

}  // namespace tilesmith
