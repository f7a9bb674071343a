#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/ir/program.h"

namespace tilesmith::ir {

// Checks the form that the passes rely on, at any point among them: ids in range, symbols in scope,
// views that match their calls and tiles, no read before a write, and no use of a queue's tile off
// its lease. `fields` are the tiling struct's. A failure is INTERNAL. What a program computes is
// the replayer's to check.
absl::Status Verify(const Program& program, absl::Span<const std::string> fields);

}  // namespace tilesmith::ir
