// Qualifiers, scalar types, launches and synchronisation.
#pragma once

#include <cstddef>
#include <cstdint>

#include "emulator_numbers.h"
#include "emulator_runtime.h"

// The emulator reads a kernel's type from the text, before it is compiled.
#define __global__
#define __vector__
#define __cube__
#define __mix__(cubes, vectors)
#define __schedmode__(mode)
#define __aicore__
#define __gm__
#define __ubuf__
#define GM_ADDR uint8_t*
// The vendor's compiler builds a kernel once for each kind of core. Here one build serves both.
#define ASCEND_IS_AIC (tilesmith_runtime->Locate(::tilesmith::emulator::Site()).is_cube)
#define ASCEND_IS_AIV (!ASCEND_IS_AIC)
#define KERNEL_TASK_TYPE_DEFAULT(type) \
  tilesmith_runtime->SetKernelType(::tilesmith::emulator::Site(), type)

// The emulator sets this before it calls an entry.
extern "C" {
[[gnu::used]] inline tilesmith::emulator::Runtime* tilesmith_runtime = nullptr;
}

inline constexpr tilesmith::emulator::KernelType KERNEL_TYPE_AIV_ONLY = {0, 1, false};
inline constexpr tilesmith::emulator::KernelType KERNEL_TYPE_AIC_ONLY = {1, 0, false};
inline constexpr tilesmith::emulator::KernelType KERNEL_TYPE_MIX_AIV_1_0 = {0, 1, true};
inline constexpr tilesmith::emulator::KernelType KERNEL_TYPE_MIX_AIC_1_0 = {1, 0, true};
inline constexpr tilesmith::emulator::KernelType KERNEL_TYPE_MIX_AIC_1_1 = {1, 1, true};
inline constexpr tilesmith::emulator::KernelType KERNEL_TYPE_MIX_AIC_1_2 = {1, 2, true};

struct half {
  half() = default;
  template <typename T, typename = decltype(static_cast<double>(T()))>
  constexpr half(T value)
      : bits(tilesmith::emulator::Encode(tilesmith::emulator::kHalfFormat,
                                         static_cast<double>(value))) {}
  constexpr operator float() const { return tilesmith::emulator::DecodeHalf(bits); }
  constexpr half operator-() const { return -static_cast<float>(*this); }
  uint16_t bits;
};

struct bfloat16_t {
  bfloat16_t() = default;
  template <typename T, typename = decltype(static_cast<double>(T()))>
  constexpr bfloat16_t(T value)
      : bits(tilesmith::emulator::Encode(tilesmith::emulator::kBfloat16Format,
                                         static_cast<double>(value))) {}
#if __NPU_ARCH__ == 3510
  constexpr operator float() const { return tilesmith::emulator::DecodeBfloat16(bits); }
#endif
  uint16_t bits;
};

namespace AscendC {
// Two to a byte, the first in its low bits.
struct int4b_t {};
}  // namespace AscendC

enum pipe_t { PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_MTE1, PIPE_M, PIPE_FIX, PIPE_ALL };
// clang-format off
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
// clang-format on

