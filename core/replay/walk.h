// A program's control flow, with every step held to the chip's rules and checked for races. In each
// stage the groups go one after another, and a group's cores take turns at the flags between them.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/replay/pipes.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// One core, part of the way through the program.
struct Core {
  Member member = kFirstVectorCore;
  // Among the cores of its kind.
  int64_t index = 0;
  // Both are for Program::NameOf. The party is the core's group in a stage whose groups share
  // device memory, and else the core itself. Nothing orders two parties within a stage.
  int64_t id = 0;
  int64_t party = 0;
  const Pipes* pipes = nullptr;
  // For each buffer: its current copy, and where that starts in its memory.
  std::vector<int64_t> copies;
  std::vector<int64_t> addresses;
  int64_t stage = 0;
  const Step* step = nullptr;
};

// Gives each core's current step its effect. It sees only the steps that passed their checks.
class Observer {
 public:
  virtual ~Observer() = default;

  // At the start of each stage. The core follows the walk, and lasts as long.
  virtual void StartCore(const Core& /*core*/) {}
  virtual void EndStage() {}
  // Before the queue moves on.
  virtual void Advance(const Core& /*core*/) {}
  // A step that has a transfer, and one that works on chip.
  virtual absl::Status Move(const Core& core) = 0;
  virtual void Execute(const Core& /*core*/) {}
  virtual absl::StatusOr<int64_t> ReadIndex(const Core& /*core*/, int64_t /*offset*/) { return 0; }
};

struct WalkOptions {
  // In units of about one arithmetic operator.
  int64_t budget = 0;
  // Takes only the first two and the last two turns of each loop, or the first four if it carries
  // numbers. No core runs that, so its synchronisation is not checked.
  bool sampled = false;
};

// The work that it took. A fault names its step, core and loop indices. RESOURCE_EXHAUSTED once the
// budget is spent.
absl::StatusOr<int64_t> Walk(Program& program, Observer& observer, const WalkOptions& options);

}  // namespace tilesmith::replay
