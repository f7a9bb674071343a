// Reductions that several cores share. Each core leaves a partial result in workspace, and a
// further nest joins them in a fixed order, so that results repeat from run to run.
#pragma once

#include "core/schedule/nest.h"

namespace tilesmith {

// Shares the reduced axes of the last nest among the cores, if it reduces or scans, and appends the
// nests that this needs.
void SplitLastNest(Partition& partition);

// Moves reductions along columns into a nest that reduces the rows of the same shape, so that the
// two read their inputs once. Returns whether it found any.
bool JoinColumnReductions(Partition& partition);

}  // namespace tilesmith
