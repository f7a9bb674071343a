#pragma once

#include <functional>

#include "core/emulator/core.h"
#include "core/emulator/include/emulator_runtime.h"

namespace tilesmith::emulator {

// Calls `host` with a runtime that runs its launches on `machine`. A fault ends the process.
void WithDevice(Machine& machine, const std::function<void(Runtime&)>& host);

}  // namespace tilesmith::emulator
