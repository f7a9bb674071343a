#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/range/ranged_kernel.h"
#include "core/range/sampler.h"
#include "core/range/table.h"

namespace tilesmith::range {

// How a table's predicted times compare with those of Tile's plans, on shapes it was not fitted to.
struct Quality {
  size_t shapes = 0;
  double mean_excess = 0;
  double worst_excess = 0;
  // If there are any, measuring stopped because these variants should be searched too.
  std::vector<size_t> to_search;
};

// `table` must be proven. It is refused if it is far from the best on average, since its user is
// then better off with Tile. Only if `may_search` does it ask for a search.
absl::StatusOr<Quality> MeasureQuality(const RangedKernel& kernel, const Table& table,
                                       bool may_search, Sampler& sampler, WorkBudget& budget);

// The error for ranges that no small table suits, such as around this shape.
absl::Status NoFormula(const RangedKernel& kernel, const Sizes& sizes);

}  // namespace tilesmith::range
