#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/benchmarks/workloads.h"

namespace tilesmith::bench {

// Seeded vector graphs with the sizes of real models, and one dynamic dim: activations, norms and
// their gradients, softmaxes, reductions, concats, transposes, slices and gathers.
std::vector<Workload> RandomKernels(size_t count, uint64_t seed = 1);

}  // namespace tilesmith::bench
