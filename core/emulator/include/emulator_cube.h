// The cube's loads, and Mmad.
#pragma once

#include <cstdint>

#include "emulator_cube_calls.h"
#include "emulator_tensors.h"

namespace AscendC {

struct Nd2NzParams {
#if __NPU_ARCH__ == 3510
  using Wide = uint32_t;
  using Stride = uint64_t;
#else
  using Wide = uint16_t;
  using Stride = uint16_t;
#endif
  Nd2NzParams() {}
  Nd2NzParams(uint16_t matrices, uint16_t rows, Wide columns, Stride src_matrix, Stride src_pitch,
              uint16_t dst_block, uint16_t dst_row, Wide dst_matrix)
      : ndNum(matrices),
        nValue(rows),
        dValue(columns),
        srcNdMatrixStride(src_matrix),
        srcDValue(src_pitch),
        dstNzC0Stride(dst_block),
        dstNzNStride(dst_row),
        dstNzMatrixStride(dst_matrix) {}
  uint16_t ndNum = 0, nValue = 0;
  Wide dValue = 0;
  Stride srcNdMatrixStride = 0, srcDValue = 0;
  uint16_t dstNzC0Stride = 0, dstNzNStride = 0;
  Wide dstNzMatrixStride = 0;
};

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& p,
              TILESMITH_SITE) {
  tilesmith_runtime->Nd2Nz({site, dst.raw, src.raw, p.ndNum, p.nValue, p.dValue,
                            static_cast<int64_t>(p.srcNdMatrixStride),
                            static_cast<int64_t>(p.srcDValue), p.dstNzMatrixStride, p.dstNzC0Stride,
                            p.dstNzNStride});
}

template <typename T>
struct InitConstValueParams {
  InitConstValueParams() {}
  InitConstValueParams(uint16_t repeats, uint16_t length, uint16_t gap, T value)
      : repeatTimes(repeats), blockNum(length), dstGap(gap), initValue(value) {}
  uint16_t repeatTimes = 0, blockNum = 0, dstGap = 0;
  T initValue = 0;
};

template <typename T>
void Fill(const LocalTensor<T>& dst,
          const InitConstValueParams<typename LocalTensor<T>::PrimType>& p, TILESMITH_SITE) {
  tilesmith_runtime->Fill(
      {site, dst.raw, p.repeatTimes, p.blockNum, p.dstGap, emu::ToBits(p.initValue)});
}
// Its older name.
template <typename T>
void InitConstValue(const LocalTensor<T>& dst,
                    const InitConstValueParams<typename LocalTensor<T>::PrimType>& p,
                    TILESMITH_SITE) {
  Fill(dst, p, site);
}

struct LoadData2DParams {
  LoadData2DParams() {}
  LoadData2DParams(uint16_t start, uint8_t repeats, uint16_t src_stride, uint8_t reserved,
                   uint16_t dst_gap, bool transposes, uint8_t descends)
      : startIndex(start),
        srcStride(src_stride),
        dstGap(dst_gap),
        repeatTimes(repeats),
        sid(reserved),
        addrMode(descends),
        ifTranspose(transposes) {}
  uint16_t startIndex = 0, srcStride = 0, dstGap = 0;
  uint8_t repeatTimes = 0, sid = 0, addrMode = 0;
  bool ifTranspose = false;
};

template <typename T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParams& p,
              TILESMITH_SITE) {
  using Form = emu::FractalRunCall::Form;
  tilesmith_runtime->LoadRun({site, dst.raw, src.raw,
                              p.ifTranspose ? Form::kTransposed : Form::kPlain, p.startIndex,
                              p.repeatTimes, p.srcStride, p.dstGap, 0, p.addrMode != 0});
}

struct LoadData2dTransposeParams {
  LoadData2dTransposeParams() {}
  LoadData2dTransposeParams(uint16_t start, uint8_t repeats, uint16_t src_stride, uint16_t dst_gap,
                            uint16_t dst_fractal_gap, uint8_t descends = 0)
      : startIndex(start),
        srcStride(src_stride),
        dstGap(dst_gap),
        dstFracGap(dst_fractal_gap),
        repeatTimes(repeats),
        addrMode(descends) {}
  uint16_t startIndex = 0, srcStride = 0, dstGap = 0, dstFracGap = 0;
  uint8_t repeatTimes = 0, addrMode = 0;
};

