#pragma once

#include "absl/status/statusor.h"
#include "core/engine/call_context.h"
#include "core/engine/engine.h"
#include "core/engine/kernel_store.h"
#include "core/engine/memory_gate.h"
#include "core/engine/solver.h"
#include "core/engine/spare_threads.h"

namespace tilesmith {

// What the engine's calls share.
struct EngineParts {
  MemoryGate work_gate;
  MemoryGate reply_gate;
  KernelStore kernels;
  Solver solver;
  SpareThreads spare_threads;
};

// Each result is encoded as soon as it is made, since a plan takes ten times as much memory as a
// message.
absl::StatusOr<Reply> SolveBatch(const v1::BatchTileRequest& request, EngineParts& parts,
                                 const CallContext& call);

}  // namespace tilesmith
