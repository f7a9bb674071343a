#include "core/platform/spec.h"

#include <algorithm>

namespace tilesmith {

Chip UsableChip(const ChipSpec& spec) {
  return {.soc = spec.soc,
          .arch = spec.arch,
          .vector_cores = spec.vector_cores,
          .physical_vector_cores = spec.vector_cores,
          .cube_cores = spec.cube_cores,
          .ub_bytes = std::max<int64_t>(spec.ub_bytes - spec.reserve_bytes, 0),
          .l1_bytes = std::max<int64_t>(spec.l1_bytes - spec.reserve_bytes, 0),
          .l0a_bytes = spec.l0a_bytes,
          .l0b_bytes = spec.l0b_bytes,
          .l0c_bytes = spec.l0c_bytes,
          .bt_bytes = spec.bt_bytes,
          .l2_bytes = spec.l2_bytes,
          .gm_bytes = spec.gm_bytes,
          .clock_mhz = spec.clock_mhz,
          .gm_bytes_per_cycle = spec.ddr_rate * std::max<int64_t>(spec.cube_cores, 1),
          .l2_bytes_per_core_cycle = spec.l2_rate,
          .library_workspace_bytes = spec.library_workspace_mib << 20,
          .has_data_copy_pad = spec.has_data_copy_pad};
}

}  // namespace tilesmith
