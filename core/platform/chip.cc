#include "core/platform/chip.h"

#include "absl/strings/strip.h"

namespace tilesmith {

std::optional<int64_t> CapacityBytes(const Chip& chip, v1::Scope scope) {
  switch (scope) {
    case v1::SCOPE_UB:
      return chip.ub_bytes;
    case v1::SCOPE_L1:
      return chip.l1_bytes;
    case v1::SCOPE_L0A:
      return chip.l0a_bytes;
    case v1::SCOPE_L0B:
      return chip.l0b_bytes;
    case v1::SCOPE_L0C:
      return chip.l0c_bytes;
    case v1::SCOPE_BT:
      return chip.bt_bytes;
    case v1::SCOPE_GM:
      return chip.gm_bytes > 0 ? std::optional(chip.gm_bytes) : std::nullopt;
    default:
      return 0;
  }
}

int64_t AlignmentBytes(v1::Scope scope) {
  switch (scope) {
    case v1::SCOPE_L0A:
    case v1::SCOPE_L0B:
    case v1::SCOPE_GM:
      return 512;
    case v1::SCOPE_L0C:
    case v1::SCOPE_BT:
      return 64;
    default:
      return 32;
  }
}

std::string ScopeName(v1::Scope scope) {
  return std::string(absl::StripPrefix(v1::Scope_Name(scope), "SCOPE_"));
}

v1::Platform ToProto(const Chip& chip) {
  v1::Platform platform;
  platform.set_soc(chip.soc);
  platform.set_vector_cores(chip.vector_cores);
  platform.set_cube_cores(chip.cube_cores);
  platform.set_ub_bytes(chip.ub_bytes);
  platform.set_l1_bytes(chip.l1_bytes);
  platform.set_l0a_bytes(chip.l0a_bytes);
  platform.set_l0b_bytes(chip.l0b_bytes);
  platform.set_l0c_bytes(chip.l0c_bytes);
  platform.set_bt_bytes(chip.bt_bytes);
  return platform;
}

}  // namespace tilesmith
