// Cases for kernels that have cube cores.
#pragma once

#include <string>
#include <vector>

#include "tests/core/emulator/cases.h"

namespace tilesmith::emulator {

// The cases may use what kCubePrelude in cube_cases.cc defines. Those that name no kernel type get
// this one.
void CheckOn(const std::string& kernel_type, std::vector<Case> cases);

ExpectedFault OnCube(FaultKind kind, std::string message_part, int core = 0);

}  // namespace tilesmith::emulator
