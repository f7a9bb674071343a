#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/status/status.h"
#include "core/base/limits.h"
#include "core/base/work.h"
#include "core/engine/memory_gate.h"

namespace tilesmith {

// What every step of one call needs. A step that is denied memory fails as if it had been stopped.
struct CallContext {
  bool ShouldStop() const { return should_stop && should_stop(); }

  // Replies have a gate of their own, so that a long batch or a slow reader holds up no compile.
  Claim& claim;
  Claim& reply_claim;
  const StopCheck& should_stop;
};

// What a kernel's compile is likely to hold for each byte of its request.
inline constexpr int64_t kWorkBytesPerRequestByte = 64;

// A work budget that stops with its call, and claims memory in step with the work.
class MeteredWork {
 public:
  explicit MeteredWork(const CallContext& call)
      : hold_(call.claim), budget_(kCompileWork, [this, &call] {
          const int64_t bytes = std::max(least_bytes_, kBytesPerUnit * budget_.spent());
          return stopped_ = !hold_.Set(bytes).ok() || call.ShouldStop();
        }) {}
  MeteredWork(const MeteredWork&) = delete;
  MeteredWork& operator=(const MeteredWork&) = delete;

  // Claims at once what the work is likely to need.
  absl::Status Expect(int64_t bytes) { return hold_.Set(least_bytes_ = bytes); }

  WorkBudget& budget() { return budget_; }
  bool stopped() const { return stopped_; }

 private:
  Hold hold_;
  int64_t least_bytes_ = 0;
  bool stopped_ = false;
  WorkBudget budget_;
};

}  // namespace tilesmith
