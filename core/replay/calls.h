#pragma once

#include "core/replay/local_memory.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// Gives a call that CheckCall has passed its effect on UB, with all that it may spoil.
void RunCall(const Program& program, const Call& call, LocalMemory& ub);

}  // namespace tilesmith::replay
