#pragma once

#include "core/replay/program.h"
#include "core/replay/ub.h"

namespace tilesmith::replay {

// Gives a call that CheckCall has passed its effect on UB, with all that it may spoil.
void RunCall(const Program& program, const Call& call, Ub& ub);

}  // namespace tilesmith::replay
