#include "core/cost/machine.h"

#include <algorithm>

namespace tilesmith {

Machine MachineOf(const Chip& chip) {
  // Two vector cores share an AI core's path to L2 where the chip has them apart from its cubes.
  const bool split_cores = chip.arch == kArch910B || chip.arch == kArch950;
  const int64_t core_rate =
      std::max<int64_t>(chip.l2_bytes_per_core_cycle / (split_cores ? 2 : 1), 1);
  const int64_t nominal_rate = std::max<int64_t>(chip.gm_bytes_per_cycle, 1);
  if (chip.arch == kArch950) {
    return {.gm_bytes_per_cycle = nominal_rate,
            .core_bytes_per_cycle = core_rate,
            .copy_call_cycles = 37,
            .tile_latency_cycles = 200,
            .run_overhead_bytes = 14,
            .line_bytes = 128,
            .launch_cycles = 800,
            .launch_cycles_per_core = 8};
  }
  // The 910B class sustains 1.52 TB/s where its platform files say 1.42. No timing is published for
  // the other classes, which borrow its delays.
  return {.gm_bytes_per_cycle = chip.arch == kArch910B ? nominal_rate * 107 / 100 : nominal_rate,
          .core_bytes_per_cycle = core_rate,
          .copy_call_cycles = 19,
          .tile_latency_cycles = 200,
          .run_overhead_bytes = 14,
          .line_bytes = 512,
          .launch_cycles = 850,
          .launch_cycles_per_core = 80};
}

}  // namespace tilesmith
