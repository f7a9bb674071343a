#include "core/range/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "core/base/error.h"
#include "core/search/search.h"

namespace tilesmith::range {
namespace {

// A variant is kept if it saves this share of the time on average, or WorthOnOneShape on any.
constexpr double kWorthOnAverage = 0.005;
constexpr int64_t kStepsPerUnit = 40;
constexpr int64_t kUnitsToStart = 24;
constexpr int64_t kRegistersPerUnit = 8;  // In setting up a search.
// The most of the budget that one shape may take.
constexpr int64_t kSearchesInBudget = 32;

std::vector<Expr> GuardsOf(const RangedKernel& kernel) {
  std::vector<Expr> exprs = kernel.checks();
  for (const CompiledVariant* variant : kernel.variants()) {
    exprs.insert(exprs.end(), {variant->variant().guard, variant->variant().score});
  }
  return exprs;
}

}  // namespace

double Excess(int64_t cost, int64_t best) {
  const auto reference = static_cast<double>(best);
  return (static_cast<double>(cost) - reference) / std::max(std::abs(reference), 1.0);
}

Sampler::Sampler(const RangedKernel& kernel, WorkBudget& budget)
    : kernel_(kernel),
      budget_(budget),
      guards_(kernel.compiled().dims(), GuardsOf(kernel)),
      all_(kernel.variants().size()),
      random_(1) {  // NOLINT(bugprone-random-generator-seed): answers must repeat.
  std::iota(all_.begin(), all_.end(), 0);
}

// Each variant is compiled and makes the header longer, so each must do more than the last.
double Sampler::WorthOnOneShape() const {
  return std::min(0.04 + 0.015 * static_cast<double>(kept_.size()), 0.1);
}

int64_t Sampler::DrawSize(Interval range) {
  const auto below = [&](int64_t count) { return static_cast<int64_t>(random_() % count); };
  const auto octave_of = [](int64_t size) -> int64_t {
    return std::bit_width(static_cast<uint64_t>(size));
  };
  if (range.is_point()) return range.low;
  if (const int64_t end = below(16); end < 2) return end == 0 ? range.low : range.high;
  const int64_t first = octave_of(range.low);
  int64_t octaves = octave_of(range.high) - first + 1;
  // Plans change most among the small sizes.
  constexpr int64_t kSmallOctaves = 14;
  if (first + 2 < kSmallOctaves && below(2) == 0)
    octaves = std::min(octaves, kSmallOctaves - first);
  const int64_t octave = first + below(octaves);
  const int64_t start = octave == 0 ? 0 : int64_t{1} << (octave - 1);
  const int64_t low = std::max(start, range.low);
  const int64_t high = octave == 0 ? 0 : std::min(start - 1 + start, range.high);
  const int64_t size = low + below(high - low + 1);
  // A size that is aligned is moved faster, and one just past it is the worst to tile.
  if (below(3) != 0) return size;
  const int64_t unit = int64_t{8} << below(7);
  const int64_t round = size / unit * unit + (below(4) == 0 ? 1 : 0);
  return round >= low && round <= high ? round : size;
}

// A usual width, or a count of tokens. Nothing says which of the two a dim is.
int64_t Sampler::DrawLayerSize(Interval range) {
  const auto below = [&](int64_t count) { return static_cast<int64_t>(random_() % count); };
  int64_t size = 0;
  if (below(2) == 0) {
    size = 1 + below(int64_t{256} << below(5));  // Any, up to 4,096.
  } else if (below(3) == 0) {
    size = int64_t{128} << below(8);  // A power of two, up to 16,384.
  } else {
    size = (int64_t{128} << below(4)) * (1 + below(24));  // A multiple of 128, 256, 512 or 1,024.
  }
  return size >= range.low && size <= range.high ? size : DrawSize(range);
}

Sizes Sampler::Draw(const Box& box) {
  // Drawn dim by dim, a shape that is usual in all of them would be rare.
  constexpr uint64_t kLayerOneIn = 3;
  const bool is_layer = kernel_.varying_dims() > 1 && random_() % kLayerOneIn == 0;
  Sizes sizes;
  sizes.reserve(box.size());
  for (const Interval& range : box)
    sizes.push_back(is_layer ? DrawLayerSize(range) : DrawSize(range));
  return sizes;
}

Sizes Sampler::DrawNear(absl::Span<const Sizes> shapes, const Box& box) {
  Sizes sizes = shapes[random_() % shapes.size()];
  for (size_t dim = 0; dim < box.size(); ++dim) {
    const int64_t reach = 1 + (sizes[dim] >> (1 + random_() % 4));
    const Interval near = {std::max(sizes[dim] - reach, box[dim].low),
                           sizes[dim] + std::min(reach, box[dim].high - sizes[dim])};
    if (const uint64_t move = random_() % 8; move >= 3)
      sizes[dim] = DrawSize(move == 3 ? box[dim] : near);
  }
  return sizes;
}

absl::StatusOr<std::optional<Solution>> Sampler::Solve(const Sizes& sizes,
                                                       std::vector<size_t> variants) {
  const Readout::Values guards = guards_.Evaluate(sizes);
  const auto fails = [&](const Expr& condition) { return guards[condition].value_or(0) == 0; };
  const auto variant_of = [&](size_t index) -> const Variant& {
    return kernel_.variants()[index]->variant();
  };
  const auto score = [&](size_t index) { return guards[variant_of(index).score].value_or(0); };
  if (std::ranges::any_of(kernel_.checks(), fails)) return std::nullopt;
  std::erase_if(variants, [&](size_t index) { return fails(variant_of(index).guard); });
  std::ranges::stable_sort(variants, std::greater(), score);

  std::vector<int64_t> parameters = sizes;
  parameters.insert(parameters.end(), {kernel_.cores(), std::numeric_limits<int64_t>::max(), -1});
  // A single shape gets the very plan that Tile gives.
  const bool is_only_shape = std::ranges::all_of(kernel_.box(), &Interval::is_point);
  Effort effort;
  if (!is_only_shape) effort.step_budget = budget_.limit() / kSearchesInBudget * kStepsPerUnit;
  int64_t units_to_start = kUnitsToStart;
  int64_t charged = 0;
  const auto charge = [&] {
    const int64_t units = units_to_start + effort.steps / kStepsPerUnit;
    return budget_.Spend(units - std::exchange(charged, units));
  };
  effort.should_stop = [&] { return !charge().ok(); };
  Ranking ranking(1);
  for (auto next = variants.begin(); next != variants.end() && ranking.best().empty();) {
    std::vector<Search> searches;
    for (const int64_t tier = score(*next); next != variants.end() && score(*next) == tier;
         ++next) {
      const Problem& problem = kernel_.variants()[*next]->problem();
      searches.emplace_back(problem, parameters, Pins(), *next, effort);
      units_to_start += static_cast<int64_t>(problem.code().registers()) / kRegistersPerUnit;
    }
    Search::RunAll(absl::MakeSpan(searches), ranking);
  }
  TS_RETURN_IF_ERROR(charge());
  if (ranking.best().empty()) return std::nullopt;
  const Candidate& best = ranking.best()[0];
  return Solution{best.rank.source, best.values, best.rank.objective};
}

absl::Status Sampler::NoPlan(const Sizes& sizes) const {
  Effort effort;
  effort.should_stop = [&] { return absl::IsCancelled(budget_.Spend(1 << 10)); };
  absl::Status status = kernel_.compiled().Solve(sizes, {}, effort).status();
  if (absl::IsCancelled(status) || (!status.ok() && sizes.empty())) return status;
  if (status.ok()) {
    return Refuse(v1::REASON_BUDGET, "ranges", "only a long search finds a plan for ",
                  kernel_.Describe(sizes), "; leave that shape out, and call Tile for it");
  }
  v1::ErrorDetail detail = DetailOf(status);
  detail.set_field("ranges");
  return Refuse(detail, absl::StrCat("there is no plan for ", kernel_.Describe(sizes),
                                     ", so leave that shape out (", status.message(), ")"));
}

absl::StatusOr<Solution> Sampler::SolveAsTile(const Sizes& sizes) {
  TS_ASSIGN_OR_RETURN(std::optional<Solution> best, Solve(sizes, all_));
  if (!best) return NoPlan(sizes);
  return *std::move(best);
}

absl::StatusOr<int64_t> Sampler::BestCost(const Sizes& sizes) {
  TS_ASSIGN_OR_RETURN(const Solution best, SolveAsTile(sizes));
  return best.cost;
}

Sample& Sampler::Keep(const Sizes& sizes, const Solution& best) {
  constexpr int64_t kBytesPerSample = 256;
  bytes_ += kBytesPerSample +
            static_cast<int64_t>(sizeof(int64_t) * (2 * sizes.size() + best.values.size()));
  return samples_[sizes] = {sizes, best.cost, best};
}

absl::StatusOr<const Sample*> Sampler::Add(const Sizes& sizes) {
  if (const auto known = samples_.find(sizes); known != samples_.end()) return &known->second;
  TS_ASSIGN_OR_RETURN(const Solution best, SolveAsTile(sizes));
  Sample& sample = Keep(sizes, best);
  if (std::ranges::count(kept_, best.variant) == 0) {
    TS_ASSIGN_OR_RETURN(const std::optional<Solution> other, Solve(sizes, kept_));
    if (other && Excess(other->cost, best.cost) <= WorthOnOneShape()) {
      sample.target = *other;
    } else {
      kept_.push_back(best.variant);
    }
  }
  return &sample;
}

absl::StatusOr<std::vector<const Sample*>> Sampler::InitialSamples(size_t count) {
  std::vector<Sizes> shapes = {LowestCorner(kernel_.box())};
  for (size_t dim = 0; dim < kernel_.box().size(); ++dim) {
    for (size_t i = 0, known = shapes.size(); i < known && !kernel_.box()[dim].is_point(); ++i) {
      shapes.push_back(shapes[i]);
      shapes.back()[dim] = kernel_.box()[dim].high;
    }
  }
  const size_t corners = shapes.size();
  while (shapes.size() < count) shapes.push_back(Draw(kernel_.box()));

  std::map<size_t, std::vector<Sample*>> wins;
  for (size_t i = 0; i < shapes.size() && (i < corners || budget_.spent() < budget_.limit() / 8);
       ++i) {
    if (samples_.contains(shapes[i])) continue;
    TS_ASSIGN_OR_RETURN(const Solution best, SolveAsTile(shapes[i]));
    wins[best.variant].push_back(&Keep(shapes[i], best));
  }
  std::vector<std::pair<size_t, std::vector<Sample*>>> winners(wins.begin(), wins.end());
  std::ranges::stable_sort(winners, std::greater(),
                           [](const auto& won) { return won.second.size(); });
  // A variant stays if those that win more often cannot stand in for it.
  std::vector<const Sample*> sampled;
  for (const auto& [variant, won] : winners) {
    std::vector<Solution> others;
    double total = 0;
    for (const Sample* sample : won) {
      TS_ASSIGN_OR_RETURN(std::optional<Solution> other, Solve(sample->sizes, kept_));
      const double excess = other ? Excess(other->cost, sample->best_cost) : 1;
      total += excess;
      if (excess > WorthOnOneShape() ||
          total > kWorthOnAverage * static_cast<double>(samples_.size()))
        break;
      others.push_back(*std::move(other));
    }
    if (others.size() < won.size()) {
      kept_.push_back(variant);
    } else {
      for (size_t i = 0; i < won.size(); ++i) won[i]->target = std::move(others[i]);
    }
    sampled.insert(sampled.end(), won.begin(), won.end());
  }
  return sampled;
}

}  // namespace tilesmith::range
