// Reductions, the calls that move data between lanes, and the high-level math.
#pragma once

#include <cstdint>

#include "emulator_vector.h"

// clang-format off
namespace AscendC {

template <ReduceType type, typename T, typename U, bool isSetMask = true>
void ReduceRepeat(const LocalTensor<T>& dst, const LocalTensor<U>& src, emu::ConstMask mask,
                  int32_t repeats, int32_t dst_repeat, int32_t src_block, int32_t src_repeat,
                  ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, TILESMITH_SITE) {
  constexpr auto op = static_cast<emu::Op>(static_cast<int>(emu::Op::kWholeReduceSum) + static_cast<int>(type));
  tilesmith_runtime->Vector({site, op, mask(repeats, isSetMask), {dst.raw, 1, dst_repeat},
                             {src.raw, src_block, src_repeat}, emu::kAbsent, static_cast<int>(order)});
}
template <ReduceType type, typename T, typename U, bool isSetMask = true>
void ReduceDataBlock(const LocalTensor<T>& dst, const LocalTensor<U>& src, emu::ConstMask mask,
                     int32_t repeats, int32_t dst_repeat, int32_t src_block, int32_t src_repeat,
                     TILESMITH_SITE) {
  constexpr auto op = static_cast<emu::Op>(static_cast<int>(emu::Op::kBlockReduceSum) + static_cast<int>(type));
  tilesmith_runtime->Vector({site, op, mask(repeats, isSetMask), {dst.raw, 1, dst_repeat},
                             {src.raw, src_block, src_repeat}});
}

// The names before CANN 9.1.
template <typename T, bool isSetMask = true>
void WholeReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, emu::ConstMask mask,
                    int32_t repeats, int32_t dst_repeat, int32_t src_block, int32_t src_repeat,
                    TILESMITH_SITE) {
  TILESMITH_CALL(kWholeReduceSum, mask(repeats, isSetMask), {dst.raw, 1, dst_repeat}, {src.raw, src_block, src_repeat});
}
#define TILESMITH_WHOLE_REDUCE(Name)                                                               \
  template <typename T, bool isSetMask = true>                                                     \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, emu::ConstMask mask,             \
            int32_t repeats, int32_t dst_repeat, int32_t src_block, int32_t src_repeat,            \
            ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, TILESMITH_SITE) {                  \
    TILESMITH_CALL(k##Name, mask(repeats, isSetMask), {dst.raw, 1, dst_repeat},                    \
                   {src.raw, src_block, src_repeat}, emu::kAbsent, static_cast<int>(order));       \
  }
#define TILESMITH_BLOCK_REDUCE(Name)                                                               \
  template <typename T, bool isSetMask = true>                                                     \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeats, emu::ConstMask mask, \
            int32_t dst_repeat, int32_t src_block, int32_t src_repeat, TILESMITH_SITE) {           \
    TILESMITH_CALL(k##Name, mask(repeats, isSetMask), {dst.raw, 1, dst_repeat}, {src.raw, src_block, src_repeat}); \
  }
TILESMITH_WHOLE_REDUCE(WholeReduceMax)
TILESMITH_WHOLE_REDUCE(WholeReduceMin)
TILESMITH_BLOCK_REDUCE(BlockReduceSum)
TILESMITH_BLOCK_REDUCE(BlockReduceMax)
TILESMITH_BLOCK_REDUCE(BlockReduceMin)

template <typename T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t repeats,
          const BrcbRepeatParams& p, TILESMITH_SITE) {
  TILESMITH_CALL(kBrcb, emu::Repeats(repeats), TILESMITH_DST, {src.raw});
}

template <typename T>
void CreateVecIndex(LocalTensor<T> dst, const T& first, uint32_t count, TILESMITH_SITE) {
  TILESMITH_CALL(kCreateVecIndex, emu::Count(count), {dst.raw}, emu::Scalar(first));
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
            uint32_t base, uint32_t count, TILESMITH_SITE) {
  TILESMITH_CALL(kGather, emu::Count(count), {dst.raw}, {src.raw}, {offsets.raw}, base);
}
template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
            uint32_t base, emu::ConstMask mask, uint8_t repeats, uint16_t dst_repeat, TILESMITH_SITE) {
  TILESMITH_CALL(kGather, mask(repeats, true), {dst.raw, 1, dst_repeat}, {src.raw}, {offsets.raw}, base);
}

template <typename T, typename U>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& pattern,
                bool counts, uint32_t mask, const GatherMaskParams& p, uint64_t& kept, TILESMITH_SITE) {
  kept = TILESMITH_CALL(kGatherMask, {emu::Extent::Form::kLanes, mask, 0, p.repeatTimes}, {dst.raw},
                        {src.raw, p.src0BlockStride, p.src0RepeatStride}, {pattern.raw, 1, p.src1RepeatStride}, counts);
}
template <typename T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool counts,
                uint32_t mask, const GatherMaskParams& p, uint64_t& kept, TILESMITH_SITE) {
  kept = TILESMITH_CALL(kGatherMask, {emu::Extent::Form::kLanes, mask, 0, p.repeatTimes}, {dst.raw},
                        {src.raw, p.src0BlockStride, p.src0RepeatStride}, emu::Scalar(pattern), counts);
}

