// Kernels whose time goes into rearranging data, written as a compiler's front end emits them.
#pragma once

#include <cstdint>

#include "tests/benchmarks/workloads.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::bench {

// The bytes of a graph's inputs and outputs. The gaps in a strided input do not count.
int64_t BytesOfInputsAndOutputs(const v1::TileRequest& request);

// Its inputs and outputs take 10 to 500 MB, and it has no platform yet. Successive seeds go through
// the kinds in turn.
Workload RandomLayoutKernel(uint64_t seed);

}  // namespace tilesmith::bench
