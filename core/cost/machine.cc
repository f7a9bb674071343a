#include "core/cost/machine.h"

#include <algorithm>

namespace tilesmith {

Machine MachineOf(const Chip& chip) {
  const MemoryRates& rates = TargetOf(chip).memory;
  return {rates, std::max<int64_t>(chip.gm_bytes_per_cycle * rates.sustained_percent / 100, 1),
          std::max<int64_t>(chip.l2_bytes_per_core_cycle / rates.cores_per_path, 1)};
}

Expr LaunchCycles(const Machine& machine, const Expr& cores, int64_t stages) {
  // No timing of a barrier is published, so it is priced as the fixed part of a launch.
  return cores * machine.launch_cycles_per_core +
         (machine.launch_cycles * stages + machine.cold_start_cycles);
}

}  // namespace tilesmith
