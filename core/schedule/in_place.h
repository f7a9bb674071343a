#pragma once

#include "core/schedule/nest.h"

namespace tilesmith {

// Makes the outputs that take an input's memory safe. A store of what is already there is dropped.
// If the input might still be read after it is written, the output goes to workspace first.
void WriteInPlace(Partition& partition);

}  // namespace tilesmith
