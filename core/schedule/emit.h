#pragma once

#include "core/schedule/steps.h"

namespace tilesmith {

// Orders a nest's ops into sections of steps. `steps` must be empty.
void EmitSteps(const Nest& nest, const NestTiling& tiling, const Chip& chip, NestSteps& steps);

// For each element that a reduction reads. Reducing along rows is far slower than across them.
double ReductionCyclesPerElement(Op op, DType dtype, bool along_rows);

}  // namespace tilesmith
