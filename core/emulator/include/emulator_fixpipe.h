// The cube's stores, from L0C to GM.
#pragma once

#include <cstdint>

#include "emulator_cube_calls.h"
#include "emulator_tensors.h"

using QuantMode_t = tilesmith::emulator::QuantMode;

namespace AscendC {

enum class CO2Layout : uint8_t { NZ, ROW_MAJOR };
struct FixpipeConfig {
  CO2Layout format;
  bool isToUB = false;
};
inline constexpr FixpipeConfig CFG_NZ = {CO2Layout::NZ};
inline constexpr FixpipeConfig CFG_ROW_MAJOR = {CO2Layout::ROW_MAJOR};

// What the two chips' parameters share.
struct FixpipeFields {
  emu::FixpipeCall Call(emu::Site site, const emu::Tensor& dst, const emu::Tensor& src,
                        int64_t stride_unit, CO2Layout format,
                        const emu::FixpipeRegisters& registers) const {
    return {site,
            emu::Op::kFixpipe,
            dst,
            src,
            mSize,
            nSize,
            srcStride,
            dstStride * stride_unit,
            format == CO2Layout::ROW_MAJOR,
            isChannelSplit,
            quantPre,
            reluEn,
            unitFlag,
            registers};
  }

  uint16_t nSize = 0, mSize = 0, srcStride = 0;
  uint32_t dstStride = 0;
  bool reluEn = false;
  QuantMode_t quantPre = QuantMode_t::NoQuant;
  uint64_t deqScalar = 0;
  uint8_t unitFlag = 0;
  bool isChannelSplit = false;
};

struct FixpipeParamsV220 : FixpipeFields {
  FixpipeParamsV220() {}
  FixpipeParamsV220(uint16_t n, uint16_t m, uint16_t src_stride, uint32_t dst_stride, bool relu)
      : FixpipeFields{n, m, src_stride, dst_stride, relu} {}
  FixpipeParamsV220(uint16_t n, uint16_t m, uint16_t src_stride, uint32_t dst_stride, bool relu,
                    QuantMode_t mode, int64_t scale, uint16_t matrices, uint16_t src_matrix,
                    uint16_t dst_matrix, uint8_t unit_flag, bool splits_channels = false)
      : FixpipeFields{n,
                      m,
                      src_stride,
                      dst_stride,
                      relu,
                      mode,
                      static_cast<uint64_t>(scale),
                      unit_flag,
                      splits_channels},
        ndNum(matrices),
        srcNdStride(src_matrix),
        dstNdStride(dst_matrix) {}
  uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
};

template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR>
void Fixpipe(const GlobalTensor<T>& dst, const LocalTensor<U>& src,
             const LocalTensor<uint64_t>& scales, const FixpipeParamsV220& p, TILESMITH_SITE) {
  // The 950 takes these fields as they are, in its own units.
  constexpr bool kIs950 = __NPU_ARCH__ == 3510;
  tilesmith_runtime->Fixpipe(
      p.Call(site, dst.raw, src.raw, config.format == CO2Layout::NZ && !kIs950 ? 32 : sizeof(T),
             config.format,
             {p.deqScalar, scales.raw, p.ndNum, p.srcNdStride * (kIs950 ? 1 : 16), p.dstNdStride}));
}
template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR>
void Fixpipe(const GlobalTensor<T>& dst, const LocalTensor<U>& src, const FixpipeParamsV220& p,
             TILESMITH_SITE) {
  Fixpipe<T, U, config>(dst, src, {}, p, site);
}

#if __NPU_ARCH__ == 3510
struct Nz2NdParams {
  uint16_t ndNum = 1, srcNdStride = 0;
  uint32_t dstNdStride = 0;
};

template <CO2Layout format = CO2Layout::ROW_MAJOR>
struct FixpipeParamsArch3510 : FixpipeFields {
  FixpipeParamsArch3510() {}
  FixpipeParamsArch3510(uint16_t n, uint16_t m, uint16_t src_stride, uint32_t dst_stride)
      : FixpipeFields{n, m, src_stride, dst_stride} {}
  Nz2NdParams params;
};

template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR>
void Fixpipe(const GlobalTensor<T>& dst, const LocalTensor<U>& src,
             const LocalTensor<uint64_t>& scales, const FixpipeParamsArch3510<config.format>& p,
             TILESMITH_SITE) {
  tilesmith_runtime->Fixpipe(p.Call(
      site, dst.raw, src.raw, sizeof(T), config.format,
      {p.deqScalar, scales.raw, p.params.ndNum, p.params.srcNdStride, p.params.dstNdStride}));
}
template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR>
void Fixpipe(const GlobalTensor<T>& dst, const LocalTensor<U>& src,
             const FixpipeParamsArch3510<config.format>& p, TILESMITH_SITE) {
  Fixpipe<T, U, config>(dst, src, {}, p, site);
}
#endif

inline void SetFixpipePreQuantFlag(uint64_t scale, TILESMITH_SITE) {
  tilesmith_runtime->Registers(site).scale = scale;
}
inline void SetFixPipeConfig(const LocalTensor<uint64_t>& scales, TILESMITH_SITE) {
  tilesmith_runtime->Registers(site).scales = scales.raw;
}
inline void SetFixpipeNz2ndFlag(uint16_t matrices, uint16_t src_stride, uint16_t dst_stride,
                                TILESMITH_SITE) {
  emu::FixpipeRegisters& registers = tilesmith_runtime->Registers(site);
  registers.matrices = matrices;
  registers.src_matrix_stride = src_stride * (__NPU_ARCH__ == 3510 ? 1 : 16);
  registers.dst_matrix_stride = dst_stride;
}

struct DataCopyCO12DstParams {
  DataCopyCO12DstParams() {}
  DataCopyCO12DstParams(uint16_t n, uint16_t m, uint32_t dst_stride, uint16_t src_stride,
                        QuantMode_t mode, uint8_t relu, bool splits_channels, bool row_major)
      : nSize(n),
        mSize(m),
        srcStride(src_stride),
        dstStride(dst_stride),
        quantPre(mode),
        reluPre(relu),
        channelSplit(splits_channels),
        nz2ndEn(row_major) {}
  uint16_t nSize = 0, mSize = 0, srcStride = 0;
  uint32_t dstStride = 0;
  QuantMode_t quantPre = QuantMode_t::NoQuant;
  uint8_t reluPre = 0, unitFlag = 0;
  bool channelSplit = false, nz2ndEn = false;
};

template <typename T, typename U>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<U>& src, const DataCopyCO12DstParams& p,
              TILESMITH_SITE) {
  const int64_t unit = p.nz2ndEn ? sizeof(T) : 32;
  tilesmith_runtime->Fixpipe({site, emu::Op::kDataCopy, dst.raw, src.raw, p.mSize, p.nSize,
                              p.srcStride, p.dstStride * unit, p.nz2ndEn, p.channelSplit,
                              p.quantPre, p.reluPre != 0, p.unitFlag,
                              tilesmith_runtime->Registers(site)});
}

}  // namespace AscendC
