// The checker of tables. It knows nothing of how one was made.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/range/ranged_kernel.h"
#include "core/range/table.h"

namespace tilesmith::range {

// Where a proof stopped. With neither member set, it succeeded.
struct ProofGap {
  std::optional<Sizes> counterexample;
  std::optional<Box> undecided;

  bool is_proven() const { return !counterexample && !undecided; }
};

inline constexpr int64_t kAnyNumberOfBoxes = std::numeric_limits<int64_t>::max();

// Proves that the conditions of some recipe in `leaf` hold for each shape in `box`, which it splits
// into at most `max_boxes` parts. If `budget` runs out, the error says where.
absl::StatusOr<ProofGap> ProveLeaf(const RangedKernel& kernel, const Leaf& leaf, const Box& box,
                                   int64_t max_boxes, WorkBudget& budget);

// Proves that the kernel's checks on its dims hold over the kernel's box.
absl::StatusOr<ProofGap> ProveChecks(const RangedKernel& kernel, WorkBudget& budget);

// OK only if `table` gives a valid plan, within its workspace, for every shape in the kernel's box.
absl::Status ProveTable(const RangedKernel& kernel, const Table& table, WorkBudget& budget);

struct WorkspaceBound {
  int64_t most = 0;  // The cheapest valid recipe of no shape needs more.
  Sizes hungriest;  // Of the shapes that were tried. It needs `most` unless refining was cut short.
};

// `table` must be proven.
absl::StatusOr<WorkspaceBound> BoundWorkspace(const RangedKernel& kernel, const Table& table,
                                              WorkBudget& budget);

// Proves that for each shape in `box` some recipe in `leaf` is valid and needs at most `max_bytes`
// of workspace. It leaves a part undecided once it has spent `max_units`.
absl::StatusOr<ProofGap> ProveWorkspace(const RangedKernel& kernel, const Leaf& leaf,
                                        const Box& box, int64_t max_bytes, int64_t max_units,
                                        WorkBudget& budget);

}  // namespace tilesmith::range
