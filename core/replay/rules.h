// What the chip and the device library demand of one step, whatever the data.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// That a transfer stays within a tensor that it may touch.
absl::Status CheckTensorSide(const Program& program, const Transfer& transfer);

// These need extents of at least 1, and append what the step touches to its footprint.
absl::Status CheckTransfer(const Program& program, const Transfer& transfer,
                           std::vector<Blocks>& footprint);
absl::Status CheckCall(const Program& program, Call& call, std::vector<Blocks>& footprint);
absl::Status CheckCubeStep(const Program& program, Step& step);

}  // namespace tilesmith::replay
