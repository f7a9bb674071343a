#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// What the device library's function for one call does, beside its meaning.
struct DeviceFunction {
  bool works_in_place = false;
  int64_t element_multiple = 1;
};

// Asks the target about `call`, with its actual numbers. It is a fault if the library has no such
// call, or if the program lacks the scratch or the reserve of UB that it needs.
absl::StatusOr<DeviceFunction> CheckLibrary(const Program& program, const Call& call);

}  // namespace tilesmith::replay
