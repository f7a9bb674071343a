#pragma once

#include <cstdint>
#include <limits>

#include "core/base/dtype.h"

namespace tilesmith {

// A fractal is 16 rows of 32 B.
inline constexpr int64_t kFractalRows = 16;
inline int64_t FractalColumns(DType dtype) { return 32 / BytesOf(dtype); }

// One cube core. Rates are in bytes per cycle, and docs/matmul.md gives the source of each.
struct Cube {
  // The longest row of an operand, in elements, that a copy into L1 can stride over.
  int64_t max_row_elements = std::numeric_limits<int64_t>::max();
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
