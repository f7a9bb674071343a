// The kernel whose candidates come from an exact search of each variant's tuning space.
#include "core/search/compiled_kernel.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <optional>
#include <utility>

#include "core/base/error.h"
#include "core/search/compiled_variant.h"
#include "core/search/diagnose.h"
#include "core/search/search.h"
#include "core/search/variant_kernel.h"

namespace tilesmith {
namespace {

class SearchedKernel final : public VariantKernel {
 public:
  SearchedKernel(const LoweredKernel& kernel, const Chip& chip)
      : VariantKernel({kernel.dims, kernel.checks, kernel.unguarded, kernel.is_shortlist}, chip),
        generate_(kernel.generate),
        core_limit_(kernel.core_limit),
        parameters_(kernel.dims),
        retained_bytes_(kernel.program_bytes + kBytesPerItem * std::ssize(kernel.checks)) {
    parameters_.insert(parameters_.end(),
                       {kMaxCoresParameter, kMaxTileElementsParameter, kTilingKeyParameter});
  }

  // Call it once, before anything else.
  absl::Status Compile(std::vector<Variant> variants, WorkBudget& budget) {
    const auto count = [&](size_t code_size) {
      const auto registers = static_cast<int64_t>(code_size);
      retained_bytes_ += kBytesPerRegister * registers;
      return budget.Spend(kUnitsPerRegister * registers);
    };
    for (Variant& variant : variants) {
      const TuningSpace& space = variant.space;
      retained_bytes_ += kBytesPerItem * (std::ssize(space.containers) +
                                          std::ssize(space.constraints) + std::ssize(space.fields));
      std::vector<std::string> inputs = InputNames(parameters_, variant);
      const PlanWriter& writer = AddVariant(std::move(variant), std::move(inputs));
      TS_RETURN_IF_ERROR(budget.Spend(0));  // The caller may have gone while the space was built.
      TS_RETURN_IF_ERROR(count(problems_.emplace_back(writer, parameters_).problem().code_size()));
    }
    return count(CompileGuards());
  }

  std::optional<SearchedVariants> Searched() const override {
    SearchedVariants searched{.core_limit = core_limit_};
    for (const CompiledVariant& problem : problems_) searched.variants.push_back(&problem);
    for (const DimCheck& check : checks()) searched.checks.push_back(check.holds);
    return searched;
  }

  int64_t RetainedBytes() const override { return retained_bytes_; }

  absl::StatusOr<std::string> Generate(absl::string_view name,
                                       absl::Span<const int64_t> tiling_keys,
                                       WorkBudget& budget) const override {
    if (!generate_) return CompiledKernel::Generate(name, tiling_keys, budget);
    std::map<int64_t, std::string> fingerprints;
    for (size_t index = 0; index < problems_.size(); ++index) {
      const int64_t key = *writer(index).variant().space.tiling_key.constant();
      if (!tiling_keys.empty() && std::ranges::count(tiling_keys, key) == 0) continue;
      TS_RETURN_IF_ERROR(budget.Spend(problems_[index].problem().code_size()));
      fingerprints[key] = writer(index).fingerprint();
    }
    return generate_(name, fingerprints, budget);
  }

 private:
  // A register stands for an instruction in up to three flat codes and a few expression nodes.
  static constexpr int64_t kUnitsPerRegister = 4;
  static constexpr int64_t kBytesPerRegister = 768;
  static constexpr int64_t kBytesPerItem = 1024;

  std::vector<int64_t> Parameters(const Query& query) const {
    const v1::Options& options = query.options;
    const auto limit = [](int64_t option) {
      return option == 0 ? std::numeric_limits<int64_t>::max() : option;
    };
    std::vector<int64_t> parameters(query.dims.begin(), query.dims.end());
    parameters.insert(parameters.end(), {std::min(limit(options.max_cores()), core_limit_),
                                         limit(options.max_tile_elements()),
                                         options.has_tiling_key() ? options.tiling_key() : -1});
    return parameters;
  }

  std::vector<Winner> FindBest(const Query& query, absl::Span<const Contender> tier,
                               size_t wanted) const override {
    const std::vector<int64_t> parameters = Parameters(query);
    std::vector<Search> searches;
    searches.reserve(tier.size());
    for (size_t i = 0; i < tier.size(); ++i) {
      searches.emplace_back(problems_[tier[i].variant].problem(), parameters, tier[i].pins, i,
                            query.effort, tier[i].floor);
    }
    Ranking ranking(wanted);
    Search::RunAll(absl::MakeSpan(searches), ranking);
    std::vector<Winner> winners;
    winners.reserve(ranking.best().size());
    for (const Candidate& candidate : ranking.best()) {
      winners.push_back(
          {&tier[candidate.rank.source], candidate.rank, InputsOf(parameters, candidate)});
    }
    return winners;
  }

  absl::Status WhyNone(const Query& query, const Contender& contender) const override {
    return Diagnose(problems_[contender.variant], Parameters(query), contender.pins, query.effort);
  }

  decltype(LoweredKernel::generate) generate_;
  int64_t core_limit_;
  std::vector<std::string> parameters_;
  int64_t retained_bytes_;
  std::deque<CompiledVariant> problems_;
};

}  // namespace

Expr MaxCoresOption() { return Expr::Symbol(kMaxCoresParameter); }

Expr MaxTileElementsOption() { return Expr::Symbol(kMaxTileElementsParameter); }

absl::StatusOr<std::unique_ptr<CompiledKernel>> CompileVariants(LoweredKernel kernel,
                                                                const Chip& chip,
                                                                WorkBudget& budget) {
  auto compiled = std::make_unique<SearchedKernel>(kernel, chip);
  TS_RETURN_IF_ERROR(compiled->Compile(std::move(kernel.variants), budget));
  return compiled;
}

}  // namespace tilesmith
