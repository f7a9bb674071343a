#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/base/error.h"
#include "core/base/work.h"
#include "core/platform/chip.h"
#include "core/search/effort.h"
#include "core/space/dim_check.h"
#include "core/space/tuning_space.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

class CompiledVariant;

// The problems behind Solve when it has no options, in the order of Describe's variants.
struct SearchedVariants {
  std::vector<const CompiledVariant*> variants;
  std::vector<Expr> checks;  // Of the dims. Solve refuses a shape that fails one.
  int64_t core_limit = 0;
};

// A kernel compiled for one chip, ready to be solved for any shape. Thread-safe.
class CompiledKernel {
 public:
  virtual ~CompiledKernel() = default;

  // The dynamic dims that Solve needs, in its order.
  virtual const std::vector<std::string>& dims() const = 0;
  // The engine has checked that no dim is negative and that each option is in its own range.
  virtual absl::StatusOr<v1::TileResponse> Solve(absl::Span<const int64_t> dims,
                                                 const v1::Options& options,
                                                 Effort& effort) const = 0;
  virtual absl::StatusOr<v1::DescribeKernelResponse> Describe(WorkBudget& budget) const = 0;
  // Nothing for a kernel that is planned by code of its own. The kernel must outlive the result.
  virtual std::optional<SearchedVariants> Searched() const { return std::nullopt; }
  // An upper estimate of the memory that it holds, for the cache.
  virtual int64_t RetainedBytes() const = 0;

  // The kernel as one file of Ascend C, whose functions start with `name`: with the variants of
  // `tiling_keys`, or with all if that is empty.
  virtual absl::StatusOr<std::string> Generate(absl::string_view /*name*/,
                                               absl::Span<const int64_t> /*tiling_keys*/,
                                               WorkBudget& /*budget*/) const {
    return Refuse(v1::REASON_UNSUPPORTED, "kernel", "only a graph has a generated kernel");
  }
};

// What a front end hands to the search.
struct LoweredKernel {
  std::vector<std::string> dims;
  std::vector<DimCheck> checks;
  std::vector<Variant> variants;  // Equal plans go to the earlier one.
  int64_t core_limit = 0;
  // The error when no variant's guard holds.
  absl::Status unguarded;
  // What the variants' `identity` and `program` functions keep alive.
  int64_t program_bytes = 0;
  // The variants hold only some of the valid plans, so their best is not proven optimal.
  bool is_shortlist = false;
  // For CompiledKernel::Generate. It gets the fingerprint of each wanted variant, by key.
  std::function<absl::StatusOr<std::string>(absl::string_view name,
                                            const std::map<int64_t, std::string>& fingerprints,
                                            WorkBudget& budget)>
      generate;
};

// The request's limits, for a variable's `feasible_max`. The search enforces them by itself.
Expr MaxCoresOption();
Expr MaxTileElementsOption();

// Solves by an exact search over all of the variants. Spends on each in proportion to its code.
absl::StatusOr<std::unique_ptr<CompiledKernel>> CompileVariants(LoweredKernel kernel,
                                                                const Chip& chip,
                                                                WorkBudget& budget);

}  // namespace tilesmith
