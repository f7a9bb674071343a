#pragma once

#include <cstdint>

#include "core/expr/expr.h"
#include "core/platform/chip.h"
#include "core/target/target.h"

namespace tilesmith {

// Device memory moves in pieces of at least this size.
inline constexpr int64_t kPieceBytes = 128;

// An architecture's delays, with the bandwidths of one of its chips.
struct Machine : MemoryRates {
  // Sustained, and shared by all cores and by reads and writes.
  int64_t gm_bytes_per_cycle = 0;
  // What one vector core can move, loads and stores together.
  int64_t core_bytes_per_cycle = 0;
};

Machine MachineOf(const Chip& chip);

// What any kernel takes beside its work: starting the cores, and the barriers between `stages`.
Expr LaunchCycles(const Machine& machine, const Expr& cores, int64_t stages);

}  // namespace tilesmith
