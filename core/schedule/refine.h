#pragma once

#include "core/schedule/fuse.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// Readies the nests for tiling: merges contiguous axes, applies `policy`'s choices of layout and of
// split reductions, and groups the nests into stages. False if that leaves a choice with no effect,
// so that another policy gives the same kernel.
bool Refine(Partition& partition, const Policy& policy);

}  // namespace tilesmith
