#pragma once

#include "core/ir/program.h"
#include "core/target/target.h"

namespace tilesmith::ir {

// Inserts the flags and barriers that an allocated program's hazards need, for any tile sizes and
// any number of copies.
void Synchronise(const Target& target, Program& program);

}  // namespace tilesmith::ir
