#pragma once

#include "core/ir/program.h"

namespace tilesmith::ir {

// Puts a barrier before each call that may touch a buffer while an earlier call still does, with
// one of the two writing. It relies on the flags that synchronise.h gives each queue.
void InsertVectorBarriers(Program& program);

}  // namespace tilesmith::ir
