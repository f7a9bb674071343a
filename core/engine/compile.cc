#include "core/engine/compile.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/work_meter.h"
#include "core/codegen/kernel_file.h"
#include "core/ops/matmul.h"
#include "core/ops/pack_v2.h"
#include "core/schedule/variants.h"
#include "core/space/read_space.h"

namespace tilesmith {
namespace {

// A block that uses any of the cube's scopes needs a cube core, whatever else it uses.
int64_t CoresFor(const TuningSpace& space, const Chip& chip) {
  const bool on_cube = std::ranges::any_of(space.containers, [](const Container& container) {
    return container.scope != v1::SCOPE_UB && container.scope != v1::SCOPE_GM;
  });
  return on_cube ? chip.cube_cores : chip.vector_cores;
}

absl::StatusOr<std::unique_ptr<CompiledKernel>> CompileSpace(const v1::Space& message,
                                                             const Chip& chip, WorkBudget& budget) {
  // Each byte of an expression can become a node of its tree.
  constexpr int64_t kBytesPerRequestByte = 160;
  TS_ASSIGN_OR_RETURN(CallerSpace read, ReadSpace(message, "kernel.space"));
  LoweredKernel kernel{
      .dims = std::move(read.dims),
      .core_limit = CoresFor(read.space, chip),
      .program_bytes = kBytesPerRequestByte * static_cast<int64_t>(message.ByteSizeLong())};
  auto identity = [text = IdentityOf(read.space)] { return text; };
  kernel.variants.push_back({.name = "space",
                             .space = std::move(read.space),
                             .struct_name = "TilingData",
                             .identity = std::move(identity)});
  return CompileVariants(std::move(kernel), chip, budget);
}

absl::StatusOr<std::unique_ptr<CompiledKernel>> CompileGraph(const v1::Graph& message,
                                                             const Chip& chip, WorkBudget& budget) {
  TS_ASSIGN_OR_RETURN(LoweredGraph lowered, LowerGraph(message, chip, budget));
  LoweredKernel& kernel = lowered.kernel;
  KernelPrograms all{.chip = chip, .dims = kernel.dims};
  for (size_t index = 0; index < kernel.variants.size(); ++index) {
    const Variant& variant = kernel.variants[index];
    all.variants.push_back({.tiling_key = *variant.space.tiling_key.constant(),
                            .name = variant.name,
                            .program = lowered.programs[index]});
    for (const Variable& variable : variant.space.variables)
      all.variants.back().variables.push_back(variable.name);
  }
  kernel.generate = [all = std::move(all)](absl::string_view name,
                                           const std::map<int64_t, std::string>& fingerprints,
                                           WorkBudget& spent) {
    KernelPrograms wanted = all;
    std::erase_if(wanted.variants, [&](const KernelVariant& variant) {
      return !fingerprints.contains(variant.tiling_key);
    });
    for (KernelVariant& variant : wanted.variants)
      variant.fingerprint = fingerprints.at(variant.tiling_key);
    return GenerateKernelFile(wanted, name, spent);
  };
  return CompileVariants(std::move(kernel), chip, budget);
}

}  // namespace

absl::StatusOr<std::unique_ptr<CompiledKernel>> Compile(const v1::Kernel& kernel, const Chip& chip,
                                                        WorkBudget& budget) {
  const WorkMeter meter(budget);
  switch (kernel.kind_case()) {
    case v1::Kernel::kGraph:
      return CompileGraph(kernel.graph(), chip, budget);
    case v1::Kernel::kPackV2:
      return CompilePackV2(kernel.pack_v2(), chip);
    case v1::Kernel::kMatmul:
      return CompileMatmul(kernel.matmul(), chip, budget);
    case v1::Kernel::kSpace:
      return CompileSpace(kernel.space(), chip, budget);
    case v1::Kernel::KIND_NOT_SET:
      break;
  }
  return Malformed("kernel", "is missing; give one of graph, packV2, matmul or space");
}

}  // namespace tilesmith
