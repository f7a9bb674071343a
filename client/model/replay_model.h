#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "client/client.h"
#include "client/model/summary.h"
#include "core/platform/chip.h"

namespace tilesmith::model_report {

// The bytes of a model's tensors, by name.
using Memory = std::map<std::string, std::string>;

// Runs the kernels' plans in the replayer, in order. `memory` holds the inputs, and gains what they
// write. A wrong plan is DATA_LOSS, and a tensor that has no values UNIMPLEMENTED.
absl::Status ReplayModel(const PlannedModel& model, const Chip& chip, const Client& client,
                         Memory& memory);

}  // namespace tilesmith::model_report
