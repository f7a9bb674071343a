// How far a chip's own functions may be from the exact result. No vendor's page gives such bounds,
// so these are ours: loose enough for a function that is composed from several instructions.
#pragma once

#include "core/replay/interval.h"
#include "core/replay/meaning.h"

namespace tilesmith::replay {

// Widens `result`, which is Bound(operation, a, b, ...), to what a chip may give.
Interval WithChipError(const Operation& operation, Interval a, Interval b, Interval result);

}  // namespace tilesmith::replay
