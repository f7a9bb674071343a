#pragma once

#include <cstdint>

#include "core/platform/chip.h"

namespace tilesmith {

// The rates and delays of one chip's vector cores and device memory. docs/cost-model.md gives each
// one's source.
struct Machine {
  // Sustained, and shared by all cores and by reads and writes.
  int64_t gm_bytes_per_cycle = 0;
  // What one vector core can move, loads and stores together.
  int64_t core_bytes_per_cycle = 0;
  // To issue one copy instruction.
  int64_t copy_call_cycles = 0;
  // From a tile's first request to its last write, beyond the time that its bytes take.
  int64_t tile_latency_cycles = 0;
  // Bandwidth lost by each run of bytes that does not continue the one before.
  int64_t run_overhead_bytes = 0;
  // A run that starts or ends inside a 32 B block moves one more of these.
  int64_t line_bytes = 0;
  int64_t launch_cycles = 0;
  int64_t launch_cycles_per_core = 0;
};

Machine MachineOf(const Chip& chip);

}  // namespace tilesmith
