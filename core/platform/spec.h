#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/platform/chip.h"

namespace tilesmith {

// The core that all the chips of a family share.
struct Family {
  absl::string_view name;        // Short_SoC_version.
  absl::string_view older_name;  // Empty if it has had only one.
  int arch;
  int64_t vector_cores_per_cube;
  int64_t ub_kib;
  int64_t l1_kib;
  int64_t l0c_kib;
  int64_t bt_bytes;
  int64_t l2_rate;
  bool has_data_copy_pad;
  // What the runtime keeps at the end of UB and of L1.
  int64_t reserve_bytes;
  int64_t library_workspace_mib;
};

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
  // These two are its family's.
  int64_t reserve_bytes = 0;
  int64_t library_workspace_mib = 0;
};

// Far above any real chip, and low enough that sums and products of sizes stay within 64 bits.
inline constexpr int64_t kMaxCores = 65'535;  // The largest block dim.
inline constexpr int64_t kMaxOnChipBytes = int64_t{1} << 30;

// What a kernel may use of it.
Chip UsableChip(const ChipSpec& spec);

absl::Span<const Family* const> Families();
std::vector<ChipSpec> BuiltInSpecs();

}  // namespace tilesmith
