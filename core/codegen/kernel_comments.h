// What a kernel's comments say of its program. Each is one line of text, or empty.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/ir/program.h"

namespace tilesmith {

// Which of the graph's values one kind of core computes and stores in a stage.
std::string StageComment(const ir::Program& program, size_t stage, bool on_cube);

// For each flag. The first between two pipes names the queues that have none between those pipes,
// because another queue's flag implies theirs.
std::vector<std::string> SharedFlagComments(const ir::Program& program);

}  // namespace tilesmith
