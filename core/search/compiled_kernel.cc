// A request goes through three steps: find the variants that its options and dims leave open,
// search them a score at a time, and turn the best candidates into plans.
#include "core/search/compiled_kernel.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/expr/text.h"
#include "core/search/compiled_variant.h"
#include "core/search/diagnose.h"
#include "core/search/readout.h"

namespace tilesmith {
namespace {

struct Contender {
  const CompiledVariant* variant;
  int64_t score = 0;
  Pins pins;
};

struct Winner {
  const Contender* contender;
  Candidate candidate;
};

// Why a variant is not searched, from the weakest reason to the strongest.
enum class Exclusion : uint8_t { kNone, kGuard, kPin, kFingerprint, kKey };

absl::string_view InWords(Exclusion exclusion) {
  switch (exclusion) {
    case Exclusion::kGuard:
      return "its guard does not hold for these dims";
    case Exclusion::kPin:
      return "it lacks a pinned variable";
    case Exclusion::kFingerprint:
      return "it is not among options.fingerprints";
    default:
      return "options.tilingKey forces another";
  }
}

std::optional<Pins> PinsFor(const TuningSpace& space, const v1::Options& options) {
  if (options.pin().empty() && options.buffer_copies() == 0) return Pins();
  Pins pins;
  size_t used = 0;
  for (const Variable& variable : space.variables) {
    std::optional<int64_t>& pin = pins.emplace_back();
    if (options.buffer_copies() != 0 &&
        std::ranges::count(space.copies_variables, variable.name) > 0) {
      pin = options.buffer_copies();
    }
    if (const auto found = options.pin().find(variable.name); found != options.pin().end()) {
      pin = found->second;
      ++used;
    }
  }
  return used == options.pin().size() ? std::optional(pins) : std::nullopt;
}

// The best `wanted` candidates of contenders that share one score.
void SearchTier(absl::Span<const Contender> tier, absl::Span<const int64_t> parameters,
                size_t wanted, Effort& effort, std::vector<Winner>& winners) {
  std::vector<Search> searches;
  searches.reserve(tier.size());
  for (size_t i = 0; i < tier.size(); ++i) {
    searches.emplace_back(tier[i].variant->problem(), parameters, tier[i].pins, i, effort);
  }
  Ranking ranking(wanted);
  Search::RunAll(absl::MakeSpan(searches), ranking);
  for (const Candidate& candidate : ranking.best())
    winners.push_back({&tier[candidate.rank.source], candidate});
}

absl::Status GaveUp(const Effort& effort) {
  if (effort.stopped) return Stopped();
  return Refuse(
      v1::REASON_BUDGET, "kernel", "the search budget of ", effort.budget,
      " candidates ended with no plan, though one may exist; narrow the ranges or pin a variable");
}

class SearchedKernel final : public CompiledKernel {
 public:
  SearchedKernel(LoweredKernel kernel, Chip chip)
      : kernel_(std::move(kernel)), chip_(std::move(chip)), parameters_(kernel_.dims) {
    parameters_.insert(parameters_.end(),
                       {kMaxCoresParameter, kMaxTileElementsParameter, kTilingKeyParameter});
  }

  // Call it once, before anything else.
  absl::Status Compile(WorkBudget& budget) {
    // Each register of the flat code is an expression node built, hashed and looked up.
    constexpr int64_t kUnitsPerRegister = 4;
    std::vector<Expr> gates;
    for (Variant& variant : std::exchange(kernel_.variants, {})) {
      gates.insert(gates.end(), {variant.guard, variant.score});
      const Problem& problem =
          variants_.emplace_back(std::move(variant), parameters_, chip_).problem();
      TS_RETURN_IF_ERROR(
          budget.Spend(kUnitsPerRegister * static_cast<int64_t>(problem.code_size())));
    }
    for (const DimCheck& check : kernel_.checks) gates.push_back(check.holds);
    gates_ = Readout(kernel_.dims, gates);
    return budget.Spend(kUnitsPerRegister * static_cast<int64_t>(gates_.code_size()));
  }

  const std::vector<std::string>& dims() const override { return kernel_.dims; }

