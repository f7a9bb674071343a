#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/limits.h"
#include "core/base/work.h"
#include "core/platform/catalogue.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

// A request once it is decoded, as Protobuf's arena counts it.
inline constexpr int64_t kMaxDecodedBytes = int64_t{64} << 20;
// These two are of the wire form: any reply, and the `topK` plans for one shape.
inline constexpr int64_t kMaxReplyBytes = int64_t{32} << 20;
inline constexpr int64_t kMaxPlansBytes = int64_t{8} << 20;

inline constexpr const char* kDefaultKernelName = "kernel";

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
  // What the calls that work side by side may hold together. One that needs more than a quarter of
  // it is heavy, and heavy calls take turns. Replies share half as much again in the same way.
  int64_t light_calls_bytes = int64_t{32} << 20;
  // Runs between two heavy calls: the time to give free memory back to the system.
  std::function<void()> after_heavy_call;
};

struct CacheStats {
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t evictions = 0;
  int64_t bytes = 0;
};

// Totals since the engine was made, but for the caches' bytes and the calls waiting.
struct EngineStats {
  CacheStats kernel_cache;
  CacheStats plan_cache;
  int64_t searches = 0;
  int64_t candidates = 0;
  int64_t compiles = 0;
  int64_t calls_waiting = 0;
};

enum class Method : uint8_t {
  kTile,
  kBatchTile,
  kDescribeKernel,
  kGenerateKernel,
  kComputeOccupancy,
  kPlanCall,
  kListPlatforms,
  kListOps,
  kPlanModel,
};
inline constexpr std::array<absl::string_view, 9> kMethodNames = {
    "Tile",     "BatchTile",     "DescribeKernel", "GenerateKernel", "ComputeOccupancy",
    "PlanCall", "ListPlatforms", "ListOps",        "PlanModel"};

// A response in the wire form, with maps sorted, so that equal requests get equal bytes.
struct Reply {
  std::string Join() const;

  std::vector<std::string> pieces;
  // For a batch: the code of each item.
  std::vector<absl::StatusCode> item_codes;
  // Counts the bytes against the engine's bound until it is dropped, which must be before the
  // engine is. Other calls may wait for that.
  std::shared_ptr<const void> claim;
};

// TilingService without the transport: what the daemon serves and clients embed. Failures carry a
// v1::ErrorDetail (see core/base/error.h). `should_stop` ends a compile, a search or a wait with
// CANCELLED. Thread-safe.
class Engine {
 public:
  explicit Engine(EngineOptions options = {});
  ~Engine();

  absl::StatusOr<v1::TileResponse> Tile(const v1::TileRequest& request,
                                        const StopCheck& should_stop = {}) const;
  absl::StatusOr<v1::BatchTileResponse> BatchTile(const v1::BatchTileRequest& request,
                                                  const StopCheck& should_stop = {}) const;
  absl::StatusOr<v1::DescribeKernelResponse> DescribeKernel(
      const v1::DescribeKernelRequest& request, const StopCheck& should_stop = {}) const;
  absl::StatusOr<v1::GenerateKernelResponse> GenerateKernel(
      const v1::GenerateKernelRequest& request, const StopCheck& should_stop = {}) const;
  absl::StatusOr<v1::PlanModelResponse> PlanModel(const v1::PlanModelRequest& request,
                                                  const StopCheck& should_stop = {}) const;
  absl::StatusOr<v1::ComputeOccupancyResponse> ComputeOccupancy(
      const v1::ComputeOccupancyRequest& request, const StopCheck& should_stop = {}) const;
  absl::StatusOr<v1::PlanCallResponse> PlanCall(const v1::PlanCallRequest& request,
                                                const StopCheck& should_stop = {}) const;
  absl::StatusOr<v1::ListPlatformsResponse> ListPlatforms(const v1::ListPlatformsRequest& request,
                                                          const StopCheck& should_stop = {}) const;
  absl::StatusOr<v1::ListOpsResponse> ListOps(const v1::ListOpsRequest& request,
                                              const StopCheck& should_stop = {}) const;

  // Any method, on the wire forms.
  absl::StatusOr<Reply> Serve(Method method, absl::string_view request,
                              const StopCheck& should_stop = {}) const;

  const Catalogue& catalogue() const;
  EngineStats stats() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tilesmith
