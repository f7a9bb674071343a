// What the chip and the device library demand of one transfer or call, whatever the data.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// Both need extents of at least 1, and append what the step touches to `footprint`.
absl::Status CheckTransfer(const Program& program, const Transfer& transfer,
                           std::vector<Blocks>& footprint);
absl::Status CheckCall(const Program& program, Call& call, std::vector<Blocks>& footprint);

}  // namespace tilesmith::replay