  absl::StatusOr<v1::TileResponse> Solve(absl::Span<const int64_t> dims, const v1::Options& options,
                                         Effort& effort) const override {
    TS_RETURN_IF_ERROR(CheckOptionsApply(options));
    const Gates gates = gates_.Evaluate(dims);
    for (const DimCheck& check : kernel_.checks) {
      if (gates[check.holds].value_or(0) == 0) return check.error;
    }
    TS_ASSIGN_OR_RETURN(const std::vector<Contender> contenders, FindContenders(gates, options));
    const std::vector<int64_t> parameters = Parameters(dims, options);

    std::vector<Winner> winners;
    const size_t wanted = std::max(options.top_k(), 1);
    for (auto tier = contenders.begin(); tier != contenders.end() && winners.size() < wanted;) {
      const auto end = std::find_if(tier, contenders.end(), [&](const Contender& other) {
        return other.score != tier->score;
      });
      SearchTier({&*tier, static_cast<size_t>(end - tier)}, parameters, wanted - winners.size(),
                 effort, winners);
      tier = end;
    }
    if (effort.stopped || (winners.empty() && effort.gave_up)) return GaveUp(effort);
    if (winners.empty()) return WhyNoPlan(contenders, parameters, effort);

    v1::TileResponse response;
    for (const Winner& winner : winners) {
      v1::Plan& plan =
          response.has_plan() ? *response.add_alternatives() : *response.mutable_plan();
      TS_RETURN_IF_ERROR(winner.contender->variant->MakePlan(parameters, winner.candidate.values,
                                                             options.brief(), plan));
      plan.set_optimal(!effort.gave_up && winner.contender->score == winners[0].contender->score &&
                       winner.candidate.rank.objective == winners[0].candidate.rank.objective);
      // There is only one way to do nothing, unless the caller tells several apart.
      const Author author = winner.contender->variant->variant().space.author;
      if (plan.block_dim() == 0 && author == Author::kTilesmith) break;
    }
    for (size_t i = 0; options.explain() && i < variants_.size(); ++i) {
      TS_ASSIGN_OR_RETURN(*response.add_verdicts(),
                          Judge(i, gates, options, parameters, winners[0], effort));
    }
    return response;
  }

  absl::StatusOr<v1::DescribeKernelResponse> Describe(WorkBudget& budget) const override {
    v1::DescribeKernelResponse response;
    for (const CompiledVariant& variant : variants_) {
      TS_ASSIGN_OR_RETURN(*response.add_variants(), variant.Describe(budget));
    }
    return response;
  }

  int64_t RetainedBytes() const override {
    // A register stands for an instruction in up to three flat codes and a few expression nodes.
    constexpr int64_t kBytesPerRegister = 768;
    constexpr int64_t kBytesPerItem = 1024;
    size_t registers = gates_.code_size();
    size_t items = kernel_.checks.size();
    for (const CompiledVariant& variant : variants_) {
      const TuningSpace& space = variant.variant().space;
      registers += variant.problem().code_size();
      items += space.containers.size() + space.constraints.size() + space.fields.size();
    }
    return kernel_.program_bytes + kBytesPerRegister * registers + kBytesPerItem * items;
  }

 private:
  // The values of the variants' guards and scores, and of the checks on the dims.
  using Gates = Readout::Values;

  absl::Status CheckOptionsApply(const v1::Options& options) const {
    const TuningSpace& space = variants_.front().variant().space;
    if (options.max_tile_elements() != 0 && !space.tile_elements) {
      return Malformed("options.maxTileElements",
                       "does not apply to this kind of kernel; use a constraint or a pin");
    }
    if (options.buffer_copies() != 0 && space.copies_variables.empty()) {
      return Malformed("options.bufferCopies",
                       "does not apply to this kind of kernel; set a container's copies");
    }
    for (const std::string& name : space.copies_variables) {
      const auto pin = options.pin().find(name);
      if (options.buffer_copies() == 0 || pin == options.pin().end() ||
          pin->second == options.buffer_copies())
        continue;
      return Malformed("options.bufferCopies", "disagrees with the pin on ", name,
                       "; drop one of them");
    }
    return absl::OkStatus();
  }

