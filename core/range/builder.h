#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/range/model.h"
#include "core/range/table.h"

namespace tilesmith::range {

// How a table's predicted times compare with those of Tile's plans, on shapes it was not fitted to.
struct Quality {
  size_t shapes = 0;
  double mean_excess = 0;
  double worst_excess = 0;
};

struct FittedTable {
  Table table;
  Quality quality;
};

// A table for the model's box whose rows it could prove. It leaves some of `budget` for the
// checker.
absl::StatusOr<FittedTable> BuildTable(const Model& model, WorkBudget& budget);

}  // namespace tilesmith::range
