#pragma once

#include <cstddef>
#include <vector>

#include "core/ir/lifetimes.h"
#include "core/ir/program.h"
#include "core/target/target.h"

namespace tilesmith::ir {

// Makes `nest` need at most `max_queues` queues a direction at any time, and hold no queue from one
// turn of a loop to the next. A tile that would is copied out of its queue just after its load, or
// into one just before its store. Returns the nest's chains as they then are.
std::vector<Chain> SpillQueues(const Target& target, size_t max_queues, Statement& nest,
                               Program& program);

}  // namespace tilesmith::ir
