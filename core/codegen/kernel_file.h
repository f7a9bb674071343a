#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/work.h"
#include "core/ir/program.h"
#include "core/platform/chip.h"

namespace tilesmith {

struct KernelVariant {
  int64_t tiling_key = 0;
  std::string name;
  std::string fingerprint;
  std::vector<std::string> variables;          // The struct's members after the dims.
  std::shared_ptr<const ir::Program> program;  // Allocated, and not yet synchronised.
};

// All that a graph's kernel is generated from.
struct KernelPrograms {
  Chip chip;
  std::vector<std::string> dims;
  std::vector<KernelVariant> variants;
};

// One Ascend C file with a kernel for each variant, and the host function `name`_enqueue, which
// launches a plan. UNIMPLEMENTED for a chip that has no generator.
absl::StatusOr<std::string> GenerateKernelFile(const KernelPrograms& source, absl::string_view name,
                                               WorkBudget& budget);

}  // namespace tilesmith
