// A program's control flow, core by core, with every transfer and call held to the chip's rules.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// Gives the steps their effect. It sees only those that passed their checks.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void StartCore(int64_t /*stage*/, int64_t /*core*/) {}
  virtual void EndStage() {}
  virtual void Advance(const Step& /*step*/) {}
  virtual absl::Status Move(const Step& step) = 0;
  virtual absl::Status Execute(const Step& /*step*/) { return absl::OkStatus(); }
  virtual absl::StatusOr<int64_t> ReadIndex(const Step& /*step*/, int64_t /*offset*/) { return 0; }
};

struct WalkOptions {
  // In units of about one arithmetic operator.
  int64_t budget = 0;
  // Takes only the first two and the last two turns of each loop.
  bool sampled = false;
};

// The work that it took. A fault names its step, core and loop indices. RESOURCE_EXHAUSTED once the
// budget is spent.
absl::StatusOr<int64_t> Walk(Program& program, Observer& observer, const WalkOptions& options);

}  // namespace tilesmith::replay
