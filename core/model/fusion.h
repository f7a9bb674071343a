// Cuts a model's steps into kernels. Each step starts as a kernel of its own, and kernels are
// merged only if the merged one is predicted faster than they are together. So the result is never
// slower than one kernel for each step.
//
// Every trial is a compile, so there are few passes. The first tries whole trees of steps that
// nearly always gain. The second tries each producer with its consumer, and takes the largest gain
// first. Last, work on the model's inputs alone joins an unrelated kernel, to save its launch.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/model/dataflow.h"
#include "core/model/model.h"
#include "core/model/pricer.h"

namespace tilesmith::model {

// Gives the steps of each kernel, or one that is left out, all in an order in which they can run.
// `cycles` are those of each of the dataflow's steps alone.
absl::StatusOr<std::vector<std::vector<StepId>>> Fuse(const Model& model, const Dataflow& dataflow,
                                                      const std::vector<int64_t>& cycles,
                                                      Pricer& pricer);

}  // namespace tilesmith::model
