// DataCopy and DataCopyPad.
#pragma once

#include <cstdint>

#include "emulator_tensors.h"

namespace AscendC {

struct DataCopyParams {
  DataCopyParams() {}
  DataCopyParams(uint16_t rows, uint16_t length, uint16_t src_gap, uint16_t dst_gap)
      : blockCount(rows), blockLen(length), srcGap(src_gap), dstGap(dst_gap) {}
  uint16_t blockCount = 1;
  uint16_t blockLen = 0;
  union {
    uint16_t srcGap = 0;
    uint16_t srcStride;
  };
  union {
    uint16_t dstGap = 0;
    uint16_t dstStride;
  };
};

struct DataCopyExtParams {
#if __NPU_ARCH__ == 3510
  using Gap = int64_t;
#else
  using Gap = uint32_t;
#endif
  DataCopyExtParams() {}
  DataCopyExtParams(uint16_t rows, uint32_t row_bytes, Gap src_gap, Gap dst_gap, uint32_t reserved)
      : blockCount(rows),
        blockLen(row_bytes),
        srcStride(src_gap),
        dstStride(dst_gap),
        rsv(reserved) {}
  uint16_t blockCount = 1;
  uint32_t blockLen = 0;
  Gap srcStride = 0;
  Gap dstStride = 0;
  uint32_t rsv = 0;
};

template <typename T>
struct DataCopyPadExtParams {
  DataCopyPadExtParams() {}
  DataCopyPadExtParams(bool fills, uint8_t left, uint8_t right, T value)
      : isPad(fills), leftPadding(left), rightPadding(right), paddingValue(value) {}
  bool isPad = false;
  uint8_t leftPadding = 0;
  uint8_t rightPadding = 0;
  T paddingValue = 0;
};

struct DataCopyPadParams {
  DataCopyPadParams() {}
  DataCopyPadParams(bool fills, uint8_t left, uint8_t right, uint64_t bits)
      : isPad(fills), leftPadding(left), rightPadding(right), paddingValue(bits) {}
  bool isPad = false;
  uint8_t leftPadding = 0;
  uint8_t rightPadding = 0;
  uint64_t paddingValue = 0;
};

#define TILESMITH_DATA_COPY(Dst, Src)                                                            \
  template <typename T>                                                                          \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, const DataCopyParams& p, TILESMITH_SITE) { \
    tilesmith_runtime->Copy({site, emu::Op::kDataCopy, dst.raw, src.raw, p.blockCount,           \
                             p.blockLen * 32, false, p.srcGap, p.dstGap});                       \
  }                                                                                              \
  template <typename T>                                                                          \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, uint32_t count, TILESMITH_SITE) {          \
    tilesmith_runtime->Copy({site, emu::Op::kDataCopy, dst.raw, src.raw, 1,                      \
                             static_cast<int64_t>(count * sizeof(T) / 32 * 32), true});          \
  }
TILESMITH_DATA_COPY(LocalTensor, GlobalTensor)
TILESMITH_DATA_COPY(GlobalTensor, LocalTensor)
TILESMITH_DATA_COPY(LocalTensor, LocalTensor)
#undef TILESMITH_DATA_COPY

// A bias widens on its way to the bias table.
template <typename T, typename U>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<U>& src, const DataCopyParams& p,
              TILESMITH_SITE) {
  tilesmith_runtime->Copy({site, emu::Op::kDataCopy, dst.raw, src.raw, p.blockCount,
                           p.blockLen * 32, false, p.srcGap, p.dstGap});
}

#define TILESMITH_DATA_COPY_PAD(Params, Padding)                                                 \
  template <typename T>                                                                          \
  void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& p,       \
                   const Padding& pad, TILESMITH_SITE) {                                         \
    tilesmith_runtime->Copy({site, emu::Op::kDataCopyPad, dst.raw, src.raw, p.blockCount,        \
                             p.blockLen, false, p.srcStride, p.dstStride, pad.isPad,             \
                             pad.leftPadding, pad.rightPadding, emu::ToBits(pad.paddingValue)}); \
  }                                                                                              \
  template <typename T>                                                                          \
  void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Params& p,       \
                   TILESMITH_SITE) {                                                             \
    tilesmith_runtime->Copy({site, emu::Op::kDataCopyPad, dst.raw, src.raw, p.blockCount,        \
                             p.blockLen, false, p.srcStride, p.dstStride});                      \
  }
TILESMITH_DATA_COPY_PAD(DataCopyExtParams, DataCopyPadExtParams<T>)
TILESMITH_DATA_COPY_PAD(DataCopyParams, DataCopyPadParams)
#undef TILESMITH_DATA_COPY_PAD

}  // namespace AscendC
