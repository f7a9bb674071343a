// The order in which the vendor's Matmul kernel loads operands into L1 and multiplies them. It
// trusts its tiling, so with a bad one it reads the wrong part of an operand, or none.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace tilesmith::replay {

// TCubeTiling's members for A, whose rows lie along M, or for B, whose rows lie along N.
struct OperandTiling {
  int64_t extent = 0;
  int64_t single = 0;
  int64_t base = 0;
  int64_t step = 0;
  int64_t step_k = 0;
  int64_t depth = 0;
  int64_t l0_copies = 0;
  bool transposed = false;
};

// Every size is positive, and each depth is once or twice its steps' product.
struct CubeTiling {
  bool mdl = false;
  int64_t element_bytes = 0;
  int64_t cores = 0;
  OperandTiling a;
  OperandTiling b;
  int64_t k = 0;
  int64_t base_k = 0;
  int64_t order = 0;
  int64_t l0c_copies = 0;
  int64_t share_l1_bytes = 0;
  int64_t share_l0c_bytes = 0;
};

// A place in an operand.
struct OperandPlace {
  int64_t row = 0;
  int64_t k = 0;
};

// One multiply, which adds to a base block of the result.
struct CubeStep {
  int64_t row = 0;
  int64_t column = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  // Where the data that it finds in L1 came from. All of it lies within the operands.
  OperandPlace a;
  OperandPlace b;
  int64_t depth = 0;
  bool starts_block = false;
  bool ends_block = false;
};

// Visits the multiplies of one core in order, but no more than `max_steps`. A read of L1 that no
// load has filled is a fault.
absl::Status WalkCubeCore(const CubeTiling& tiling, int64_t core, int64_t max_steps,
                          absl::FunctionRef<absl::Status(const CubeStep&)> visit);

}  // namespace tilesmith::replay
