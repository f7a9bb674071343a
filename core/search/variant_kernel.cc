#include "core/search/variant_kernel.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/expr/text.h"
#include "core/search/diagnose.h"

namespace tilesmith {
namespace {

constexpr const char* kPinField = "options.pin";

// A check's error is written before the dims are known, and so has only their names.
absl::Status WithValuesOfDims(const DimCheck& check, absl::Span<const std::string> names,
                              absl::Span<const int64_t> dims) {
  std::vector<std::string> values;
  for (const std::string& name : SymbolsOf({check.holds})) {
    const auto place = std::ranges::find(names, name) - names.begin();
    values.push_back(absl::StrCat(name, " is ", dims.at(place)));
  }
  if (values.empty()) return check.error;
  return WithRemark(check.error, absl::StrCat(" (", absl::StrJoin(values, ", "), ")"));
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

absl::Status GaveUp(const Effort& effort) {
  if (effort.stopped) return Stopped();
  return Refuse(
      v1::REASON_BUDGET, "kernel", "the search budget of ", effort.budget,
      " candidates ended with no plan, though one may exist; narrow the ranges or pin a variable");
}

}  // namespace

const PlanWriter& VariantKernel::AddVariant(Variant variant, std::vector<std::string> inputs) {
  return writers_.emplace_back(std::move(variant), std::move(inputs), chip_);
}

size_t VariantKernel::CompileGuards() {
  std::vector<Expr> exprs;
  for (const PlanWriter& writer : writers_) {
    const Variant& variant = writer.variant();
    exprs.insert(exprs.end(), {variant.guard, variant.score, variant.floor});
  }
  for (const DimCheck& check : rules_.checks) exprs.push_back(check.holds);
  guards_ = Readout(rules_.dims, exprs);
  return guards_.code_size();
}

absl::StatusOr<v1::TileResponse> VariantKernel::Solve(absl::Span<const int64_t> dims,
                                                      const v1::Options& options,
                                                      Effort& effort) const {
  TS_RETURN_IF_ERROR(CheckOptionsApply(options));
  const Guards guards = guards_.Evaluate(dims);
  for (const DimCheck& check : rules_.checks) {
    if (guards[check.holds].value_or(0) == 0) return WithValuesOfDims(check, rules_.dims, dims);
  }
  TS_ASSIGN_OR_RETURN(const std::vector<Contender> contenders, FindContenders(guards, options));

  const Query query = {dims, options, effort};
  std::vector<Winner> winners;
  const size_t wanted = std::max(options.top_k(), 1);
  for (auto tier = contenders.begin(); tier != contenders.end() && winners.size() < wanted;) {
    const auto end = std::find_if(
        tier, contenders.end(), [&](const Contender& other) { return other.score != tier->score; });
    for (Winner& winner :
         FindBest(query, {&*tier, static_cast<size_t>(end - tier)}, wanted - winners.size())) {
      winners.push_back(std::move(winner));
    }
    tier = end;
  }
  if (effort.stopped || (winners.empty() && effort.gave_up)) return GaveUp(effort);
  if (winners.empty()) return WhyNoPlan(query, contenders);

  v1::TileResponse response;
  TS_RETURN_IF_ERROR(WritePlans(query, winners, response));
  for (size_t i = 0; options.explain() && i < writers_.size(); ++i) {
    TS_ASSIGN_OR_RETURN(*response.add_verdicts(), Judge(i, guards, query, winners[0]));
  }
  return response;
}

absl::StatusOr<v1::DescribeKernelResponse> VariantKernel::Describe(WorkBudget& budget) const {
  v1::DescribeKernelResponse response;
  for (const PlanWriter& writer : writers_) {
    TS_ASSIGN_OR_RETURN(*response.add_variants(), writer.Describe(budget));
  }
  return response;
}

std::string VariantKernel::InWords(Exclusion exclusion, const Variant& variant) {
  switch (exclusion) {
    case Exclusion::kNone:
      break;
    case Exclusion::kGuard:
      return variant.unguarded;
    case Exclusion::kPin:
      return "it lacks a pinned variable";
    case Exclusion::kFingerprint:
      return "it is not among options.fingerprints";
    case Exclusion::kKey:
      return "options.tilingKey forces another";
  }
  return "";
}

absl::Status VariantKernel::CheckOptionsApply(const v1::Options& options) const {
  const TuningSpace& space = writers_.front().variant().space;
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

std::pair<VariantKernel::Exclusion, VariantKernel::Contender> VariantKernel::Screen(
    size_t index, const Guards& guards, const v1::Options& options) const {
  const PlanWriter& variant = writers_[index];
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
  if (guards[variant.variant().guard].value_or(0) == 0) return {Exclusion::kGuard, {}};
  return {Exclusion::kNone,
          {.variant = index,
           .score = guards[variant.variant().score].value_or(0),
           .floor = guards[variant.variant().floor].value_or(kNoFloor),
           .pins = *std::move(pins)}};
}

absl::StatusOr<std::vector<VariantKernel::Contender>> VariantKernel::FindContenders(
    const Guards& guards, const v1::Options& options) const {
  std::vector<Contender> contenders;
  contenders.reserve(writers_.size());
  Exclusion weakest = Exclusion::kKey;
  size_t closest = 0;
  bool any_guard_holds = false;
  for (size_t i = 0; i < writers_.size(); ++i) {
    auto [exclusion, contender] = Screen(i, guards, options);
    if (exclusion == Exclusion::kNone) {
      const auto place =
          std::ranges::upper_bound(contenders, contender.score, std::greater(), &Contender::score);
      contenders.insert(place, std::move(contender));
    }
    if (exclusion < weakest) closest = i;
    weakest = std::min(weakest, exclusion);
    any_guard_holds = any_guard_holds || guards[writers_[i].variant().guard].value_or(0) != 0;
  }
  if (weakest == Exclusion::kNone) return contenders;
  if (!any_guard_holds && !rules_.unguarded.ok()) return rules_.unguarded;
  return NothingLeft(weakest, writers_[closest].variant(), options);
}

absl::Status VariantKernel::NothingLeft(Exclusion weakest, const Variant& closest,
                                        const v1::Options& options) const {
  std::vector<std::string> keys;
  std::set<std::string> variables;
  for (const PlanWriter& variant : writers_) {
    keys.push_back(ToString(variant.variant().space.tiling_key));
    for (const Variable& variable : variant.variant().space.variables)
      variables.insert(variable.name);
  }
  if (weakest == Exclusion::kKey) {
    return Malformed("options.tilingKey", options.tiling_key(), " is no variant's key; use one of ",
                     absl::StrJoin(keys, ", "));
  }
  const bool any_known =
      weakest == Exclusion::kFingerprint &&
      std::ranges::any_of(writers_, [&](const PlanWriter& variant) {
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
    return Malformed(kPinField, "no variant left open has all of ", absl::StrJoin(pinned, ", "),
                     "; the variables are ", absl::StrJoin(variables, ", "));
  }
  return Refuse(
      options.fingerprints().empty() ? v1::REASON_UNSATISFIABLE : v1::REASON_NO_COMPILED_VARIANT,
      "options", "no variant that they leave open suits these dims (", closest.name, ": ",
      closest.unguarded, "); allow another variant");
}

absl::Status VariantKernel::WhyNoPlan(const Query& query,
                                      absl::Span<const Contender> contenders) const {
  Effort& effort = query.effort;
  // The verdict is proven; the reason gets a budget of its own.
  effort.budget += effort.candidates;
  effort.step_budget += effort.steps;
  absl::Status best;
  std::vector<std::string> broken_rules;  // Pins may break another rule in each variant.
  std::set<std::string> problems;
  for (const Contender& contender : contenders) {
    absl::Status error = WhyNone(query, contender);
    const v1::ErrorDetail detail = DetailOf(error);
    if (detail.field() == kPinField && problems.insert(detail.problem()).second) {
      broken_rules.push_back(
          absl::StrCat("In ", writers_[contender.variant].variant().name, ", ", detail.problem()));
    }
    if (best.ok() || IsMoreHelpful(error, best)) best = std::move(error);
    if (effort.gave_up) break;
  }
  if (effort.stopped) return Stopped();
  if (DetailOf(best).field() != kPinField || broken_rules.size() < 2) return best;
  return Malformed(kPinField, "no variant takes these pins. ", absl::StrJoin(broken_rules, ". "));
}

absl::Status VariantKernel::WritePlans(const Query& query, absl::Span<const Winner> winners,
                                       v1::TileResponse& response) const {
  for (const Winner& winner : winners) {
    const PlanWriter& writer = writers_[winner.contender->variant];
    // A large variant's first plan spends as long on its fingerprint as on all the rest.
    writer.fingerprint();
    if (query.effort.IsStopped()) return Stopped();
    v1::Plan plan;
    TS_RETURN_IF_ERROR(writer.MakePlan(winner.inputs, query.options.brief(), plan));
    // There is only one way to do nothing, unless the caller tells several apart.
    const bool is_idle =
        plan.block_dim() == 0 && writer.variant().space.author == Author::kTilesmith;
    const bool is_proven = !query.effort.gave_up && (is_idle || !rules_.is_shortlist);
    plan.set_optimal(is_proven && winner.contender->score == winners[0].contender->score &&
                     winner.rank.objective == winners[0].rank.objective);
    // Two choices on a shortlist can come to one tiling where a size cuts them short.
    const auto is_same = [&](const v1::Plan& other) {
      return rules_.is_shortlist && other.tiling_key() == plan.tiling_key() &&
             other.tiling_data() == plan.tiling_data();
    };
    if (!response.has_plan()) {
      *response.mutable_plan() = std::move(plan);
    } else if (!is_same(response.plan()) &&
               std::ranges::none_of(response.alternatives(), is_same)) {
      *response.add_alternatives() = std::move(plan);
    }
    if (is_idle) break;
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Verdict> VariantKernel::Judge(size_t index, const Guards& guards,
                                                 const Query& query, const Winner& winner) const {
  const Variant& variant = writers_[index].variant();
  v1::Verdict verdict;
  if (const auto key = variant.space.tiling_key.constant()) verdict.set_tiling_key(*key);
  verdict.set_variant(variant.name);
  verdict.set_chosen(index == winner.contender->variant);
  const auto [exclusion, contender] = Screen(index, guards, query.options);
  if (exclusion != Exclusion::kNone) {
    verdict.set_reason(InWords(exclusion, variant));
    return verdict;
  }
  const std::vector<Winner> own =
      verdict.chosen() ? std::vector{winner} : FindBest(query, {&contender, 1}, 1);
  if (own.empty()) {
    const absl::Status error =
        query.effort.gave_up ? GaveUp(query.effort) : WhyNone(query, contender);
    verdict.set_reason(DetailOf(error).problem());
  } else {
    v1::Plan plan;
    TS_RETURN_IF_ERROR(writers_[index].MakePlan(own[0].inputs, /*brief=*/false, plan));
    *verdict.mutable_cost() = plan.cost();
    verdict.set_reason(verdict.chosen() ? "the cheapest plan of the highest score that fits"
                                        : WhyLost(own[0], winner));
  }
  if (query.effort.stopped) return Stopped();
  return verdict;
}

std::string VariantKernel::WhyLost(const Winner& loser, const Winner& winner) {
  if (loser.contender->score != winner.contender->score) {
    return absl::StrCat("scores ", loser.contender->score, " against ", winner.contender->score);
  }
  const Rank& lost = loser.rank;
  const Rank& won = winner.rank;
  if (lost.objective == won.objective) {
    return lost.tiebreak == won.tiebreak ? "as fast and as small, but listed later"
                                         : "as fast, but takes more memory";
  }
  const double ratio = static_cast<double>(lost.objective) /
                       static_cast<double>(std::max<int64_t>(won.objective, 1));
  return ratio < 2 ? absl::StrFormat("%.2g%% slower", 100 * (ratio - 1))
                   : absl::StrFormat("takes %.1f times as long", ratio);
}

}  // namespace tilesmith