template <typename T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParams& p, TILESMITH_SITE) {
  tilesmith_runtime->LoadRun({site, dst.raw, src.raw, emu::FractalRunCall::Form::kSquares,
                              p.startIndex, p.repeatTimes, p.srcStride, p.dstGap, p.dstFracGap,
                              p.addrMode != 0});
}

#if __NPU_ARCH__ == 3510
struct LoadData2DParamsV2 {
  LoadData2DParamsV2() {}
  LoadData2DParamsV2(uint32_t first_row, uint32_t first_column, uint16_t rows, uint16_t columns,
                     int32_t src_stride, uint16_t dst_stride, bool transposes, uint8_t reserved)
      : mStartPosition(first_row),
        kStartPosition(first_column),
        mStep(rows),
        kStep(columns),
        srcStride(src_stride),
        dstStride(dst_stride),
        ifTranspose(transposes),
        sid(reserved) {}
  uint32_t mStartPosition = 0, kStartPosition = 0;
  uint16_t mStep = 0, kStep = 0;
  int32_t srcStride = 0;
  uint16_t dstStride = 0;
  bool ifTranspose = false;
  uint8_t sid = 0;
};

template <typename T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParamsV2& p,
              TILESMITH_SITE) {
  tilesmith_runtime->LoadGrid({site, dst.raw, src.raw, p.mStartPosition, p.kStartPosition, p.mStep,
                               p.kStep, p.srcStride, p.dstStride, p.ifTranspose});
}
#else
// It lacks the members for filters and padding, whose defaults are a filter of 1 x 1 and none.
template <typename T>
struct LoadData3DParamsV2 {
  uint16_t l1H = 0, l1W = 0, channelSize = 0;
  uint16_t kExtension = 0, mExtension = 0, kStartPt = 0, mStartPt = 0;
  bool enTranspose = false;
};

template <typename T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData3DParamsV2<T>& p,
              TILESMITH_SITE) {
  tilesmith_runtime->LoadImage({site, dst.raw, src.raw, int64_t{p.l1H} * p.l1W, p.channelSize,
                                p.mStartPt, p.kStartPt, p.mExtension, p.kExtension, p.enTranspose});
}
#endif

struct MmadParams {
  MmadParams() {}
  MmadParams(uint16_t rows, uint16_t columns, uint16_t depth, uint8_t unit_flag, bool from_bias,
             bool from_zero)
      : m(rows),
        n(columns),
        k(depth),
        unitFlag(unit_flag),
        cmatrixSource(from_bias),
        cmatrixInitVal(from_zero) {}
  uint16_t m = 0, n = 0, k = 0;
  uint8_t unitFlag = 0;
  bool cmatrixSource = false, cmatrixInitVal = true, kDirectionAlign = false;
#if __NPU_ARCH__ == 3510
  bool disableGemv = false;
#else
  static constexpr bool disableGemv = false;
#endif
};

inline void IssueMmad(emu::Site site, const emu::Tensor& c, const emu::Tensor& a,
                      const emu::Tensor& b, const emu::Tensor* bias, const MmadParams& p) {
  using Start = emu::MmadCall::Start;
  const Start start = p.cmatrixInitVal                     ? Start::kZero
                      : bias != nullptr || p.cmatrixSource ? Start::kBias
                                                           : Start::kResult;
  tilesmith_runtime->Mmad({site, c, a, b, bias != nullptr ? *bias : emu::Tensor(), p.m, p.n, p.k,
                           start, p.unitFlag, p.kDirectionAlign, !p.disableGemv});
}
template <typename C, typename A, typename B>
void Mmad(const LocalTensor<C>& c, const LocalTensor<A>& a, const LocalTensor<B>& b,
          const MmadParams& p, TILESMITH_SITE) {
  IssueMmad(site, c.raw, a.raw, b.raw, nullptr, p);
}
template <typename C, typename A, typename B, typename Bias>
void Mmad(const LocalTensor<C>& c, const LocalTensor<A>& a, const LocalTensor<B>& b,
          const LocalTensor<Bias>& bias, const MmadParams& p, TILESMITH_SITE) {
  IssueMmad(site, c.raw, a.raw, b.raw, &bias.raw, p);
}

}  // namespace AscendC
