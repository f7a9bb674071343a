#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/ir/program.h"
#include "core/platform/chip.h"
#include "core/search/compiled_kernel.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith {

struct LoweredGraph {
  LoweredKernel kernel;
  // Of each variant: allocated, and not yet synchronised.
  std::vector<std::shared_ptr<const ir::Program>> programs;
};

// Schedules a caller's graph in every way that could be best for some dims. A graph that is too
// large for that within `budget` gets fewer variants, but always one that suits any sizes.
absl::StatusOr<LoweredGraph> LowerGraph(const v1::Graph& message, const Chip& chip,
                                        WorkBudget& budget);

}  // namespace tilesmith