  std::vector<int64_t> Parameters(absl::Span<const int64_t> dims,
                                  const v1::Options& options) const {
    const auto limit = [](int64_t option) {
      return option == 0 ? std::numeric_limits<int64_t>::max() : option;
    };
    std::vector<int64_t> parameters(dims.begin(), dims.end());
    parameters.insert(parameters.end(), {std::min(limit(options.max_cores()), kernel_.core_limit),
                                         limit(options.max_tile_elements()),
                                         options.has_tiling_key() ? options.tiling_key() : -1});
    return parameters;
  }

  std::pair<Exclusion, Contender> Screen(size_t index, const Gates& gates,
                                         const v1::Options& options) const {
    const CompiledVariant& variant = variants_[index];
    const TuningSpace& space = variant.variant().space;
    if (options.has_tiling_key() &&
        space.tiling_key.constant().value_or(options.tiling_key()) != options.tiling_key()) {
      return {Exclusion::kKey, {}};
    }
    if (!options.fingerprints().empty() &&
        std::ranges::count(options.fingerprints(), variant.fingerprint()) == 0) {
      return {Exclusion::kFingerprint, {}};
    }
    auto pins = PinsFor(space, options);
    if (!pins) return {Exclusion::kPin, {}};
    if (gates[variant.variant().guard].value_or(0) == 0) return {Exclusion::kGuard, {}};
    return {Exclusion::kNone,
            {&variant, gates[variant.variant().score].value_or(0), *std::move(pins)}};
  }

  // By falling score.
  absl::StatusOr<std::vector<Contender>> FindContenders(const Gates& gates,
                                                        const v1::Options& options) const {
    std::vector<Contender> contenders;
    contenders.reserve(variants_.size());
    Exclusion weakest = Exclusion::kKey;
    bool any_guard_holds = false;
    for (size_t i = 0; i < variants_.size(); ++i) {
      auto [exclusion, contender] = Screen(i, gates, options);
      if (exclusion == Exclusion::kNone) {
        const auto place = std::ranges::upper_bound(contenders, contender.score, std::greater(),
                                                    &Contender::score);
        contenders.insert(place, std::move(contender));
      }
      weakest = std::min(weakest, exclusion);
      any_guard_holds = any_guard_holds || gates[variants_[i].variant().guard].value_or(0) != 0;
    }
    if (weakest == Exclusion::kNone) return contenders;
    if (!any_guard_holds && !kernel_.unguarded.ok()) return kernel_.unguarded;
    return NothingLeft(weakest, options);
  }

  absl::Status NothingLeft(Exclusion weakest, const v1::Options& options) const {
    std::vector<std::string> keys;
    std::set<std::string> variables;
    for (const CompiledVariant& variant : variants_) {
      keys.push_back(ToString(variant.variant().space.tiling_key));
      for (const Variable& variable : variant.variant().space.variables)
        variables.insert(variable.name);
    }
    if (weakest == Exclusion::kKey) {
      return Malformed("options.tilingKey", options.tiling_key(),
                       " is no variant's key; use one of ", absl::StrJoin(keys, ", "));
    }
    const bool any_known =
        weakest == Exclusion::kFingerprint &&
        std::ranges::any_of(variants_, [&](const CompiledVariant& variant) {
          return std::ranges::count(options.fingerprints(), variant.fingerprint()) > 0;
        });
    if (any_known) {
      return Malformed(
          "options.tilingKey",
          "forces a variant that is not among options.fingerprints; drop one of the two");
    }
    if (weakest == Exclusion::kFingerprint) {
      return Refuse(v1::REASON_NO_COMPILED_VARIANT, "options.fingerprints",
                    "none is a variant of this kernel in this release; call DescribeKernel and "
                    "compile again");
    }
    if (weakest == Exclusion::kPin) {
      std::set<std::string> pinned;
      for (const auto& pin : options.pin()) pinned.insert(Quote(pin.first));
      return Malformed("options.pin", "no variant left open has all of ",
                       absl::StrJoin(pinned, ", "), "; the variables are ",
                       absl::StrJoin(variables, ", "));
    }
    return Refuse(
        options.fingerprints().empty() ? v1::REASON_UNSATISFIABLE : v1::REASON_NO_COMPILED_VARIANT,
        "options",
        "no variant that they leave open has a guard that holds for these dims; allow another "
        "variant");
  }