template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, TILESMITH_SITE) {
  TILESMITH_CALL(kTranspose, emu::Repeats(1), {dst.raw}, {src.raw});
}

inline constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16;

template <typename T>
void TransDataTo5HD(uint64_t dst[16], uint64_t src[16], const TransDataTo5HDParams& p, TILESMITH_SITE) {
  tilesmith_runtime->Transpose({site, emu::TypeOf<T>::kType, dst, src, p.dstHighHalf, p.srcHighHalf,
                                p.repeatTimes, p.dstRepStride, p.srcRepStride});
}
template <typename T>
void TransDataTo5HD(const LocalTensor<T> (&dst)[16], const LocalTensor<T> (&src)[16],
                    const TransDataTo5HDParams& p, TILESMITH_SITE) {
  uint64_t to[16], from[16];
  for (int i = 0; i < 16; ++i) to[i] = dst[i].GetPhyAddr(), from[i] = src[i].GetPhyAddr();
  TransDataTo5HD<T>(to, from, p, site);
}

template <typename T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& scores,
            const LocalTensor<uint32_t>& indices, int32_t repeats, TILESMITH_SITE) {
  TILESMITH_CALL(kSort32, emu::Repeats(repeats), {dst.raw}, {scores.raw}, {indices.raw});
}

template <typename T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const MrgSort4Info& p, TILESMITH_SITE) {
  const emu::Tensor lists[] = {src.src1.raw, src.src2.raw, src.src3.raw, src.src4.raw};
  tilesmith_runtime->Merge({site, dst.raw, lists, p.elementLengths, p.ifExhaustedSuspension, p.validBit, p.repeatTimes});
}

#define TILESMITH_MATH(Name)                                                                       \
  template <typename T, bool isReuseSource = false>                                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& scratch, \
            uint32_t count, TILESMITH_SITE) {                                                      \
    TILESMITH_CALL(k##Name, emu::Count(count), {dst.raw}, {src.raw}, emu::kAbsent, isReuseSource, {scratch.raw}); \
  }
TILESMITH_MATH(Erf)
TILESMITH_MATH(Sin)
TILESMITH_MATH(Cos)
TILESMITH_MATH(Tanh)
TILESMITH_MATH(Sigmoid)
TILESMITH_MATH(Sign)
TILESMITH_MATH(Floor)
TILESMITH_MATH(Ceil)

#define TILESMITH_POWER(A, B, ...)                                                                 \
  template <typename T, bool isReuseSource = false>                                                \
  void Power(const LocalTensor<T>& dst, const A& a, const B& b, const LocalTensor<uint8_t>& scratch, \
             uint32_t count, TILESMITH_SITE) {                                                     \
    TILESMITH_CALL(kPower, emu::Count(count), {dst.raw}, __VA_ARGS__, isReuseSource, {scratch.raw}); \
  }
TILESMITH_POWER(LocalTensor<T>, LocalTensor<T>, {a.raw}, {b.raw})
TILESMITH_POWER(LocalTensor<T>, T, {a.raw}, emu::Scalar(b))
TILESMITH_POWER(T, LocalTensor<T>, emu::Scalar(a), {b.raw})

struct CumSumConfig {
  bool isLastAxis = true, isReuseSource = false, outputLastRow = false;
};
struct CumSumInfo {
  uint32_t outter = 0, inner = 0;
};
inline constexpr CumSumConfig defaultCumSumConfig = {true, false, true};

template <typename T, const CumSumConfig& config = defaultCumSumConfig>
void CumSum(LocalTensor<T>& dst, LocalTensor<T>& last_row, const LocalTensor<T>& src,
            LocalTensor<uint8_t>& scratch, const CumSumInfo& shape, TILESMITH_SITE) {
  tilesmith_runtime->Matrix({site, emu::Op::kCumSum, dst.raw, src.raw, scratch.raw, shape.outter,
                             shape.inner, config.isLastAxis ? 1 : 0, shape.outter, shape.inner,
                             config.outputLastRow ? emu::Operand{last_row.raw} : emu::kAbsent});
}

template <typename T, int32_t dims, int32_t axis, bool isReuseSource = false>
void Broadcast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t to[dims],
               const uint32_t from[dims], LocalTensor<uint8_t>& scratch, TILESMITH_SITE) {
  static_assert((dims == 1 || dims == 2) && axis >= 0 && axis < dims);
  tilesmith_runtime->Matrix({site, emu::Op::kBroadcast, dst.raw, src.raw, scratch.raw,
                             dims == 2 ? to[0] : 1, to[dims - 1], dims == 2 ? axis : 1,
                             dims == 2 ? from[0] : 1, from[dims - 1]});
}
// clang-format on

}  // namespace AscendC
