// One launch of a kernel. Each core is a context with a stack of its own, which runs until it ends
// or has to wait for other cores.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/emulator/core.h"
#include "core/emulator/cross_core.h"
#include "core/emulator/include/emulator_runtime.h"
#include "core/emulator/memory.h"
#include "core/emulator/scalar_unit.h"
#include "core/emulator/tpipe.h"

namespace tilesmith::emulator {

// What a core needs only while it runs. One that has ended passes it on, as new pages are slow.
struct Seat {
  static constexpr int64_t kStackBytes = 1 << 20;

  Pages stack = Pages(kStackBytes);
  std::vector<std::unique_ptr<Pages>> pages;
  Memories memories;
};

// One core's run of the kernel.
struct Task {
  Task(Machine& machine, CoreId id, std::unique_ptr<Seat> its_seat)
      : seat(std::move(its_seat)), core(machine, id, seat->memories) {}

  struct Wait {
    Site site;
    int counter;
  };

  std::unique_ptr<Seat> seat;
  Core core;
  TPipe tpipe = TPipe(core);
  ScalarUnit scalar_unit = ScalarUnit(core);
  ucontext_t context = {};
  std::optional<Wait> wait;
};

class Scheduler {
 public:
  Scheduler(Machine& machine, int64_t blocks, std::function<void()> kernel)
      : machine_(machine), grid_{.blocks = blocks}, kernel_(std::move(kernel)) {}

  void Run();

  Task& running() const { return *running_; }
  const Grid& grid() const { return grid_; }
  // A kernel says its type only once it runs, so its first core starts as a vector core. If the
  // type has cube cores, that run is dropped and this does not return.
  void SetType(KernelType type);

  void SetFlag(int mode, Pipe pipe, int id);
  // Other cores run until the flag is raised.
  void WaitFlag(int mode, Pipe pipe, int id);
  void SyncAll(bool vector_cores_only);

 private:
  std::unique_ptr<Seat> TakeSeat(CoreId id);
  std::unique_ptr<Task> Start(CoreId id);
  // Runs the task until it ends, or else adds it to those that wait.
  void Resume(std::unique_ptr<Task> task);

  Machine& machine_;
  Grid grid_;
  std::function<void()> kernel_;
  CrossCoreFlags flags_ = CrossCoreFlags(grid_);

  ucontext_t scheduler_ = {};
  int64_t started_ = 0;
  Task* running_ = nullptr;
  std::vector<std::unique_ptr<Task>> waiting_;
  // For vector cores, and for cube cores.
  std::array<std::vector<std::unique_ptr<Seat>>, 2> free_seats_;
};

}  // namespace tilesmith::emulator
