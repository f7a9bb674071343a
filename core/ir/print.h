#pragma once

#include <string>

#include "core/ir/program.h"

namespace tilesmith::ir {

// The program as text, for people, tests and fingerprints. It shows all that the program means, at
// any point in the passes, and none of the caller's labels.
std::string Print(const Program& program);

}  // namespace tilesmith::ir
