// A box gives each variable an interval. Running the problem's code on a box bounds every
// constraint and the objective over all of its candidates, whether or not they are monotone; on a
// box of points the same run is exact. Explore halves one variable at a time, goes into the more
// promising half first, and drops a box only when its bounds prove that it holds nothing better.
// best_first.cc has the order that RunAll tries before that.
#include "core/search/search.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

namespace tilesmith {
namespace {

// For each register of a search, in the steps of an Effort.
constexpr int64_t kSetUpSteps = 2;

}  // namespace

Search::Search(const Problem& problem, absl::Span<const int64_t> parameters, const Pins& pins,
               size_t source, Effort& effort, int64_t floor)
    : problem_(&problem),
      parameters_(parameters),
      source_(source),
      effort_(&effort),
      branching_(problem.variables()) {
  if (floor != kNoFloor && effort.prune) {
    put_off_pins_ = &pins;
    root_bound_ = Rank{floor, std::numeric_limits<int64_t>::min(), source};
  } else {
    SetUp(pins);
  }
}

bool Search::SetUpIfPutOff() {
  if (put_off_pins_ == nullptr) return false;
  root_bound_.reset();
  SetUp(*std::exchange(put_off_pins_, nullptr));
  return true;
}

void Search::SetUp(const Pins& pins) {
  Effort& effort = *effort_;
  std::vector<Interval> registers = problem_->code().Bind(parameters_);
  const bool has_values = FindRootBox(pins, registers);
  if (!effort.Spend(1, kSetUpSteps * std::ssize(registers)) || !has_values) return;
  box_.assign(registers.begin(), registers.begin() + std::ssize(domains_));
  bounder_.emplace(*problem_, std::move(registers), source_);
  const int64_t before = effort.steps;
  root_bound_ = effort.prune ? BoundBox().rank : Rank{};
  steps_per_split_ = 2 * (effort.steps - before);
}

bool Search::FindRootBox(const Pins& pins, std::vector<Interval>& registers) {
  const std::vector<Variable>& variables = problem_->variables();
  const absl::Span<Interval> box(registers.data(), variables.size());
  // Each round carries a bound one step along any chain of ranges that depend on one another.
  std::ranges::fill(box, Interval::Everything());
  for (size_t round = 0, changes = 1; round <= box.size() && changes > 0; ++round) {
    effort_->Spend(0, 4 * kSetUpSteps * std::ssize(problem_->limits_code()));
    tilesmith::Run(problem_->limits_code(), registers.data());
    changes = 0;
    for (size_t i = 0; i < box.size(); ++i) {
      const Interval min = registers[problem_->limits(i).min];
      const Interval max = registers[problem_->limits(i).max];
      const Interval range =
          min.empty() || max.empty() ? Interval::Empty() : Interval{min.low, max.high};
      if (std::exchange(box[i], range) != range) ++changes;
    }
  }
  domains_.reserve(box.size());
  for (size_t i = 0; i < box.size(); ++i) domains_.emplace_back(variables[i], box[i]);
  for (size_t i = 0; i < box.size(); ++i) {
    Domain& domain = domains_[i];
    if (!pins.empty() && pins[i]) {
      box[i] = domain.AtLeast(*pins[i]) == pins[i] ? Interval::Point(*pins[i]) : Interval::Empty();
    } else if (effort_->prune) {
      Domain::Extents extents;
      for (const Register extent : problem_->limits(i).tile_of)
        extents.push_back(registers[extent].high);
      domain.KeepOnePerTileCount(extents);
      const Interval feasible = registers[problem_->limits(i).feasible_max];
      box[i] = domain.Narrow(variables[i].feasible_max && !feasible.empty() ? feasible.high
                                                                            : domain.range().high);
    } else {
      box[i] = domain.Narrow(domain.range().high);
    }
  }
  return std::ranges::none_of(box, &Interval::empty);
}

BoxBound Search::BoundBox() {
  bounder_->Fill(0, [&](size_t i) { return box_[i]; });
  effort_->Spend(0, bounder_->Run(1));
  return bounder_->bound(0);
}

void Search::BoundLanes(size_t lanes, const Ranking& ranking) {
  const auto ranking_steps = static_cast<int64_t>(lanes * ranking.best().size() * box_.size());
  effort_->Spend(static_cast<int64_t>(lanes), bounder_->Run(lanes) + ranking_steps);
}

std::optional<size_t> Search::ChooseBranch() const {
  return branching_.Choose([&](size_t variable) { return Branching::WidthOf(box_[variable]); });
}

// Returns the variables whose intervals it needed in order to finish with the box. If one half is
// settled without the halved variable, so is the other.
uint32_t Search::Explore(const Rank& bound, Ranking& ranking) {
  // Among ties every variable counts, since its value breaks them.
  const uint32_t ranked_by = ignore_ties_ ? problem_->rank_variables() : kAllVariables;
  if (!ranking.MayAdmit(bound, box_, problem_->variables())) return ranked_by;
  if (ignore_ties_ && !ranking.best().empty() && ranking.best()[0].rank == bound) return ranked_by;
  const auto variable = ChooseBranch();
  if (!variable) {
    ranking.Admit(bound, box_, problem_->variables());
    return ranked_by;
  }
  if (!MayGoOn()) return kAllVariables;
  const Interval whole = box_[*variable];
  const auto [lower, upper] = domains_[*variable].Split(whole);
  for (const size_t lane : {0, 1}) {
    box_[*variable] = lane == 0 ? lower : upper;
    bounder_->Fill(lane, [&](size_t i) { return box_[i]; });
  }
  BoundLanes(2, ranking);
  const std::array halves = {bounder_->bound(0), bounder_->bound(1)};
  branching_.Learn(*variable, Branching::WidthOf(whole), bound.objective, halves[0].rank,
                   halves[1].rank);
  // Most ties go to larger values; where none matter, small values are likelier to be feasible.
  const bool upper_first =
      halves[1].rank < halves[0].rank || (halves[1].rank == halves[0].rank && !ignore_ties_);
  uint32_t needed = 0;
  for (const bool is_upper : {upper_first, !upper_first}) {
    const BoxBound& half = halves[is_upper ? 1 : 0];
    box_[*variable] = is_upper ? upper : lower;
    const uint32_t used = half.rank ? Explore(*half.rank, ranking) : half.conflict;
    if ((used >> *variable & 1U) == 0) {
      needed = used;
      break;
    }
    needed |= used;
  }
  box_[*variable] = whole;
  return needed;
}

void Search::Enumerate(Ranking& ranking) {
  const auto variable = ChooseBranch();
  if (!variable) {
    if (!effort_->Spend(1, 0)) return;
    if (const auto rank = BoundBox().rank) Explore(*rank, ranking);
    return;
  }
  const Interval whole = box_[*variable];
  for (int64_t value = whole.low; MayGoOn(); value = *domains_[*variable].AtLeast(value + 1)) {
    box_[*variable] = Interval::Point(value);
    Enumerate(ranking);
    if (value == whole.high) break;
  }
  box_[*variable] = whole;
}

bool Search::RunUntil(int64_t last_step, Ranking& ranking) {
  if (root_bound_ && ranking.MayAdmit(*root_bound_)) SetUpIfPutOff();
  if (!root_bound_ || put_off_pins_ != nullptr) return true;
  if (effort_->prune && !ranking.MayAdmit(*root_bound_, box_, problem_->variables())) return true;
  // However small its share, it may go down to one candidate.
  constexpr int64_t kSplitsInADescent = 128;
  last_step_ = std::max(last_step, effort_->steps + kSplitsInADescent * steps_per_split_);
  if (effort_->prune) {
    Explore(*root_bound_, ranking);
  } else {
    Enumerate(ranking);
  }
  return MayGoOn();
}

void Search::RunAll(absl::Span<Search> searches, Ranking& ranking) {
  std::vector<Search*> open;
  open.reserve(searches.size());
  for (Search& search : searches) {
    if (search.bound()) open.push_back(&search);
  }
  if (open.empty() || (open[0]->effort_->prune && RunBestFirst(open, ranking))) return;
  // A good plan found early prunes the other problems, often at their roots.
  std::ranges::sort(open, {}, &Search::bound);
  if (open.size() > 1) {
    const Effort& effort = *open[0]->effort_;
    const int64_t share = (effort.step_budget - effort.steps) / (4 * std::ssize(open));
    for (Search*& search : open) {
      if (search->RunUntil(effort.steps + share, ranking)) search = nullptr;
    }
    std::erase(open, nullptr);
  }
  for (Search* search : open) search->Run(ranking);
}

}  // namespace tilesmith
