#include "core/emulator/tpipe.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/emulator/instructions.h"

namespace tilesmith::emulator {
namespace {

constexpr int kMostBuffers = 64;
constexpr int64_t kLibraryUbStart = 184 * 1024;
constexpr Event kL0Freed = {Pipe::kM, Pipe::kMte1};

}  // namespace

void TPipe::CheckOpen() const {
  if (!is_open_) core_.Fail(FaultKind::kResource, "needs a TPipe");
}

int TPipe::HeldIds() const { return core_.id().is_cube ? 3 : 0; }

void TPipe::Open() {
  if (is_open_) core_.Fail(FaultKind::kResource, "is the kernel's second; it may have one");
  if (has_static_tensors_)
    core_.Fail(FaultKind::kResource, "cannot be mixed with static addresses");
  is_open_ = true;
  ResetState();
  for (int i = 0; i < HeldIds(); ++i) core_.SetFlag(kL0Freed, FreeEventId(kL0Freed, true));
}

void TPipe::Close() {
  for (Queue& queue : queues_) {
    for (Slot& slot : queue.slots)
      if (slot.state == Slot::State::kFree) Await(queue.Emptied(), slot);
  }
  for (int id = 0; id < HeldIds(); ++id) core_.WaitFlag(kL0Freed, id);
  core_.Barrier(Pipe::kAll);
  is_open_ = false;
  next_addresses_ = {};
  buffers_.clear();
  queues_.clear();
  taken_ids_ = {};
}

void TPipe::ResetState() {
  core_.mask = {};
  if (core_.arch() == Arch::k3510) core_.deq_scale = 1;
}

Tensor TPipe::Claim(const Tensor& tensor) {
  if (const int64_t most = core_.machine().Capacity(tensor.scope); tensor.end > most) {
    core_.Fail(FaultKind::kBounds, "takes ", NameOf(tensor.scope), " to ", tensor.end,
               " B, but it has ", most);
  }
  if (tensor.scope == Scope::kUb) used_ub_bytes_ = std::max(used_ub_bytes_, tensor.end);
  return tensor;
}

Tensor TPipe::InitBuffer(Scope scope, int64_t bytes) {
  CheckOpen();
  if (std::ssize(buffers_) == kMostBuffers)
    core_.Fail(FaultKind::kResource, "asks for more than a TPipe's ", kMostBuffers, " buffers");
  int64_t& end = next_addresses_[static_cast<int>(scope)];
  const int64_t begin = end;
  end += DivideUp(bytes, kBlockBytes) * kBlockBytes;
  buffers_.push_back(Claim({Type::kUint8, scope, begin, begin, end, end - begin}));
  return buffers_.back();
}

Tensor TPipe::Slice(Tensor buffer, int64_t offset, int64_t bytes) const {
  if (buffer.scope == Scope::kNone)
    core_.Fail(FaultKind::kResource, "uses a TBuf before its InitBuffer");
  if (offset + bytes > buffer.bytes) {
    core_.Fail(FaultKind::kBounds, "asks for bytes [", offset, ", ", offset + bytes,
               ") of a buffer that has ", buffer.bytes);
  }
  buffer.address += offset;
  buffer.bytes = bytes;
  core_.CheckAligned("offset", buffer);
  return buffer;
}

Tensor TPipe::StaticTensor(Scope scope, Type type, int64_t address, int64_t bytes) {
  if (is_open_)
    core_.Fail(FaultKind::kResource, "at a static address cannot be mixed with a TPipe");
  const Tensor tensor = {type, scope, address, address, address + bytes, bytes};
  core_.CheckAligned("address", tensor);
  core_.CheckAligned("size", {.address = bytes});
  core_.CheckRange("size", bytes, 1, INT32_MAX);
  has_static_tensors_ = true;
  return Claim(tensor);
}

Tensor TPipe::At(Type type, int64_t address) const {
  for (const Tensor& buffer : buffers_) {
    if (buffer.scope == Scope::kUb && address >= buffer.begin && address < buffer.end)
      return {type, Scope::kUb, address, buffer.begin, buffer.end};
  }
  return {type, Scope::kUb, address, 0, used_ub_bytes_};
}

void TPipe::CheckLibraryHasItsUb() const {
  if (core_.arch() == Arch::k2201 && used_ub_bytes_ > kLibraryUbStart) {
    core_.Fail(FaultKind::kBounds, "overwrites UB from ", kLibraryUbStart,
               " B up, which the library keeps for itself, but the kernel's buffers end at ",
               used_ub_bytes_);
  }
}

uint8_t& TPipe::TakenIds(Event event) {
  CheckOpen();
  return taken_ids_[static_cast<int>(event.from) * kPipes + static_cast<int>(event.to)];
}

int TPipe::FreeEventId(Event event, bool take) {
  uint8_t& taken = TakenIds(event);
  const int id = std::countr_one(taken);
  if (id == kEventIds) {
    core_.Fail(FaultKind::kResource, "needs an id of ", NameOf(event.from), "_", NameOf(event.to),
               ", but all ", kEventIds, " are taken");
  }
  if (take) taken |= 1 << id;
  return id;
}

void TPipe::ReleaseEventId(Event event, int id) {
  core_.CheckRange("event id", id, 0, kEventIds - 1);
  uint8_t& taken = TakenIds(event);
  if ((taken >> id & 1) == 0) core_.Fail(FaultKind::kResource, "frees id ", id, ", which is free");
  taken &= ~(1 << id);
}

int TPipe::InitQueue(Scope scope, Event filled, int depth, int copies, int64_t bytes) {
  core_.CheckRange("a number of buffers", copies, 1, kMostBuffers);
  Queue queue = {.filled = filled, .depth = depth};
  for (int i = 0; i < copies; ++i) queue.slots.push_back({InitBuffer(scope, bytes)});
  queues_.push_back(queue);
  return std::ssize(queues_) - 1;
}

TPipe::Queue& TPipe::QueueOf(int queue) {
  if (queue < 0 || queue >= std::ssize(queues_))
    core_.Fail(FaultKind::kResource, "uses a TQue before its InitBuffer");
  return queues_[queue];
}

int TPipe::HeldSlot(const Queue& queue, const Tensor& tensor) const {
  const auto slot = std::ranges::find_if(queue.slots, [&](const Slot& each) {
    return each.tensor.begin == tensor.begin && each.state == Slot::State::kHeld;
  });
  if (slot == queue.slots.end())
    core_.Fail(FaultKind::kResource, "needs a tensor from this queue's AllocTensor or DeQue");
  return slot - queue.slots.begin();
}

void TPipe::Signal(Event event, Slot& slot) {
  if (event.from == event.to) {
    core_.Barrier(event.from);
    return;
  }
  slot.id = FreeEventId(event, true);
  core_.SetFlag(event, *slot.id);
}

void TPipe::Await(Event event, Slot& slot) {
  if (!slot.id.has_value()) return;
  core_.WaitFlag(event, *slot.id);
  ReleaseEventId(event, *slot.id);
  slot.id.reset();
}

Tensor TPipe::AllocTensor(int queue) {
  Queue& from = QueueOf(queue);
  for (int tries = 0; tries < std::ssize(from.slots); ++tries) {
    Slot& slot = from.slots[from.next];
    from.next = (from.next + 1) % std::ssize(from.slots);
    if (slot.state != Slot::State::kFree) continue;
    Await(from.Emptied(), slot);
    slot.state = Slot::State::kHeld;
    return slot.tensor;
  }
  core_.Fail(FaultKind::kDeadlock, "waits for a free buffer, but the queue has none");
}

void TPipe::EnQue(int queue, const Tensor& tensor) {
  Queue& to = QueueOf(queue);
  if (std::ssize(to.queued) >= to.depth)
    core_.Fail(FaultKind::kResource, "exceeds the queue's depth of ", to.depth);
  to.queued.push_back(HeldSlot(to, tensor));
  Slot& slot = to.slots[to.queued.back()];
  slot.state = Slot::State::kQueued;
  Signal(to.filled, slot);
}

Tensor TPipe::DeQue(int queue) {
  Queue& from = QueueOf(queue);
  if (from.queued.empty()) core_.Fail(FaultKind::kResource, "finds its queue empty");
  Slot& slot = from.slots[from.queued.front()];
  from.queued.pop_front();
  Await(from.filled, slot);
  slot.state = Slot::State::kHeld;
  return slot.tensor;
}

void TPipe::FreeTensor(int queue, const Tensor& tensor) {
  Queue& to = QueueOf(queue);
  Slot& slot = to.slots[HeldSlot(to, tensor)];
  slot.state = Slot::State::kFree;
  Signal(to.Emptied(), slot);
}

}  // namespace tilesmith::emulator
