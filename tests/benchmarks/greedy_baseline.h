// Our reimplementation of the default ("axes reorder") solver of CANN AutoFuse for the 910B class
// (cann/graph-autofusion at 8d0b4fbc). It is not the vendor's code, and was written from a
// description of the algorithm. It gets our variants, buffer reuse and cost model, so only the two
// solvers differ. A test has the engine accept each of its picks as pins, at the same cost.
//
// It keeps these rules of the original:
// 1. A case splits one kept axis and one reduced axis. Each tile in turn takes the largest size
//    that fits; the two sides of a transpose grow together.
// 2. With a reduction other than ArgMax, or with Pow, a tile then shrinks towards 40% of the cores,
//    but not below 10% of UB. Other graphs climb over core counts, in steps of 1, 2 or 4, while the
//    cost falls.
// 3. The first tile that affects the cores shrinks as far as the same cores and tiles per core
//    allow.
// 4. Of two cases within 5,000 cycles, the one that uses more UB wins if either uses under 19%.
//
// Where it had to be adapted, it gets the benefit of the doubt:
// - Our variants are its results, and our model is its cost. AutoFuse takes the first result of the
//   highest score, and this takes the cheapest.
// - AutoFuse rounds innermost tiles down to 8 elements. Here they take our variable's values.
// - AutoFuse has a size for each axis. Our `tile_rows` fills several, and each of them is a case.
// - AutoFuse bisects the tiles per core on a cost without ceilings. This tries every value, applies
//   rule 3 before it compares costs, and gives the result as `cores`, never above the work items.
// - AutoFuse orders two tiles by rule, and meets cases in a fixed order. This tries both orders of
//   each, and keeps the cheaper.
// - AutoFuse solves each stage apart. This solves the heaviest loop nest for every `tile_others`,
//   and keeps the cheapest.
// - AutoFuse always double-buffers. This falls back on one buffer for a case that two do not fit.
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
