#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/engine/cache.h"
#include "core/engine/call_context.h"
#include "core/platform/catalogue.h"
#include "core/search/compiled_kernel.h"

namespace tilesmith {

struct KernelEntry {
  int64_t id = 0;  // Stands for the chip and the kernel in the keys of its plans.
  // Refusals are kept too, since one at the work limit is the dearest compile of all.
  absl::Status refusal;
  std::unique_ptr<CompiledKernel> kernel;
  int64_t bytes = 0;
  int64_t work = 0;  // What compiling it spent.
  std::vector<std::string> caller_variables;
};

// A kernel in use. Its memory counts against the cache, or else against the call.
struct KernelLease {
  Hold hold;
  std::shared_ptr<const KernelEntry> entry;
};

// Compiles kernels and keeps them. Thread-safe.
class KernelStore {
 public:
  // `catalogue` must outlive it.
  KernelStore(const Catalogue& catalogue, int64_t cache_bytes)
      : catalogue_(catalogue), cache_(cache_bytes) {}

  // Of the calls that want one kernel, one compiles it and the others wait. If that one is stopped,
  // another takes its place.
  absl::StatusOr<KernelLease> Find(const v1::Platform& platform, const v1::Kernel& kernel,
                                   const CallContext& call);

  // If a TileRequest on the wire starts with a platform and a kernel that have been compiled, takes
  // those off `request`. They then need no decoding. The entry may be a refusal.
  std::optional<KernelLease> TakeKnown(absl::string_view& request, const CallContext& call);

  CacheStats cache_stats() const { return cache_.stats(); }
  int64_t compiles() const { return compiles_; }

 private:
  absl::StatusOr<KernelLease> Add(const std::string& key, const v1::Platform& platform,
                                  const v1::Kernel& kernel, const CallContext& call);

  const Catalogue& catalogue_;
  Cache<KernelEntry> cache_;
  std::atomic<int64_t> compiles_ = 0;
  std::mutex mutex_;
  std::condition_variable compiled_;
  absl::flat_hash_set<absl::string_view> compiling_;
};

}  // namespace tilesmith
