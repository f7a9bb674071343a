// Tensors, and the TPipe, buffers and queues that they come from.
#pragma once

#include <cstdint>

#include "emulator_kernel.h"

namespace AscendC {

enum class TPosition : uint8_t { VECIN, VECOUT, VECCALC, A1, B1, C1, A2, B2, C2, CO1, C2PIPE2GM };
using QuePosition = TPosition;

// A position's memory, the pipe that fills a queue there, and the pipe that empties it.
struct PositionTraits {
  emu::Scope scope;
  emu::Pipe writer;
  emu::Pipe reader;
};
constexpr PositionTraits TraitsOf(TPosition position) {
  using emu::Pipe, emu::Scope;
  constexpr PositionTraits kTraits[] = {
      {Scope::kUb, Pipe::kMte2, Pipe::kV},        // VECIN
      {Scope::kUb, Pipe::kV, Pipe::kMte3},        // VECOUT
      {Scope::kUb, Pipe::kV, Pipe::kV},           // VECCALC
      {Scope::kL1, Pipe::kMte2, Pipe::kMte1},     // A1
      {Scope::kL1, Pipe::kMte2, Pipe::kMte1},     // B1
      {Scope::kL1, Pipe::kMte2, Pipe::kMte1},     // C1
      {Scope::kL0A, Pipe::kMte1, Pipe::kM},       // A2
      {Scope::kL0B, Pipe::kMte1, Pipe::kM},       // B2
      {Scope::kBias, Pipe::kMte1, Pipe::kM},      // C2
      {Scope::kL0C, Pipe::kM, Pipe::kFix},        // CO1
      {Scope::kFixpipe, Pipe::kFix, Pipe::kFix},  // C2PIPE2GM
  };
  return kTraits[static_cast<int>(position)];
}

template <typename T>
class LocalTensor {
 public:
  using PrimType = T;

  LocalTensor() { raw.type = emu::TypeOf<T>::kType; }
  explicit LocalTensor(const emu::Tensor& tensor) : raw(tensor) {
    raw.type = emu::TypeOf<T>::kType;
  }
  LocalTensor(TPosition position, uint32_t address, uint32_t elements, TILESMITH_SITE)
      : raw(tilesmith_runtime->StaticTensor(site, TraitsOf(position).scope, emu::TypeOf<T>::kType,
                                            address, elements * sizeof(T))) {}

  LocalTensor operator[](uint32_t offset) const {
    LocalTensor rest = *this;
    const int64_t bytes = raw.type == emu::Type::kInt4 ? offset / 2 : offset * sizeof(T);
    rest.raw.address += bytes;
    rest.raw.bytes -= bytes;
    return rest;
  }
  template <typename U>
  LocalTensor<U> ReinterpretCast() const {
    return LocalTensor<U>(raw);
  }
  T GetValue(uint32_t index, TILESMITH_SITE) const {
    return emu::FromBits<T>(tilesmith_runtime->GetValue(site, (*this)[index].raw));
  }
  template <typename S>
  void SetValue(uint32_t index, S value, TILESMITH_SITE) const {
    tilesmith_runtime->SetValue(site, (*this)[index].raw, emu::ToBits(static_cast<T>(value)));
  }
  uint64_t GetPhyAddr(uint32_t offset = 0) const { return raw.address + offset * sizeof(T); }
  uint32_t GetSize() const { return raw.bytes / sizeof(T); }
  void SetSize(uint32_t elements) { raw.bytes = elements * sizeof(T); }

  emu::Tensor raw;
};

template <typename T>
class GlobalTensor {
 public:
  using PrimType = T;

  void SetGlobalBuffer(T* buffer, uint64_t elements = 0) {
    const auto address = reinterpret_cast<int64_t>(buffer);
    raw = {emu::TypeOf<T>::kType, emu::Scope::kGm, address, address};
    raw.bytes = elements * sizeof(T);
  }
  GlobalTensor operator[](uint64_t offset) const {
    GlobalTensor rest = *this;
    rest.raw.address += offset * sizeof(T);
    if (raw.bytes != 0) rest.raw.bytes -= offset * sizeof(T);
    return rest;
  }
#if __NPU_ARCH__ == 3510
  template <typename U>
  GlobalTensor<U> ReinterpretCast() const {
    GlobalTensor<U> cast;
    cast.raw = raw;
    cast.raw.type = emu::TypeOf<U>::kType;
    return cast;
  }
#endif
  T GetValue(uint64_t index, TILESMITH_SITE) const {
    return emu::FromBits<T>(tilesmith_runtime->GetValue(site, (*this)[index].raw));
  }
  void SetValue(uint64_t index, T value, TILESMITH_SITE) {
    tilesmith_runtime->SetValue(site, (*this)[index].raw, emu::ToBits(value));
  }
  const T* GetPhyAddr() const { return reinterpret_cast<T*>(raw.address); }
  T* GetPhyAddr(uint64_t offset) const { return reinterpret_cast<T*>(raw.address) + offset; }
  uint64_t GetSize() const { return raw.bytes / sizeof(T); }

