// A program's control flow, core by core, with every transfer and call held to the chip's rules
// and checked for races in UB.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/replay/pipes.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// One core, part of the way through the program.
struct Core {
  int64_t index = 0;
  Pipes pipes;
  // For each buffer: its current copy, and where that starts in UB.
  std::vector<int64_t> copies;
  std::vector<int64_t> addresses;
  int64_t stage = 0;
  const Step* step = nullptr;
};

// Gives the steps their effect. It sees only those that passed their checks.
class Observer {
 public:
  virtual ~Observer() = default;

  // The core follows the walk, and lasts as long.
  virtual void StartCore(const Core& /*core*/) {}
  virtual void EndStage() {}
  // Before the queue moves on.
  virtual void Advance(const Step& /*step*/) {}
  virtual absl::Status Move(const Step& step) = 0;
  virtual void Execute(const Step& /*step*/) {}
  virtual absl::StatusOr<int64_t> ReadIndex(const Step& /*step*/, int64_t /*offset*/) { return 0; }
};

struct WalkOptions {
  // In units of about one arithmetic operator.
  int64_t budget = 0;
  // Takes only the first two and the last two turns of each loop. No core runs that, so its
  // synchronisation is not checked.
  bool sampled = false;
};

// The work that it took. A fault names its step, core and loop indices. RESOURCE_EXHAUSTED once the
// budget is spent.
absl::StatusOr<int64_t> Walk(Program& program, Observer& observer, const WalkOptions& options);

}  // namespace tilesmith::replay
