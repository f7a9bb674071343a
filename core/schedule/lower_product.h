#pragma once

#include <optional>

#include "core/schedule/cube_tiling.h"
#include "core/schedule/lower.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// Appends a nest that has a MatMul or a GroupedMatMul to its stage of the program.
std::optional<MissingCall> LowerProduct(const Nest& nest, const CubeContext& context);

}  // namespace tilesmith
