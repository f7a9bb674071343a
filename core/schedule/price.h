#pragma once

#include "core/schedule/schedule.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// Sets the space's `minimize` and `pipes` to the schedule's predicted cycles.
void Price(const Schedule& schedule, TuningSpace& space);

// The roofline of a legalized graph: cycles that no schedule beats under the cost model.
Expr RooflineCycles(const Graph& graph, const Chip& chip);

}  // namespace tilesmith
