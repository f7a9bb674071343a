#pragma once

#include <optional>

#include "core/schedule/cube_tiling.h"
#include "core/schedule/lower.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// Appends an attention's nest to its stage of the program.
std::optional<MissingCall> LowerAttention(const Nest& nest, const CubeContext& context);

}  // namespace tilesmith
