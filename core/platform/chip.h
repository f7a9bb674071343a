#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "tilesmith/v1/platform.pb.h"

namespace tilesmith {

inline constexpr int kArch910A = 1001;
inline constexpr int kArch310P = 2002;
inline constexpr int kArch910B = 2201;
inline constexpr int kArch310B = 3002;
inline constexpr int kArch950 = 3510;

// One chip as a kernel sees it: sizes are what a kernel may use.
struct Chip {
  std::string soc;
  int arch = 0;  // CANN's NpuArch.
  int64_t vector_cores = 0;
  // How many of those the named chip really has: an override may lower it, but never raises it. A
  // barrier across more cores than this hangs.
  int64_t physical_vector_cores = 0;
  int64_t cube_cores = 0;
  int64_t ub_bytes = 0;
  int64_t l1_bytes = 0;
  int64_t l0a_bytes = 0;
  int64_t l0b_bytes = 0;
  int64_t l0c_bytes = 0;
  int64_t bt_bytes = 0;
  int64_t l2_bytes = 0;
  int64_t gm_bytes = 0;  // 0 if not known.
  int64_t clock_mhz = 0;
  // For the whole chip: the platform file's ddr_rate times its AI cores. Overrides leave it alone.
  int64_t gm_bytes_per_cycle = 0;
  // For one AI core: the platform file's l2_rate.
  int64_t l2_bytes_per_core_cycle = 0;
  int64_t library_workspace_bytes = 0;
  bool has_data_copy_pad = false;

  friend bool operator==(const Chip&, const Chip&) = default;
};

// Nothing for GM of unknown size.
std::optional<int64_t> CapacityBytes(const Chip& chip, v1::Scope scope);

// What the device allocator rounds a buffer up to.
int64_t AlignmentBytes(v1::Scope scope);

// "UB", "L0A" and so on.
std::string ScopeName(v1::Scope scope);

// With every field set.
v1::Platform ToProto(const Chip& chip);

}  // namespace tilesmith