  static absl::Status WhyNoPlan(absl::Span<const Contender> contenders,
                                absl::Span<const int64_t> parameters, Effort& effort) {
    absl::Status best;
    effort.budget +=
        effort.candidates;  // The verdict is proven; the reason gets a budget of its own.
    for (const Contender& contender : contenders) {
      absl::Status error = Diagnose(*contender.variant, parameters, contender.pins, effort);
      if (best.ok() || IsMoreHelpful(error, best)) best = std::move(error);
      if (effort.gave_up) break;
    }
    return effort.stopped ? GaveUp(effort) : best;
  }

  absl::StatusOr<v1::Verdict> Judge(size_t index, const Gates& gates, const v1::Options& options,
                                    absl::Span<const int64_t> parameters, const Winner& winner,
                                    Effort& effort) const {
    const CompiledVariant& variant = variants_[index];
    v1::Verdict verdict;
    if (const auto key = variant.variant().space.tiling_key.constant())
      verdict.set_tiling_key(*key);
    verdict.set_variant(variant.variant().name);
    verdict.set_chosen(&variant == winner.contender->variant);
    const auto [exclusion, contender] = Screen(index, gates, options);
    if (exclusion != Exclusion::kNone) {
      verdict.set_reason(std::string(InWords(exclusion)));
      return verdict;
    }
    std::vector<Winner> own;
    if (verdict.chosen()) {
      own.push_back(winner);
    } else {
      SearchTier({&contender, 1}, parameters, 1, effort, own);
    }
    if (effort.stopped) return GaveUp(effort);
    if (own.empty()) {
      const absl::Status error =
          effort.gave_up ? GaveUp(effort) : Diagnose(variant, parameters, contender.pins, effort);
      if (effort.stopped) return Stopped();
      verdict.set_reason(DetailOf(error).problem());
      return verdict;
    }
    v1::Plan plan;
    TS_RETURN_IF_ERROR(variant.MakePlan(parameters, own[0].candidate.values, false, plan));
    *verdict.mutable_cost() = plan.cost();
    verdict.set_reason(verdict.chosen() ? "the cheapest plan of the highest score that fits"
                                        : WhyLost(own[0], winner));
    return verdict;
  }

  static std::string WhyLost(const Winner& loser, const Winner& winner) {
    if (loser.contender->score != winner.contender->score) {
      return absl::StrCat("scores ", loser.contender->score, " against ", winner.contender->score);
    }
    const Rank& lost = loser.candidate.rank;
    const Rank& won = winner.candidate.rank;
    if (lost.objective == won.objective) {
      return lost.tiebreak == won.tiebreak ? "as fast and as small, but listed later"
                                           : "as fast, but takes more memory";
    }
    const double ratio = static_cast<double>(lost.objective) /
                         static_cast<double>(std::max<int64_t>(won.objective, 1));
    return ratio < 2 ? absl::StrFormat("%.2g%% slower", 100 * (ratio - 1))
                     : absl::StrFormat("takes %.1f times as long", ratio);
  }

  LoweredKernel kernel_;
  Chip chip_;
  std::vector<std::string> parameters_;
  std::deque<CompiledVariant> variants_;
  Readout gates_;
};

}  // namespace

Expr MaxCoresOption() { return Expr::Symbol(kMaxCoresParameter); }

Expr MaxTileElementsOption() { return Expr::Symbol(kMaxTileElementsParameter); }

absl::StatusOr<std::unique_ptr<CompiledKernel>> CompileVariants(LoweredKernel kernel,
                                                                const Chip& chip,
                                                                WorkBudget& budget) {
  auto compiled = std::make_unique<SearchedKernel>(std::move(kernel), chip);
  TS_RETURN_IF_ERROR(compiled->Compile(budget));
  return compiled;
}

}  // namespace tilesmith
