#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/base/dtype.h"

namespace tilesmith {

// A fractal is 16 rows of 32 B.
inline constexpr int64_t kFractalRows = 16;
inline int64_t FractalColumns(DType dtype) { return 32 / BytesOf(dtype); }

// A move can transpose only whole squares of this side.
inline int64_t SquareSide(DType dtype) { return std::max(kFractalRows, FractalColumns(dtype)); }

inline bool CubeMultiplies(DType dtype) {
  return dtype == DType::kInt8 || (IsFloat(dtype) && dtype != DType::kFloat64);
}
inline DType SumDTypeOf(DType operands) {
  return IsFloat(operands) ? DType::kFloat32 : DType::kInt32;
}
// Whether the store out of L0C converts as a Cast does. Its other modes scale by a shortened float.
inline bool CubeStores(DType sums, DType result) {
  return result == sums || (IsFloat(sums) && IsFloat(result) && BytesOf(result) == 2);
}

// One cube core. Rates are in bytes per cycle, and docs/matmul.md gives the source of each.
struct Cube {
  // The longest row of an operand, in elements, that a copy into L1 can stride over.
  int64_t max_row_elements = std::numeric_limits<int64_t>::max();
  // Whether L0A is laid out as L0B is, and one call moves a whole block to either. Otherwise it is
  // Zz, and a call moves one line of fractals.
  bool left_is_nz = false;
  // What the copy into the bias table counts its length in.
  int64_t bias_unit_bytes = 0;
  // The type of Fixpipe's parameters.
  const char* store_parameters = "";
  // How much of K one cycle takes for float32. For other dtypes it is a fractal's columns.
  int64_t float32_depth = 0;
  int64_t multiply_call_cycles = 0;

  // GM to L1: the rate from L2, in sixths of the platform file's, and the rate at which a miss adds
  // to that time.
  int64_t load_rate_sixths = 0;
  int64_t miss_rate = 0;
  int64_t load_call_cycles = 0;
  // A row takes at least as long as this many bytes.
  int64_t least_row_bytes = 0;
  // For rows that start inside a block of 32 B, whose bytes must be shifted into their fractals.
  int64_t unaligned_load_rate = 0;

  // L1 to L0.
  int64_t l0a_rate = 0;
  int64_t l0b_rate = 0;
  int64_t move_call_cycles = 0;
  // L0C to GM, and the same for rows that start inside a block.
  int64_t store_rate = 0;
  int64_t unaligned_store_rate = 0;

  // The scalar work before the first load, and what a kernel adds to it by using vector cores too.
  int64_t setup_cycles = 0;
  int64_t mixed_setup_cycles = 0;
};

}  // namespace tilesmith
