#pragma once

#include <deque>
#include <memory>

#include "core/schedule/allocate.h"
#include "core/schedule/steps.h"

namespace tilesmith {

// One variant, fully scheduled. Its parts point into one another, so it stays where it is built.
struct Schedule {
  std::shared_ptr<const Graph> graph;
  Chip chip;
  Namer names;
  Partition partition;
  KernelTiling tiling;
  std::deque<NestSteps> steps;  // Of each nest.
  Allocation allocation;
  int64_t builtin_bytes = 0;
  int64_t reserved_bytes = 0;
};

// Workspace tensors start on this boundary.
inline Expr WorkspaceBytesOf(const DeviceTensor& tensor) {
  return Align(tensor.elements * BytesOf(tensor.dtype), AlignmentBytes(v1::SCOPE_GM));
}

// Whether the chip moves `dtype` only with DataCopy, in whole 32 B blocks.
inline bool CopiesWholeBlocks(DType dtype, const Chip& chip) {
  return !chip.has_data_copy_pad || (chip.arch == kArch310B && BytesOf(dtype) == 8);
}

}  // namespace tilesmith