  emu::Tensor raw;
};

enum class CacheLine : uint8_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint8_t { CACHELINE_ALL, CACHELINE_OUT };

template <typename T, CacheLine lines, DcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& tensor, TILESMITH_SITE) {
  tilesmith_runtime->CleanCache(site, tensor.raw, lines == CacheLine::ENTIRE_DATA_CACHE);
}

template <TPosition position = TPosition::VECCALC>
class TBuf {
 public:
  template <typename T>
  LocalTensor<T> Get(TILESMITH_SITE) {
    return GetWithOffset<T>(raw_.bytes / sizeof(T), 0, site);
  }
  template <typename T>
  LocalTensor<T> Get(uint32_t elements, TILESMITH_SITE) {
    return GetWithOffset<T>(elements, 0, site);
  }
  template <typename T>
  LocalTensor<T> GetWithOffset(uint32_t elements, uint32_t offset, TILESMITH_SITE) {
    return LocalTensor<T>(tilesmith_runtime->Slice(site, raw_, offset, elements * sizeof(T)));
  }

 private:
  friend class TPipe;
  emu::Tensor raw_;
};

template <TPosition from, TPosition to, int32_t depth>
class TQueBind {
 public:
  template <typename T>
  LocalTensor<T> AllocTensor(TILESMITH_SITE) {
    return LocalTensor<T>(tilesmith_runtime->AllocTensor(site, queue_));
  }
  template <typename T>
  bool EnQue(const LocalTensor<T>& tensor, TILESMITH_SITE) {
    tilesmith_runtime->EnQue(site, queue_, tensor.raw);
    return true;
  }
  template <typename T>
  LocalTensor<T> DeQue(TILESMITH_SITE) {
    return LocalTensor<T>(tilesmith_runtime->DeQue(site, queue_));
  }
  template <typename T>
  void FreeTensor(LocalTensor<T>& tensor, TILESMITH_SITE) {
    tilesmith_runtime->FreeTensor(site, queue_, tensor.raw);
  }

 private:
  friend class TPipe;
  static constexpr int kDepth = depth;
  static constexpr emu::Scope kScope = TraitsOf(from).scope;
  static constexpr emu::Event kFilled = {TraitsOf(from).writer, TraitsOf(to).reader};
  int queue_ = -1;
};

template <TPosition position, int32_t depth>
class TQue : public TQueBind<position, position, depth> {};

class TPipe {
 public:
  TPipe(TILESMITH_SITE) { tilesmith_runtime->OpenPipe(site); }
  ~TPipe() { tilesmith_runtime->ClosePipe(); }
  TPipe(const TPipe&) = delete;

  template <TPosition position>
  bool InitBuffer(TBuf<position>& buffer, uint32_t bytes, TILESMITH_SITE) {
    buffer.raw_ = tilesmith_runtime->InitBuffer(site, TraitsOf(position).scope, bytes);
    return true;
  }
  template <typename Queue>
  bool InitBuffer(Queue& queue, uint8_t copies, uint32_t bytes, TILESMITH_SITE) {
    queue.queue_ = tilesmith_runtime->InitQueue(site, Queue::kScope, Queue::kFilled, Queue::kDepth,
                                                copies, bytes);
    return true;
  }
  template <HardEvent event>
  TEventID AllocEventID(TILESMITH_SITE) {
    return tilesmith_runtime->FreeEventId(site, EventOf(event), true);
  }
  template <HardEvent event>
  void ReleaseEventID(TEventID id, TILESMITH_SITE) {
    tilesmith_runtime->ReleaseEventId(site, EventOf(event), id);
  }
  template <HardEvent event>
  TEventID FetchEventID(TILESMITH_SITE) {
    return FetchEventID(event, site);
  }
  TEventID FetchEventID(HardEvent event, TILESMITH_SITE) {
    return tilesmith_runtime->FreeEventId(site, EventOf(event), false);
  }
};

}  // namespace AscendC

// The runtime holds a TPipe's state, and faults if the core has none, so any address will do.
inline AscendC::TPipe* GetTPipePtr() {
  return reinterpret_cast<AscendC::TPipe*>(&tilesmith_runtime);
}
