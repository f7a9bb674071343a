#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/search/compiled_kernel.h"
#include "core/search/plan_writer.h"
#include "core/search/problem.h"
#include "core/search/ranking.h"
#include "core/search/readout.h"

namespace tilesmith {

// What every kind of kernel does with a request: it screens its variants, takes the best candidates
// a score at a time, and writes the plans and verdicts. A subclass finds the candidates.
class VariantKernel : public CompiledKernel {
 public:
  const std::vector<std::string>& dims() const final { return rules_.dims; }
  absl::StatusOr<v1::TileResponse> Solve(absl::Span<const int64_t> dims, const v1::Options& options,
                                         Effort& effort) const override;
  absl::StatusOr<v1::DescribeKernelResponse> Describe(WorkBudget& budget) const final;

 protected:
  struct Rules {
    std::vector<std::string> dims;
    // As in LoweredKernel.
    std::vector<DimCheck> checks;
    absl::Status unguarded;
    bool is_shortlist = false;
  };

  struct Query {
    absl::Span<const int64_t> dims;
    const v1::Options& options;
    Effort& effort;
  };

  // A variant that the options and dims leave open.
  struct Contender {
    size_t variant = 0;  // In the order added.
    int64_t score = 0;
    int64_t floor = 0;
    Pins pins;
  };

  struct Winner {
    const Contender* contender = nullptr;
    Rank rank;
    std::vector<int64_t> inputs;  // For the variant's PlanWriter.
  };

  VariantKernel(Rules rules, Chip chip) : rules_(std::move(rules)), chip_(std::move(chip)) {}

  // Add each variant, then compile the guards once. That returns the size of their code.
  const PlanWriter& AddVariant(Variant variant, std::vector<std::string> inputs);
  size_t CompileGuards();

  const Chip& chip() const { return chip_; }
  const std::vector<DimCheck>& checks() const { return rules_.checks; }
  const PlanWriter& writer(size_t variant) const { return writers_[variant]; }

  // The best `wanted` candidates of contenders that share one score, best first.
  virtual std::vector<Winner> FindBest(const Query& query, absl::Span<const Contender> tier,
                                       size_t wanted) const = 0;
  // Why FindBest has found nothing for `contender`.
  virtual absl::Status WhyNone(const Query& query, const Contender& contender) const = 0;

 private:
  // Why a variant is not searched, from the weakest reason to the strongest.
  enum class Exclusion : uint8_t { kNone, kGuard, kPin, kFingerprint, kKey };
  // The values of the variants' guards, scores and floors, and of the checks on the dims.
  using Guards = Readout::Values;

  static std::string InWords(Exclusion exclusion, const Variant& variant);
  absl::Status CheckOptionsApply(const v1::Options& options) const;
  std::pair<Exclusion, Contender> Screen(size_t index, const Guards& guards,
                                         const v1::Options& options) const;
  // By falling score.
  absl::StatusOr<std::vector<Contender>> FindContenders(const Guards& guards,
                                                        const v1::Options& options) const;
  absl::Status NothingLeft(Exclusion weakest, const Variant& closest,
                           const v1::Options& options) const;
  absl::Status WhyNoPlan(const Query& query, absl::Span<const Contender> contenders) const;
  absl::Status WritePlans(const Query& query, absl::Span<const Winner> winners,
                          v1::TileResponse& response) const;
  absl::StatusOr<v1::Verdict> Judge(size_t index, const Guards& guards, const Query& query,
                                    const Winner& winner) const;
  static std::string WhyLost(const Winner& loser, const Winner& winner);

  Rules rules_;
  Chip chip_;
  std::deque<PlanWriter> writers_;
  Readout guards_;
};

}  // namespace tilesmith
