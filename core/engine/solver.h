#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/engine/cache.h"
#include "core/engine/call_context.h"
#include "core/engine/engine.h"
#include "core/engine/kernel_store.h"

namespace tilesmith {

// A response in whichever of its forms are at hand: at least one.
struct Solution {
  v1::TileResponse Message() &&;
  std::string Bytes() const;

  Hold hold;
  std::optional<v1::TileResponse> message;
  std::shared_ptr<const std::string> bytes;
};

// Solves compiled kernels for one shape at a time, and keeps the plans. Thread-safe.
class Solver {
 public:
  // `options` must outlive it.
  explicit Solver(const EngineOptions& options)
      : options_(options), cache_(options.plan_cache_bytes) {}

  // It reads only the request's dims and options.
  absl::StatusOr<Solution> Solve(const KernelEntry& entry, const v1::TileRequest& request,
                                 const CallContext& call);

  // The same for one plan and with no cache, so that the `candidates` it adds do not depend on
  // earlier calls. The options have been checked.
  absl::StatusOr<v1::TileResponse> SolveAfresh(const KernelEntry& entry,
                                               const v1::TileRequest& request,
                                               const CallContext& call, int64_t& candidates);

  CacheStats cache_stats() const { return cache_.stats(); }
  int64_t searches() const { return searches_; }
  int64_t candidates() const { return candidates_; }

 private:
  absl::StatusOr<v1::TileResponse> Search(const KernelEntry& entry, absl::Span<const int64_t> dims,
                                          const v1::Options& options, const CallContext& call,
                                          int64_t* candidates = nullptr);
  absl::Status CheckPlansFit(const KernelEntry& entry, absl::Span<const int64_t> dims,
                             const v1::Options& options, const CallContext& call);

  const EngineOptions& options_;
  Cache<std::string> cache_;
  std::atomic<int64_t> searches_ = 0;
  std::atomic<int64_t> candidates_ = 0;
};

}  // namespace tilesmith