namespace tilesmith::emulator {

template <typename T>
struct TypeOf;
#define TILESMITH_TYPE(T, name)               \
  template <>                                 \
  struct TypeOf<T> {                          \
    static constexpr Type kType = Type::name; \
  }
TILESMITH_TYPE(bool, kBool);
TILESMITH_TYPE(AscendC::int4b_t, kInt4);
TILESMITH_TYPE(int8_t, kInt8);
TILESMITH_TYPE(uint8_t, kUint8);
TILESMITH_TYPE(int16_t, kInt16);
TILESMITH_TYPE(uint16_t, kUint16);
TILESMITH_TYPE(int32_t, kInt32);
TILESMITH_TYPE(uint32_t, kUint32);
TILESMITH_TYPE(int64_t, kInt64);
TILESMITH_TYPE(uint64_t, kUint64);
TILESMITH_TYPE(half, kHalf);
TILESMITH_TYPE(bfloat16_t, kBfloat16);
TILESMITH_TYPE(float, kFloat);
TILESMITH_TYPE(double, kDouble);
#undef TILESMITH_TYPE

template <typename T>
uint64_t ToBits(const T& value) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <typename T>
T FromBits(uint64_t bits) {
  T value;
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

// What `kernel<<<blocks, nullptr, stream>>>(...)` becomes.
template <typename Closure>
void Launch(Site site, Closure closure, uint32_t blocks, void* /*control*/ = nullptr,
            void* /*stream*/ = nullptr) {
  tilesmith_runtime->Launch(
      site, blocks, [](void* kernel) { (*static_cast<Closure*>(kernel))(); }, &closure);
}

// What `__mix__(cubes, vectors)` becomes, as the kernel's first statement.
template <int kCubes, int kVectors>
void Mix(Site site = Site()) {
  static_assert(kCubes == 1 ? kVectors >= 0 && kVectors <= 2 : kCubes == 0 && kVectors == 1,
                "__mix__ takes (0, 1), (1, 0), (1, 1) or (1, 2)");
  tilesmith_runtime->SetKernelType(site, {kCubes, kVectors, true});
}

}  // namespace tilesmith::emulator

#define TILESMITH_SITE ::tilesmith::emulator::Site site = ::tilesmith::emulator::Site()

namespace AscendC {
namespace emu = ::tilesmith::emulator;

// The high digit is the pipe that sets the flag, and the low digit the pipe that waits.
// clang-format off
enum class HardEvent : uint8_t {
  S_V = 0x01, S_MTE2 = 0x02, S_MTE3 = 0x03,
  V_S = 0x10, V_MTE2 = 0x12, V_MTE3 = 0x13,
  MTE2_S = 0x20, MTE2_V = 0x21, MTE2_MTE3 = 0x23,
  MTE3_S = 0x30, MTE3_V = 0x31, MTE3_MTE2 = 0x32,
  MTE2_MTE1 = 0x24, MTE2_M = 0x25, MTE2_FIX = 0x26, MTE3_MTE1 = 0x34,
  MTE1_MTE2 = 0x42, MTE1_MTE3 = 0x43, MTE1_M = 0x45, MTE1_FIX = 0x46,
  M_MTE2 = 0x52, M_MTE1 = 0x54, M_FIX = 0x56,
  FIX_MTE2 = 0x62, FIX_MTE3 = 0x63, FIX_MTE1 = 0x64, FIX_M = 0x65,
};
// clang-format on
using TEventID = int8_t;

constexpr emu::Event EventOf(HardEvent event) {
  const auto pipes = static_cast<int>(event);
  return {static_cast<emu::Pipe>(pipes >> 4), static_cast<emu::Pipe>(pipes & 15)};
}

template <HardEvent event>
void SetFlag(int32_t id, TILESMITH_SITE) {
  tilesmith_runtime->SetFlag(site, EventOf(event), id);
}
template <HardEvent event>
void WaitFlag(int32_t id, TILESMITH_SITE) {
  tilesmith_runtime->WaitFlag(site, EventOf(event), id);
}
template <pipe_t pipe>
void PipeBarrier(TILESMITH_SITE) {
  tilesmith_runtime->Barrier(site, static_cast<emu::Pipe>(pipe));
}
template <uint8_t mode, pipe_t pipe>
void CrossCoreSetFlag(uint16_t id, TILESMITH_SITE) {
  tilesmith_runtime->SetCrossCoreFlag(site, mode, static_cast<emu::Pipe>(pipe), id);
}
template <uint8_t mode = 0, pipe_t pipe = PIPE_S>
void CrossCoreWaitFlag(uint16_t id, TILESMITH_SITE) {
  tilesmith_runtime->WaitCrossCoreFlag(site, mode, static_cast<emu::Pipe>(pipe), id);
}
template <bool isAIVOnly = true>
void SyncAll(TILESMITH_SITE) {
  tilesmith_runtime->SyncAll(site, isAIVOnly);
}

inline int64_t GetBlockIdx(TILESMITH_SITE) { return tilesmith_runtime->Locate(site).index; }
inline int64_t GetBlockNum(TILESMITH_SITE) { return tilesmith_runtime->Locate(site).blocks; }
inline int64_t GetTaskRatio(TILESMITH_SITE) { return tilesmith_runtime->Locate(site).ratio; }
inline int64_t GetSubBlockNum(TILESMITH_SITE) { return GetTaskRatio(site); }
inline int64_t GetSubBlockIdx(TILESMITH_SITE) { return GetBlockIdx(site) % GetTaskRatio(site); }
inline void InitSocState(TILESMITH_SITE) { tilesmith_runtime->ResetState(site); }

template <int8_t first, int8_t last>
int64_t GetCtrlSpr(TILESMITH_SITE) {
  static_assert(first == 48 && last == 48, "only CTRL[48] is emulated");
  return tilesmith_runtime->SaturationOf(site).floats ? 0 : 1;
}
template <int8_t first, int8_t last>
void SetCtrlSpr(int64_t value, TILESMITH_SITE) {
  static_assert(first == 48 && last == 48, "only CTRL[48] is emulated");
  tilesmith_runtime->SaturationOf(site).floats = value % 2 == 0;
}

#if __NPU_ARCH__ == 2201
enum class SaturationMode : uint8_t { FLOAT, CAST };
template <SaturationMode mode>
bool GetSaturationFlag(TILESMITH_SITE) {
  const emu::Saturation& saturation = tilesmith_runtime->SaturationOf(site);
  return mode == SaturationMode::FLOAT ? saturation.floats : saturation.casts;
}
template <SaturationMode mode>
void SetSaturationFlag(bool saturates, TILESMITH_SITE) {
  emu::Saturation& saturation = tilesmith_runtime->SaturationOf(site);
  (mode == SaturationMode::FLOAT ? saturation.floats : saturation.casts) = saturates;
}
#endif

// ToFloat and ToBfloat16 are the names of these two before CANN 9.
inline float Cast(const bfloat16_t& value) { return emu::DecodeBfloat16(value.bits); }
inline bfloat16_t Cast(const float& value) { return value; }
inline float ToFloat(const bfloat16_t& value) { return Cast(value); }
inline bfloat16_t ToBfloat16(const float& value) { return value; }

inline constexpr uint16_t ONE_BLK_SIZE = 32;
inline constexpr uint16_t ONE_REPEAT_BYTE_SIZE = 256;

}  // namespace AscendC
