#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/platform/chip.h"
#include "core/search/readout.h"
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
  std::vector<Constraint> Rules(const Expr& max_cores) const;
  std::vector<Constraint> FieldRanges() const;
  // For each scope with a capacity, the bytes by which it is passed.
  std::vector<Expr> Overflows() const;
  Expr TotalBytes() const;

  absl::Status MakePlan(absl::Span<const int64_t> parameters, absl::Span<const int64_t> values,
                        bool brief, v1::Plan& plan) const;
  absl::StatusOr<v1::Variant> Describe(WorkBudget& budget) const;

 private:
  using ValueOf = absl::FunctionRef<int64_t(const Expr&)>;

  Problem MakeProblem() const;
  // What every plan has, and what a brief one leaves out.
  void WriteSummary(ValueOf value_of, v1::Plan& plan) const;
  void WriteDetail(ValueOf value_of, v1::Plan& plan) const;
  std::vector<int64_t> FieldValues(ValueOf value_of) const;
  Readout ReadoutFor(bool brief) const;

  Variant variant_;
  const std::vector<std::string>& parameters_;
  const Chip& chip_;
  std::vector<ScopeUse> scopes_;
  Expr workspace_bytes_;
  StructLayout layout_;
  Problem problem_;

  // Most variants are never chosen, so these wait for their first use.
  mutable std::once_flag fingerprint_once_;
  mutable std::once_flag brief_once_;
  mutable std::once_flag full_once_;
  mutable std::string fingerprint_;
  mutable Readout brief_;
  mutable Readout full_;
  mutable std::vector<std::vector<Expr>> offsets_;  // Of each buffer of each scope.
};

}  // namespace tilesmith
