// The vector calls' modes, masks and strides.
#pragma once

#include <cstdint>

#include "emulator_tensors.h"

namespace tilesmith::emulator {

// Stands for the vendor's two overloads: a number of lanes, or two words with a bit a lane.
template <typename Word>
struct MaskArgument {
  MaskArgument(uint64_t lanes) : extent{Extent::Form::kLanes, lanes} {}
  MaskArgument(Word* bits) : extent{Extent::Form::kBits, bits[0], bits[1]} {}
  Extent operator()(int64_t repeats, bool sets_mask) const {
    return {extent.form, extent.low, extent.high, repeats, sets_mask};
  }
  Extent extent;
};
using Mask = MaskArgument<uint64_t>;
using ConstMask = MaskArgument<const uint64_t>;

inline Extent Count(int64_t count, bool sets_mask = true) {
  return {Extent::Form::kCount, static_cast<uint64_t>(count), 0, 1, sets_mask};
}

inline Extent Repeats(int64_t repeats) { return {Extent::Form::kLanes, 0, 0, repeats, false}; }

template <typename T>
Operand Scalar(const T& value) {
  return {{TypeOf<T>::kType}, 0, 0, Operand::Kind::kScalar, ToBits(value)};
}

}  // namespace tilesmith::emulator

namespace AscendC {

// clang-format off
enum class RoundMode : uint8_t { CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD };
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class ReduceOrder : uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };
// clang-format on
enum class ReduceType : uint8_t { SUM, MAX, MIN };
enum class MaskMode : uint8_t { NORMAL, COUNTER };

inline constexpr uint64_t MASK_PLACEHOLDER = 0;

inline void SetMaskCount(TILESMITH_SITE) { tilesmith_runtime->SetCounterMode(site, true); }
inline void SetMaskNorm(TILESMITH_SITE) { tilesmith_runtime->SetCounterMode(site, false); }
template <typename T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low, TILESMITH_SITE) {
  tilesmith_runtime->SetMask(site, emu::TypeOf<T>::kType, {emu::Extent::Form::kBits, low, high});
}
template <typename T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int32_t lanes, TILESMITH_SITE) {
  const auto form =
      mode == MaskMode::COUNTER ? emu::Extent::Form::kCount : emu::Extent::Form::kLanes;
  tilesmith_runtime->SetMask(site, emu::TypeOf<T>::kType, {form, static_cast<uint64_t>(lanes)});
}
inline void ResetMask(TILESMITH_SITE) { SetVectorMask<half>(~uint64_t{0}, ~uint64_t{0}, site); }
inline void SetDeqScale(half scale, TILESMITH_SITE) { tilesmith_runtime->SetDeqScale(site, scale); }

struct BinaryRepeatParams {
  BinaryRepeatParams() {}
  BinaryRepeatParams(uint8_t dst_block, uint8_t src0_block, uint8_t src1_block, uint8_t dst_repeat,
                     uint8_t src0_repeat, uint8_t src1_repeat)
      : dstBlkStride(dst_block),
        src0BlkStride(src0_block),
        src1BlkStride(src1_block),
        dstRepStride(dst_repeat),
        src0RepStride(src0_repeat),
        src1RepStride(src1_repeat) {}
  uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
  uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
};

struct UnaryRepeatParams {
  UnaryRepeatParams() {}
  UnaryRepeatParams(uint16_t dst_block, uint16_t src_block, uint8_t dst_repeat, uint8_t src_repeat)
      : dstBlkStride(dst_block),
        srcBlkStride(src_block),
        dstRepStride(dst_repeat),
        srcRepStride(src_repeat) {}
  uint16_t dstBlkStride = 1, srcBlkStride = 1;
  uint8_t dstRepStride = 8, srcRepStride = 8;
};

struct CopyRepeatParams {
  CopyRepeatParams() {}
  CopyRepeatParams(uint16_t dst_block, uint16_t src_block, uint16_t dst_repeat, uint16_t src_repeat)
      : dstStride(dst_block),
        srcStride(src_block),
        dstRepeatSize(dst_repeat),
        srcRepeatSize(src_repeat) {}
  uint16_t dstStride = 0, srcStride = 0, dstRepeatSize = 8, srcRepeatSize = 8;
};

struct BrcbRepeatParams {
  BrcbRepeatParams() {}
  BrcbRepeatParams(uint16_t block, uint16_t repeat) : dstBlkStride(block), dstRepStride(repeat) {}
  uint16_t dstBlkStride = 1, dstRepStride = 8;
};

struct GatherMaskParams {
  GatherMaskParams() {}
  GatherMaskParams(uint8_t src_block, uint16_t repeats, uint16_t src_repeat, uint8_t pattern_repeat)
      : src0BlockStride(src_block),
        repeatTimes(repeats),
        src0RepeatStride(src_repeat),
        src1RepeatStride(pattern_repeat) {}
  uint8_t src0BlockStride = 1;
  uint16_t repeatTimes = 0;
  uint16_t src0RepeatStride = 8;
  uint8_t src1RepeatStride = 8;
};

struct TransDataTo5HDParams {
  constexpr TransDataTo5HDParams() = default;
  constexpr TransDataTo5HDParams(bool dst_high, bool src_high, uint8_t repeats, uint16_t dst_repeat,
                                 uint16_t src_repeat)
      : dstHighHalf(dst_high),
        srcHighHalf(src_high),
        repeatTimes(repeats),
        dstRepStride(dst_repeat),
        srcRepStride(src_repeat) {}
  bool dstHighHalf = false, srcHighHalf = false;
  uint8_t repeatTimes = 1;
  uint16_t dstRepStride = 0, srcRepStride = 0;
};

struct MrgSort4Info {
  MrgSort4Info() {}
  MrgSort4Info(const uint16_t lengths[4], bool stops_early, uint16_t valid_bits, uint16_t repeats)
      : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
        ifExhaustedSuspension(stops_early),
        validBit(valid_bits),
        repeatTimes(repeats) {}
  uint16_t elementLengths[4] = {};
  bool ifExhaustedSuspension = false;
  uint16_t validBit = 0;
  uint8_t repeatTimes = 1;
};

template <typename T>
struct MrgSortSrcList {
  MrgSortSrcList() {}
  MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c,
                 const LocalTensor<T>& d)
      : src1(a), src2(b), src3(c), src4(d) {}
  LocalTensor<T> src1, src2, src3, src4;
};

}  // namespace AscendC
