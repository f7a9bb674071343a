// PackV2's candidate plans for one shape, each with its predicted time.
#pragma once

#include <array>
#include <cstdint>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ops/pack_v2_splits.h"
#include "core/platform/chip.h"

namespace tilesmith {

// The output is `outer` times: `inner` elements of x, then as many of y.
struct PackJob {
  int64_t outer = 0;
  int64_t inner = 0;
  int64_t element_bytes = 0;
  int64_t max_cores = 0;
  int64_t max_tile_elements = 0;
  // How many plans the caller can use; more than one adds some that are unlikely to win.
  int64_t wanted = 1;
};

inline constexpr std::array kPackPipes = {"memory", "load", "store", "scalar", "launch"};

struct PackPlan {
  std::variant<WordSplit, RowSplit> split;  // Its index is the tiling key.
  int64_t cycles = 0;
  std::array<int64_t, kPackPipes.size()> pipe_cycles = {};
};

// The least that each key takes of UB, and its plan for an empty input.
inline constexpr WordSplit kIdleWords = {.tile_words = kPackBlockWords};
inline constexpr RowSplit kIdleRows = {.rows = {.width = 1}};

// The plans in no order; none if not even the idle one fits UB; or why else the key has none. The
// time taken does not grow with the job's size.
absl::StatusOr<std::vector<PackPlan>> PlanWords(const PackJob& job, const Chip& chip);
absl::StatusOr<std::vector<PackPlan>> PlanRows(const PackJob& job, const Chip& chip);

}  // namespace tilesmith
