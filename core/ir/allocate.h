#pragma once

#include <vector>

#include "absl/status/status.h"
#include "core/base/work.h"
#include "core/ir/program.h"
#include "core/space/tuning_space.h"
#include "core/target/target.h"

namespace tilesmith::ir {

// Puts the tiles of all nests in one set of buffers, within the target's limits on their number,
// inserts each queue's Advance, and lays out the workspace. Tiles share bytes when they are never
// live together, or when a call works in place. It fails only as `budget` does.
absl::Status Allocate(const Target& target, SizeEstimator& typical, WorkBudget& budget,
                      Program& program);

// Adds an allocated program's buffers and workspace to `space`, in the order of their offsets.
void AddMemory(const Program& program, TuningSpace& space);

}  // namespace tilesmith::ir
