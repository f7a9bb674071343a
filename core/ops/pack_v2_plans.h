// PackV2's candidate plans for one shape, each with its predicted time.
#pragma once

#include <array>
#include <cstdint>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ops/pack_v2_deals.h"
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
  std::variant<WordDeal, RowDeal> deal;  // Its index is the tiling key.
  int64_t cycles = 0;
  std::array<int64_t, kPackPipes.size()> pipe_cycles = {};
};

// A queue in UB. The kernel gives each two buffers.
struct PackQueue {
  const char* name;
  int64_t payload_bytes;

  int64_t bytes() const { return (payload_bytes + 31) / 32 * 32; }
};

std::vector<PackQueue> QueuesOf(const WordDeal& deal);
std::vector<PackQueue> QueuesOf(const RowDeal& deal, int64_t element_bytes);

// At least one plan, in no order, or why the key has none. The time taken does not grow with the
// job's size.
absl::StatusOr<std::vector<PackPlan>> PlanWords(const PackJob& job, const Chip& chip);
absl::StatusOr<std::vector<PackPlan>> PlanRows(const PackJob& job, const Chip& chip);

}  // namespace tilesmith
