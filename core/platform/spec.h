#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/platform/chip.h"

namespace tilesmith {

// A chip as its CANN platform file states it, before the runtime takes its share.
struct ChipSpec {
  std::string soc;
  std::string family;  // Short_SoC_version.
  int arch = 0;
  int64_t cube_cores = 0;
  int64_t vector_cores = 0;
  int64_t ub_bytes = 0;
  int64_t l1_bytes = 0;
  int64_t l0a_bytes = 0;
  int64_t l0b_bytes = 0;
  int64_t l0c_bytes = 0;
  int64_t bt_bytes = 0;
  int64_t l2_bytes = 0;
  int64_t gm_bytes = 0;
  int64_t clock_mhz = 0;
  // Bytes per cycle for one AI core.
  int64_t ddr_rate = 0;
  int64_t l2_rate = 0;
  bool has_data_copy_pad = false;
};

// Far above any real chip, and low enough that sums and products of sizes stay within 64 bits.
inline constexpr int64_t kMaxCores = 65'535;  // The largest block dim.
inline constexpr int64_t kMaxOnChipBytes = int64_t{1} << 30;

// What a kernel may use of it.
Chip UsableChip(const ChipSpec& spec);

std::vector<ChipSpec> BuiltInSpecs();

}  // namespace tilesmith
