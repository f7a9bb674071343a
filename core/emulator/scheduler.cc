#include "core/emulator/scheduler.h"

#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace tilesmith::emulator {
namespace {

// The flags that the vendor's SyncAll uses.
constexpr int kCubesArrived = 11;
constexpr int kVectorsArrived = 12;
constexpr int kAllArrived = 13;
constexpr int kSameKindArrived = 14;

// makecontext cannot pass a pointer. A run has its process to itself.
const std::function<void()>* launched_kernel = nullptr;

}  // namespace

std::unique_ptr<Seat> Scheduler::TakeSeat(CoreId id) {
  std::vector<std::unique_ptr<Seat>>& free = free_seats_[id.is_cube ? 1 : 0];
  if (!free.empty()) {
    std::unique_ptr<Seat> seat = std::move(free.back());
    free.pop_back();
    return seat;
  }
  auto seat = std::make_unique<Seat>();
  bool ok = seat->stack.data() != nullptr;
  for (int i = static_cast<int>(Scope::kUb); i < kScopes; ++i) {
    const auto scope = static_cast<Scope>(i);
    if (id.is_cube == (scope == Scope::kUb)) continue;
    const int64_t bytes = machine_.Capacity(scope);
    seat->pages.push_back(std::make_unique<Pages>(bytes));
    seat->memories[i] = std::make_unique<Memory>(seat->pages.back()->data(), bytes);
    ok = ok && seat->memories[i]->ok();
  }
  if (!ok) machine_.Fail(FaultKind::kCrash, machine_.report->site, id, "the host is out of memory");
  return seat;
}

std::unique_ptr<Task> Scheduler::Start(CoreId id) {
  auto task = std::make_unique<Task>(machine_, id, TakeSeat(id));
  getcontext(&task->context);
  task->context.uc_stack = {.ss_sp = task->seat->stack.data(), .ss_size = Seat::kStackBytes};
  task->context.uc_link = &scheduler_;
  launched_kernel = &kernel_;
  makecontext(&task->context, [] { (*launched_kernel)(); }, 0);
  return task;
}

void Scheduler::Resume(std::unique_ptr<Task> task) {
  running_ = task.get();
  machine_.report->core = task->core.id();
  task->wait.reset();
  swapcontext(&scheduler_, &task->context);
  machine_.report->core = {};
  if (task->wait.has_value()) {
    waiting_.push_back(std::move(task));
    return;
  }
  task->scalar_unit.CheckNotDirty();
  task->core.CheckNoFlagIsSet();
  for (const std::unique_ptr<Memory>& memory : task->seat->memories)
    if (memory != nullptr) memory->Reset();
  free_seats_[task->core.id().is_cube ? 1 : 0].push_back(std::move(task->seat));
}

void Scheduler::Run() {
  const Site site = machine_.report->site;
  machine_.first_step = machine_.steps.size();
  while (started_ < grid_.blocks * grid_.CoresInBlock() || !waiting_.empty()) {
    const auto ready = std::ranges::find_if(waiting_, [&](const std::unique_ptr<Task>& task) {
      return flags_.IsRaised(task->core.id(), task->wait->counter);
    });
    const int64_t resident = grid_.Resident(machine_.hardware) * grid_.CoresInBlock();
    if (ready != waiting_.end()) {
      std::unique_ptr<Task> task = std::move(*ready);
      waiting_.erase(ready);
      machine_.report->MoveTo(task->wait->site);
      Resume(std::move(task));
    } else if (started_ < grid_.blocks * grid_.CoresInBlock() && std::ssize(waiting_) < resident) {
      machine_.report->MoveTo(site);
      Resume(Start(grid_.CoreAt(started_++)));
    } else {
      machine_.report->MoveTo(waiting_[0]->wait->site);
      flags_.FailDeadlock(waiting_[0]->core, waiting_[0]->wait->counter);
    }
  }
  flags_.CheckNoneIsLeft(machine_);
  Report& report = *machine_.report;
  report.MoveTo(site);
  report.vector_cores = std::max(report.vector_cores, grid_.blocks * grid_.type.vectors);
  report.cube_cores = std::max(report.cube_cores, grid_.blocks * grid_.type.cubes);
}

void Scheduler::SetType(KernelType type) {
  const bool same_cores = type.cubes == grid_.type.cubes && type.vectors == grid_.type.vectors;
  const bool is_first = started_ == 1 && grid_.type.cubes == 0;
  grid_.type = type;
  if (same_cores) return;
  const Core& core = running_->core;
  if (!is_first || machine_.steps.size() > machine_.first_step)
    core.Fail(FaultKind::kResource, "must give its one type before its first instruction");
  if (machine_.hardware.cube_cores == 0)
    core.Fail(FaultKind::kResource, "needs cube cores, and the chip has none");
  started_ = 0;
  setcontext(&scheduler_);
}

void Scheduler::SetFlag(int mode, Pipe pipe, int id) {
  running_->scalar_unit.CheckNotDirty();
  flags_.Set(running_->core, mode, pipe, id);
}

void Scheduler::WaitFlag(int mode, Pipe pipe, int id) {
  Task& task = *running_;
  // The 910B class ignores the pipe, and stops issuing.
  if (machine_.arch == Arch::k2201) pipe = Pipe::kS;
  const int counter = flags_.CounterOf(task.core, mode, pipe, id);
  task.wait = {task.core.site(), counter};
  swapcontext(&task.context, &scheduler_);
  flags_.Take(task.core, pipe, counter);
}

void Scheduler::SyncAll(bool vector_cores_only) {
  using enum CrossCoreFlags::Mode;
  Core& core = running_->core;
  const bool is_cube = core.id().is_cube;
  if (vector_cores_only && is_cube && machine_.arch == Arch::k3510) return;
  core.Barrier(Pipe::kAll);
  const auto set = [&](int mode, int id) { SetFlag(mode, is_cube ? Pipe::kFix : Pipe::kMte3, id); };
  const auto wait = [&](int id) { WaitFlag(kSameKind, Pipe::kS, id); };
  if (vector_cores_only) {
    set(kSameKind, kSameKindArrived);
    wait(kSameKindArrived);
  } else if (is_cube) {
    wait(kVectorsArrived);
    set(kSameKind, kCubesArrived);
    wait(kCubesArrived);
    set(kCubeAndVectors, kAllArrived);
  } else {
    set(kCubeAndVectors, kVectorsArrived);
    wait(kAllArrived);
  }
}

}  // namespace tilesmith::emulator
