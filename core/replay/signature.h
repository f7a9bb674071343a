#pragma once

#include "absl/status/status.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// Whether a call has the operands, dtypes and reduced axes that its op takes.
absl::Status CheckSignature(const Program& program, const Call& call);

}  // namespace tilesmith::replay
