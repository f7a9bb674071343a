#pragma once

#include <vector>

#include "core/schedule/schedule.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

struct AlignedRows {
  DeviceTensor tensor;
  Expr row_bytes;
  Expr pitch_bytes;  // 0 for a single row.
};

// What the instructions' limits ask of a schedule.
struct Rules {
  Expr guard = 1;  // Of the dims. A constant 0 means that no dims and no tiles will do.
  std::vector<Constraint> constraints;
  Expr tile_elements;
  // Where the guard needs whole 32 B blocks: a few places, or only one if it never has them.
  std::vector<AlignedRows> aligned;
};

// `is_empty` says of the dims that the kernel is not launched, which meets every rule on them.
Rules RulesOf(const Schedule& schedule, const Expr& is_empty);

}  // namespace tilesmith
