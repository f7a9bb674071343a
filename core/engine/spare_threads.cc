#include "core/engine/spare_threads.h"

#include <algorithm>
#include <future>
#include <vector>

#include "absl/cleanup/cleanup.h"

namespace tilesmith {
namespace {

// A short list is done before a new thread would pay for its start.
constexpr size_t kItemsPerThread = 16;

}  // namespace

void SpareThreads::ForEach(size_t count, const std::function<void(size_t)>& work) {
  const auto wanted = static_cast<int64_t>(std::max<size_t>(count / kItemsPerThread, 1) - 1);
  int64_t idle = idle_;
  while (!idle_.compare_exchange_weak(idle, idle - std::min(idle, wanted))) {
  }
  const int64_t borrowed = std::min(idle, wanted);
  const absl::Cleanup give_back = [&] { idle_ += borrowed; };

  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::future<void>> helpers(borrowed);
  for (std::future<void>& helper : helpers) {
    // Where no thread can start, the deferred call finds nothing left to do.
    helper = std::async(std::launch::async | std::launch::deferred, take_turns);
  }
  take_turns();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace tilesmith
