#include "core/emulator/scheduler.h"

#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace tilesmith::emulator {
namespace {

// makecontext cannot pass a pointer. A run has its process to itself.
const std::function<void()>* launched_kernel = nullptr;

}  // namespace

std::unique_ptr<Block> Scheduler::Start(int index) {
  if (free_seat_ == nullptr) free_seat_ = std::make_unique<Seat>(machine_.hardware.ub_bytes);
  if (!free_seat_->ub.ok() || free_seat_->stack.data() == nullptr)
    machine_.Fail(FaultKind::kCrash, machine_.report->site, index, "the host is out of memory");
  auto block = std::make_unique<Block>(machine_, index, std::move(free_seat_));
  getcontext(&block->context);
  block->context.uc_stack = {.ss_sp = block->seat->stack.data(), .ss_size = Seat::kStackBytes};
  block->context.uc_link = &scheduler_;
  launched_kernel = &kernel_;
  makecontext(&block->context, [] { (*launched_kernel)(); }, 0);
  return block;
}

void Scheduler::Resume(std::unique_ptr<Block> block) {
  running_ = block.get();
  machine_.report->core = block->core.index();
  block->waits_at.reset();
  swapcontext(&scheduler_, &block->context);
  machine_.report->core = -1;
  block->scalar_unit.CheckNotDirty();
  if (block->waits_at.has_value()) {
    waiting_.push_back(std::move(block));
    return;
  }
  block->core.CheckNoFlagIsSet();
  block->seat->ub.Reset(block->tpipe.used_bytes());
  free_seat_ = std::move(block->seat);
}

void Scheduler::Run() {
  const Site site = machine_.report->site;
  machine_.first_step = machine_.steps.size();
  machine_.report->cores_used =
      std::max(machine_.report->cores_used, std::min(block_count_, machine_.hardware.vector_cores));
  for (int index = 0; index < block_count_; ++index) {
    machine_.report->MoveTo(site);
    Resume(Start(index));
  }
  while (!waiting_.empty()) {
    if (std::ssize(waiting_) < block_count_) {
      machine_.Fail(FaultKind::kDeadlock, *waiting_[0]->waits_at, waiting_[0]->core.index(),
                    absl::StrCat("SyncAll waits for ", block_count_, " cores, but only ",
                                 waiting_.size(), " reach it"));
    }
    auto ended = std::make_shared<std::vector<uint32_t>>();
    for (const std::unique_ptr<Block>& block : waiting_) {
      const auto& times = block->core.ClockOf(Pipe::kS).own;
      ended->insert(ended->end(), times.begin(), times.end());
    }
    for (std::unique_ptr<Block>& block : std::exchange(waiting_, {})) {
      block->core.Learn({.all_cores = ended});
      machine_.report->MoveTo(*block->waits_at);
      Resume(std::move(block));
    }
  }
  machine_.report->MoveTo(site);
}

void Scheduler::SyncAll(bool vector_cores_only) {
  Block& block = *running_;
  if (type_ != KernelType::kMixed)
    block.core.Fail(FaultKind::kDeadlock, "needs a mixed kernel type, such as __mix__(0, 1)");
  if (!vector_cores_only)
    block.core.Fail(FaultKind::kDeadlock, "waits for cube cores, and the kernel has none");
  if (block_count_ > machine_.hardware.vector_cores) {
    block.core.Fail(FaultKind::kDeadlock, "waits for ", block_count_, " blocks, but only ",
                    machine_.hardware.vector_cores, " run at once");
  }
  block.core.Barrier(Pipe::kAll);
  block.waits_at = block.core.site();
  swapcontext(&block.context, &scheduler_);
}

}  // namespace tilesmith::emulator
