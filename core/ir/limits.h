#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/ir/program.h"
#include "core/platform/chip.h"
#include "core/space/tuning_space.h"

namespace tilesmith::ir {

// A transfer that is legal only if its rows are whole blocks.
struct AlignedRows {
  TensorId tensor = 0;
  Expr row_bytes;
  Expr pitch_bytes;  // 0 for a single row.
};

// What the instructions' limits ask of a program. A kernel that is not launched meets them all.
struct Limits {
  Expr guard = 1;  // Of the dims.
  std::vector<Constraint> constraints;
  Expr tile_bytes;     // Of the largest value.
  Expr tile_elements;  // The same, without padding.
  // A few of the transfers that `guard` speaks of, or only one if it is never aligned.
  std::vector<AlignedRows> aligned;
};

// It fails only as `budget` does.
absl::StatusOr<Limits> LimitsOf(const Program& program, const Chip& chip, const Expr& is_empty,
                                WorkBudget& budget);

}  // namespace tilesmith::ir
