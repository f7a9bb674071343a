// The chip's rules for a program, from the vendor's manuals. The planner has its own tables, and
// these are not shared with them, so that a wrong figure in either shows as a fault.
#pragma once

#include <cstdint>
#include <optional>

#include "core/platform/chip.h"

namespace tilesmith::replay {

// UB and L1 are addressed in blocks, and a fractal is 16 rows of one block.
inline constexpr int64_t kBlockBytes = 32;
inline constexpr int64_t kFractalRows = 16;

// What SyncAll is.
enum class StageBarrier : uint8_t { kMissing, kSoftware, kHardware };

// How L0A is laid out. program.proto gives the cube's steps no meaning on other chips.
enum class LeftLayout : uint8_t { kZz, kNz };

// What differs between architectures. The defaults are the 910B class's.
struct ChipRules {
  // DataCopyPad's widest element, which is 0 where it is missing, and its longest gaps.
  int64_t padded_element_bytes = 8;
  int64_t gm_gap_bytes = (int64_t{1} << 32) - 1;
  int64_t ub_gap_blocks = (int64_t{1} << 32) - 1;
  // For each ordered pair of pipes.
  int event_ids = 8;
  bool needs_vector_barriers = true;
  StageBarrier stage_barrier = StageBarrier::kHardware;
  // The top of UB, which Select and some other calls of the vendor's overwrite.
  int64_t library_ub_bytes = 8192;
  std::optional<LeftLayout> cube = LeftLayout::kZz;
};

inline std::optional<ChipRules> RulesOf(const Chip& chip) {
  switch (chip.arch) {
    case kArch910A:
      return ChipRules{.padded_element_bytes = 0,
                       .event_ids = 4,
                       .stage_barrier = StageBarrier::kSoftware,
                       .cube = std::nullopt};
    case kArch310P:
      return ChipRules{.padded_element_bytes = 0,
                       .stage_barrier = StageBarrier::kSoftware,
                       .cube = std::nullopt};
    case kArch910B:
      return ChipRules();
    // On these two, the library's UB lies above all that a kernel may use.
    case kArch310B:
      return ChipRules{.padded_element_bytes = 4,
                       .stage_barrier = StageBarrier::kMissing,
                       .library_ub_bytes = 0,
                       .cube = std::nullopt};
    case kArch950:
      return ChipRules{.gm_gap_bytes = (int64_t{1} << 40) - 1,
                       .ub_gap_blocks = 65535,
                       .needs_vector_barriers = false,
                       .library_ub_bytes = 0,
                       .cube = LeftLayout::kNz};
    default:
      return std::nullopt;
  }
}

}  // namespace tilesmith::replay
