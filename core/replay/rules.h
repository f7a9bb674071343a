// What the chip and the vendor's library demand of one transfer or call, whatever the data.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

inline bool IsComparison(Op op) {
  return GivesBool(op) && op != Op::kAnd && op != Op::kOr && InfoOf(op).min_inputs == 2;
}

// Both need extents of at least 1.
absl::Status CheckTransfer(const Program& program, const Transfer& transfer);
absl::Status CheckCall(const Program& program, Call& call);

// Parts of CheckCall, for a call whose views are known to be in bounds.
absl::Status CheckNative(const Program& program, const Call& call);
absl::Status CheckScratch(const Program& program, Call& call);

// The runs of neighbouring axes along which a Broadcast's input has stride 0.
int ExpandedRuns(const Call& call);

}  // namespace tilesmith::replay
