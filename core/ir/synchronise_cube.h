#pragma once

#include "core/ir/program.h"

namespace tilesmith::ir {

// Inserts the flags between the pipes of the cube cores. A lease's writes must be in the block of
// its Advance, and come before its reads. Event ids cannot run out, since the cube has the same few
// queues whatever the graph.
void SynchroniseCube(Program& program);

}  // namespace tilesmith::ir
