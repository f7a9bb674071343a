#pragma once

#include "core/schedule/fuse.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// Readies the nests for tiling: merges contiguous axes, applies `policy`'s choices of whole axes
// and split reductions, and groups the nests into stages. False if that leaves a choice with no
// effect, so that another policy gives the same kernel, or if the chip lacks a transpose that it
// needs.
bool Refine(Partition& partition, const Policy& policy);

}  // namespace tilesmith
