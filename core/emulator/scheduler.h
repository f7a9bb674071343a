// One launch of a kernel. Each block is a context with a stack of its own, which runs until it ends
// or has to wait for other cores.
#pragma once

#include <ucontext.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/emulator/core.h"
#include "core/emulator/include/emulator_runtime.h"
#include "core/emulator/memory.h"
#include "core/emulator/scalar_unit.h"
#include "core/emulator/tpipe.h"

namespace tilesmith::emulator {

// What a block needs only while it runs. One that has ended passes it on, as new pages are slow.
struct Seat {
  static constexpr int64_t kStackBytes = 1 << 20;

  explicit Seat(int64_t ub_bytes) : ub_pages(ub_bytes), ub(ub_pages.data(), ub_bytes) {}

  Pages stack = Pages(kStackBytes);
  Pages ub_pages;
  Memory ub;
};

struct Block {
  Block(Machine& machine, int index, std::unique_ptr<Seat> its_seat)
      : seat(std::move(its_seat)), core(machine, index, seat->ub) {}

  std::unique_ptr<Seat> seat;
  Core core;
  TPipe tpipe = TPipe(core);
  ScalarUnit scalar_unit = ScalarUnit(core);
  ucontext_t context = {};
  // The SyncAll that it is held at.
  std::optional<Site> waits_at;
};

class Scheduler {
 public:
  Scheduler(Machine& machine, int64_t blocks, std::function<void()> kernel)
      : machine_(machine), block_count_(blocks), kernel_(std::move(kernel)) {}

  void Run();

  Block& running() const { return *running_; }
  int64_t block_count() const { return block_count_; }
  void set_type(KernelType type) { type_ = type; }
  // Returns once every block has called it.
  void SyncAll(bool vector_cores_only);

 private:
  std::unique_ptr<Block> Start(int index);
  // Runs the block until it ends, or else adds it to those that wait.
  void Resume(std::unique_ptr<Block> block);

  Machine& machine_;
  int64_t block_count_;
  std::function<void()> kernel_;
  KernelType type_ = KernelType::kVector;

  ucontext_t scheduler_ = {};
  Block* running_ = nullptr;
  std::vector<std::unique_ptr<Block>> waiting_;
  std::unique_ptr<Seat> free_seat_;
};

}  // namespace tilesmith::emulator
