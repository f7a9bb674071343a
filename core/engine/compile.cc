#include "core/engine/compile.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/ops/matmul.h"
#include "core/ops/pack_v2.h"
#include "core/schedule/variants.h"
#include "core/space/read_space.h"

namespace tilesmith {
namespace {

int64_t CoresFor(const TuningSpace& space, const Chip& chip) {
  const auto uses = [&](v1::Scope scope) {
    return std::ranges::count(space.containers, scope, &Container::scope) > 0;
  };
  const bool on_cube = uses(v1::SCOPE_L1) || uses(v1::SCOPE_L0A) || uses(v1::SCOPE_L0B) ||
                       uses(v1::SCOPE_L0C) || uses(v1::SCOPE_BT);
  return on_cube && !uses(v1::SCOPE_UB) && space.scratch.empty() ? chip.cube_cores
                                                                 : chip.vector_cores;
}

absl::StatusOr<std::unique_ptr<CompiledKernel>> CompileSpace(const v1::Space& message,
                                                             const Chip& chip) {
  // Each byte of an expression can become a node of its tree.
  constexpr int64_t kBytesPerRequestByte = 160;
  TS_ASSIGN_OR_RETURN(CallerSpace read, ReadSpace(message, "kernel.space"));
  LoweredKernel kernel{
      .dims = std::move(read.dims),
      .core_limit = CoresFor(read.space, chip),
      .program_bytes = kBytesPerRequestByte * static_cast<int64_t>(message.ByteSizeLong())};
  kernel.variants.push_back(
      {.name = "space", .space = std::move(read.space), .struct_name = "TilingData"});
  return CompileVariants(std::move(kernel), chip);
}

}  // namespace

absl::StatusOr<std::unique_ptr<CompiledKernel>> Compile(const v1::Kernel& kernel, const Chip& chip,
                                                        WorkBudget& budget) {
  switch (kernel.kind_case()) {
    case v1::Kernel::kGraph: {
      TS_ASSIGN_OR_RETURN(LoweredKernel lowered, LowerGraph(kernel.graph(), chip, budget));
      return CompileVariants(std::move(lowered), chip);
    }
    case v1::Kernel::kPackV2:
      return CompilePackV2(kernel.pack_v2(), chip);
    case v1::Kernel::kMatmul:
      return CompileMatmul(kernel.matmul(), chip);
    case v1::Kernel::kSpace:
      return CompileSpace(kernel.space(), chip);
    default:
      return Malformed("kernel", "is missing; give one of graph, packV2, matmul or space");
  }
}

}  // namespace tilesmith
