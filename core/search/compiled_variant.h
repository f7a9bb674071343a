#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/search/plan_writer.h"
#include "core/search/problem.h"
#include "core/search/ranking.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// The parameters that follow the dims. No caller's name can start with $.
inline constexpr const char* kMaxCoresParameter = "$max_cores";
inline constexpr const char* kMaxTileElementsParameter = "$max_tile_elements";
inline constexpr const char* kTilingKeyParameter = "$tiling_key";  // -1 for any.

inline constexpr const char* kMaxTileElementsField = "options.maxTileElements";

// A searched variant's inputs are the parameters, then its variables.
std::vector<std::string> InputNames(std::vector<std::string> parameters, const Variant& variant);
std::vector<int64_t> InputsOf(absl::Span<const int64_t> parameters, const Candidate& candidate);

// One variant as a search problem. Immutable.
class CompiledVariant {
 public:
  // Both must outlive it.
  CompiledVariant(const PlanWriter& writer, const std::vector<std::string>& parameters);

  const PlanWriter& writer() const { return writer_; }
  const Variant& variant() const { return writer_.variant(); }
  const std::vector<std::string>& parameters() const { return parameters_; }
  const Problem& problem() const { return problem_; }

  // The problem's constraints in three kinds, for telling why there is no plan.
  std::vector<Constraint> Rules(const Expr& max_cores) const;
  std::vector<Constraint> FieldRanges() const;
  // For each scope with a capacity, the bytes by which it is passed.
  std::vector<Expr> Overflows() const;
  Expr TotalBytes() const;

 private:
  Problem MakeProblem() const;

  const PlanWriter& writer_;
  const std::vector<std::string>& parameters_;
  Problem problem_;
};

}  // namespace tilesmith
