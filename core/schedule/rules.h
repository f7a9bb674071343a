#pragma once

#include <optional>

#include "core/schedule/schedule.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// What the instructions' limits ask of a schedule.
struct Rules {
  Expr guard = 1;  // Of the dims. A constant 0 means that no dims and no tiles will do.
  std::vector<Constraint> constraints;
  Expr tile_elements;
  // A tensor that the guard wants in whole 32 B blocks; one that never is, if there is any.
  std::optional<DeviceTensor> unaligned;
};

// `is_empty` says of the dims that the kernel is not launched, which meets every rule on them.
Rules RulesOf(const Schedule& schedule, const Expr& is_empty);

}  // namespace tilesmith
