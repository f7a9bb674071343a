#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/cost/cube_nest.h"
#include "core/ir/program.h"
#include "core/platform/chip.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// Predicted cycles, as expressions of the tiling struct's fields.
struct Price {
  Expr total;
  std::vector<NamedExpr> pipes;
  Expr floor;  // Of the dims alone: the time of the bytes that every tiling moves.
};

// Of an allocated program, whose work on the cube is `cube_nests`. It fails only as `budget` does.
absl::StatusOr<Price> PriceOf(const ir::Program& program, absl::Span<const CubeNestWork> cube_nests,
                              const Chip& chip, WorkBudget& budget);

}  // namespace tilesmith
