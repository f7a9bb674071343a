// What the vendor's TPipe manages on one core: its memories, event ids and queues.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "core/emulator/core.h"
#include "core/emulator/include/emulator_runtime.h"

namespace tilesmith::emulator {

class TPipe {
 public:
  explicit TPipe(Core& core) : core_(core) {}

  void Open();
  void Close();
  void ResetState();

  Tensor InitBuffer(Scope scope, int64_t bytes);
  Tensor Slice(Tensor buffer, int64_t offset, int64_t bytes) const;
  Tensor StaticTensor(Scope scope, Type type, int64_t address, int64_t bytes);
  // A tensor at a raw address in UB, bounded by the buffer that holds it.
  Tensor At(Type type, int64_t address) const;
  // For the calls that keep their own data at the top of UB.
  void CheckLibraryHasItsUb() const;

  // The lowest free id.
  int FreeEventId(Event event, bool take);
  void ReleaseEventId(Event event, int id);

  int InitQueue(Scope scope, Event filled, int depth, int copies, int64_t bytes);
  Tensor AllocTensor(int queue);
  void EnQue(int queue, const Tensor& tensor);
  Tensor DeQue(int queue);
  void FreeTensor(int queue, const Tensor& tensor);

 private:
  struct Slot {
    Tensor tensor;
    enum class State : uint8_t { kFree, kHeld, kQueued } state = State::kFree;
    // The flag that was set when the slot was queued or freed.
    std::optional<int> id;
  };
  struct Queue {
    Event Emptied() const { return {filled.to, filled.from}; }

    Event filled;
    int depth;
    std::vector<Slot> slots;
    std::deque<int> queued;
    int next = 0;
  };

  void CheckOpen() const;
  // How many ids of M_MTE1 the library keeps set while the TPipe is open.
  int HeldIds() const;
  Tensor Claim(const Tensor& tensor);
  uint8_t& TakenIds(Event event);
  Queue& QueueOf(int queue);
  int HeldSlot(const Queue& queue, const Tensor& tensor) const;
  void Signal(Event event, Slot& slot);
  void Await(Event event, Slot& slot);

  Core& core_;
  bool is_open_ = false;
  bool has_static_tensors_ = false;
  // The end of the highest buffer in UB.
  int64_t used_ub_bytes_ = 0;
  std::array<int64_t, kScopes> next_addresses_ = {};
  std::vector<Tensor> buffers_;
  std::vector<Queue> queues_;
  std::array<uint8_t, kPipes * kPipes> taken_ids_ = {};
};

}  // namespace tilesmith::emulator
