#pragma once

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/range/ranged_kernel.h"
#include "core/range/sampler.h"
#include "core/range/table.h"
#include "core/range/tree_fitter.h"

namespace tilesmith::range {

// The fitter's table, with what each leaf needs in order to be proven.
absl::StatusOr<Table> AddFallbacks(const RangedKernel& kernel, TreeFitter& fitter, Sampler& sampler,
                                   WorkBudget& budget);

}  // namespace tilesmith::range
