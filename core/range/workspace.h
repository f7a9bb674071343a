#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/range/ranged_kernel.h"
#include "core/range/sampler.h"
#include "core/range/table.h"

namespace tilesmith::range {

// A value for a proven table's `max_workspace_bytes`: it is proven that each shape has a valid plan
// within it. It is at most half again what some shape takes, unless that is too hard to prove.
absl::StatusOr<int64_t> WorkspaceLimit(const RangedKernel& kernel, const Table& table,
                                       Sampler& sampler, WorkBudget& budget);

}  // namespace tilesmith::range
