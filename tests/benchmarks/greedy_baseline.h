// Our reimplementation of the default ("axes reorder") solver of CANN AutoFuse for the 910B class.
// It is not the vendor's code, and was written from a description of the algorithm. It runs on our
// tuning spaces and our cost model; docs/performance.md lists every adaptation.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::bench {

struct GreedyPlan {
  // The key and pins that make Tile return this plan.
  v1::Options options;
  int64_t cycles = 0;
  // Had it always taken its cheapest case, and not the one that its rule prefers.
  int64_t cheapest_case_cycles = 0;
};

// `request` is a graph with no empty tensor that Tile accepts; its options are ignored.
absl::StatusOr<GreedyPlan> SolveGreedily(const v1::TileRequest& request, const Chip& chip);

}  // namespace tilesmith::bench
