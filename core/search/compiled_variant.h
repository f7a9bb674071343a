#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/expr/flat.h"
#include "core/platform/chip.h"
#include "core/search/search.h"
#include "core/space/layout.h"
#include "core/space/occupancy.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// The parameters that follow the dims. No caller's name can start with $.
inline constexpr const char* kMaxCoresParameter = "$max_cores";
inline constexpr const char* kMaxTileElementsParameter = "$max_tile_elements";
inline constexpr const char* kTilingKeyParameter = "$tiling_key";  // -1 for any.

inline constexpr const char* kMaxTileElementsField = "options.maxTileElements";

// One variant as a search problem, and the way from a solution back to a plan. Thread-safe.
class CompiledVariant {
 public:
  // `parameters` and `chip` must outlive it.
  CompiledVariant(Variant variant, const std::vector<std::string>& parameters, const Chip& chip);

  const Variant& variant() const { return variant_; }
  const std::vector<std::string>& parameters() const { return parameters_; }
  const Chip& chip() const { return chip_; }
  const Problem& problem() const { return problem_; }
  const std::string& fingerprint() const;

  // The problem's constraints in three kinds, for telling why there is no plan.
  std::vector<Constraint> Rules() const;
  std::vector<Constraint> FieldRanges() const;
  // For each scope with a capacity, the bytes by which it is passed.
  std::vector<Expr> Overflows() const;
  Expr TotalBytes() const;

  absl::Status MakePlan(absl::Span<const int64_t> parameters, absl::Span<const int64_t> values,
                        bool brief, v1::Plan& plan) const;
  absl::StatusOr<v1::Variant> Describe() const;

 private:
  Problem MakeProblem() const;
  Expr WorkspaceBytes() const;
  FlatCode Flatten(absl::Span<const Expr> outputs) const;
  std::vector<Expr> SummaryOutputs() const;
  std::vector<Expr> DetailOutputs() const;
  void AddDetail(absl::Span<const int64_t> outputs, v1::Plan& plan) const;
  v1::Variant DescribeCode() const;

  Variant variant_;
  const std::vector<std::string>& parameters_;
  const Chip& chip_;
  std::vector<ScopeUse> scopes_;
  StructLayout layout_;
  Problem problem_;

  // Most variants are never chosen, so these wait for their first use.
  mutable std::once_flag fingerprint_once_;
  mutable std::once_flag summary_once_;
  mutable std::once_flag detail_once_;
  mutable std::string fingerprint_;
  mutable FlatCode summary_;
  mutable FlatCode detail_;
};

}  // namespace tilesmith
