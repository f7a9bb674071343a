// What a compiled kernel asks of a cube core.
#pragma once

#include <cstdint>

#include "emulator_runtime.h"

namespace tilesmith::emulator {

// Row-major matrices in GM become fractals in L1.
struct Nd2NzCall {
  Site site;
  Tensor dst;
  Tensor src;
  int64_t matrices;
  int64_t rows;
  int64_t columns;
  // In elements.
  int64_t src_matrix_stride;
  int64_t src_pitch;
  int64_t dst_matrix_stride;
  // In blocks: from one block of a row to its next, and from row to row.
  int64_t dst_block_stride;
  int64_t dst_row_stride;
};

struct FillCall {
  Site site;
  Tensor dst;
  int64_t repeats;
  // In blocks in L1, and in fractals in L0.
  int64_t length;
  int64_t gap;
  uint64_t bits;
};

// A run of fractals, or for LoadDataWithTranspose of squares, moves from L1 to L0.
struct FractalRunCall {
  Site site;
  Tensor dst;
  Tensor src;
  enum class Form : uint8_t { kPlain, kTransposed, kSquares } form;
  int64_t start;
  int64_t repeats;
  int64_t src_stride;
  // In fractals: between repeats, and between the two of a square.
  int64_t dst_gap;
  int64_t dst_fractal_gap;
  bool descends;
};

// On the 950, a rectangle of fractals moves from L1 to L0. All is counted in fractals.
struct FractalGridCall {
  Site site;
  Tensor dst;
  Tensor src;
  int64_t first_row;
  int64_t first_column;
  int64_t rows;
  int64_t columns;
  // From column to column.
  int64_t src_stride;
  int64_t dst_stride;
  bool transposes;
};

// On the 910B class, the LoadData for convolutions moves part of an image from L1 to L0. Under a
// filter of 1 x 1, the image is a matrix with a row for each pixel and a column for each channel.
struct ImageCall {
  Site site;
  Tensor dst;
  Tensor src;
  int64_t pixels;
  int64_t channels;
  int64_t first_pixel;
  int64_t first_channel;
  int64_t moved_pixels;
  int64_t moved_channels;
  bool transposes;
};

struct MmadCall {
  Site site;
  Tensor c;
  Tensor a;
  Tensor b;
  // If it has no scope, the start of the bias table stands in.
  Tensor bias;
  int64_t m;
  int64_t n;
  int64_t k;
  enum class Start : uint8_t { kZero, kBias, kResult } start;
  int unit_flag;
  bool pads_k_to_16;
  bool allows_gemv;
};

// clang-format off
// The vendor's QuantMode_t. A name with a V takes a scale for each column.
enum QuantMode : uint8_t {
  NoQuant, F322F16, F322BF16,
  DEQF16, VDEQF16, QF322B8_PRE, VQF322B8_PRE, REQ8, VREQ8,
  QS322BF16_PRE, VQS322BF16_PRE, QF322F16_PRE, VQF322F16_PRE, QF322BF16_PRE, VQF322BF16_PRE,
  QF322F32_PRE, VQF322F32_PRE,
};
// clang-format on

// Fixpipe takes these as arguments, while a DataCopy from L0C finds them in the core.
struct FixpipeRegisters {
  uint64_t scale = 0;
  Tensor scales;
  int64_t matrices = 0;
  // In rows of a fractal, and in elements.
  int64_t src_matrix_stride = 0;
  int64_t dst_matrix_stride = 0;
};

struct FixpipeCall {
  Site site;
  Op op;
  Tensor dst;
  Tensor src;
  int64_t m;
  int64_t n;
  // In rows of a fractal, from one column of fractals to the next.
  int64_t src_stride;
  // From row to row, or else from one column of fractals to the next.
  int64_t dst_stride_bytes;
  bool row_major;
  bool splits_channels;
  QuantMode mode;
  bool relu;
  int unit_flag;
  FixpipeRegisters registers;
};

}  // namespace tilesmith::emulator
