#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/limits.h"
#include "core/base/work.h"
#include "core/platform/catalogue.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

struct EngineOptions {
  Catalogue catalogue;
  // 0 turns a cache off. Caches never change an answer.
  int64_t kernel_cache_bytes = int64_t{128} << 20;
  int64_t plan_cache_bytes = int64_t{64} << 20;
  // Threads that all batches together may start, to work beside their callers'.
  int64_t batch_threads = 0;
  int64_t search_budget = kSearchBudget;
  // Off, the search tries every candidate: slow, and there to check the pruning against.
  bool prune = true;
};

struct CacheStats {
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t evictions = 0;
  int64_t bytes = 0;
};

// Totals since the engine was made, but for the caches' current bytes.
struct EngineStats {
  CacheStats kernel_cache;
  CacheStats plan_cache;
  int64_t searches = 0;
  int64_t candidates = 0;
};

// TilingService without the transport: what the daemon serves and clients embed. Failures carry a
// v1::ErrorDetail (see core/base/error.h). Thread-safe.
class Engine {
 public:
  explicit Engine(EngineOptions options = {});
  ~Engine();

  absl::StatusOr<v1::TileResponse> Tile(const v1::TileRequest& request,
                                        const StopCheck& should_stop = {}) const;
  // Tile on the wire forms, with maps sorted. It need not decode a known kernel or a cached plan.
  absl::StatusOr<std::string> TileEncoded(absl::string_view request,
                                          const StopCheck& should_stop = {}) const;
  absl::StatusOr<v1::BatchTileResponse> BatchTile(const v1::BatchTileRequest& request,
                                                  const StopCheck& should_stop = {}) const;
  absl::StatusOr<v1::DescribeKernelResponse> DescribeKernel(
      const v1::DescribeKernelRequest& request) const;
  absl::StatusOr<v1::ComputeOccupancyResponse> ComputeOccupancy(
      const v1::ComputeOccupancyRequest& request) const;
  absl::StatusOr<v1::PlanCallResponse> PlanCall(const v1::PlanCallRequest& request) const;
  absl::StatusOr<v1::ListPlatformsResponse> ListPlatforms(
      const v1::ListPlatformsRequest& request) const;
  absl::StatusOr<v1::ListOpsResponse> ListOps(const v1::ListOpsRequest& request) const;

  const Catalogue& catalogue() const;
  EngineStats stats() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tilesmith
