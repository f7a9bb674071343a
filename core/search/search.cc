// A box gives each variable an interval. Running the flat code on a box bounds every constraint and
// the objective over all of its candidates, whether or not they are monotone; on a box of points
// the same run is exact. Explore halves one variable at a time, goes into the more promising half
// first, and drops a box only when its bounds prove that it holds nothing better.
#include "core/search/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace tilesmith {
namespace {

// The flat code's outputs: these for each variable, then each one's `tile_of`, then the
// constraints, the objective and the tiebreak.
enum RangeOutput : size_t { kMin, kMax, kFeasibleMax, kRangeOutputs };

constexpr uint32_t kAllVariables = ~0U;
// About a tenth of a millisecond of work.
constexpr int64_t kStepsPerStopCheck = 1 << 15;

// What work costs, in steps.
constexpr int64_t kSetUpSteps = 8;  // For each register of a search.
constexpr int64_t kSplitSteps = 48;
constexpr int64_t kDivisionSteps = 4;
constexpr int64_t kCheckedSteps = 8;  // Times as many, for an instruction that checks for faults.

int64_t StepsOf(const Instruction& step) {
  const bool divides = step.op >= ExprOp::kDiv && step.op <= ExprOp::kAlign;
  return (divides ? kDivisionSteps : 1) * (step.unchecked ? 1 : kCheckedSteps);
}

}  // namespace

bool Effort::Spend(int64_t more_candidates, int64_t more_steps) {
  candidates += more_candidates;
  const int64_t before = std::exchange(steps, steps + more_steps);
  if (steps / kStepsPerStopCheck != before / kStepsPerStopCheck && should_stop) {
    stopped = stopped || should_stop();
  }
  gave_up = gave_up || stopped || candidates > budget || steps > step_budget;
  return !gave_up;
}

Problem::Problem(absl::Span<const std::string> parameters, std::vector<Variable> variables,
                 absl::Span<const Expr> constraints, const Expr& objective, const Expr& tiebreak)
    : variables_(std::move(variables)) {
  std::vector<std::string> names;
  std::vector<Expr> outputs;
  for (const Variable& variable : variables_) {
    names.push_back(variable.name);
    outputs.insert(outputs.end(),
                   {variable.min, variable.max, variable.feasible_max.value_or(variable.max)});
  }
  for (const Variable& variable : variables_)
    outputs.insert(outputs.end(), variable.tile_of.begin(), variable.tile_of.end());
  first_constraint_ = outputs.size();
  for (const Variable& variable : variables_) {
    // A range that depends on other variables is only bounded at the root.
    const Expr symbol = Expr::Symbol(variable.name);
    if (!variable.min.constant()) outputs.push_back(LessEqual(variable.min, symbol));
    if (!variable.max.constant()) outputs.push_back(LessEqual(symbol, variable.max));
  }
  outputs.insert(outputs.end(), constraints.begin(), constraints.end());
  constraint_count_ = outputs.size() - first_constraint_;
  outputs.insert(outputs.end(), {objective, tiebreak});
  code_ = FlatCode(parameters, names, outputs);
}

Search::Search(const Problem& problem, absl::Span<const int64_t> parameters, const Pins& pins,
               size_t source, Effort& effort)
    : problem_(&problem),
      effort_(&effort),
      source_(source),
      registers_(problem.code_.Bind(parameters)) {
  const bool has_values = FindRootBox(pins);
  if (!Spend(1, kSetUpSteps * std::ssize(registers_)) || !has_values) return;
  BoundRoot();
  if (!effort.prune) root_bound_ = Rank{};
}

bool Search::FindRootBox(const Pins& pins) {
  const FlatCode& code = problem_->code_;
  const size_t count = problem_->variables_.size();
  const auto output = [&](size_t variable, RangeOutput which) {
    return registers_[code.output(variable * kRangeOutputs + which)];
  };
  // Each round carries a bound one step along any chain of ranges that depend on one another.
  const auto range_code = code.body().first(code.BodySizeFor(count * kRangeOutputs));
  std::fill_n(registers_.begin(), count, Interval::Everything());
  for (size_t round = 0, changes = 1; round <= count && changes > 0; ++round) {
    Spend(0, kCheckedSteps * std::ssize(range_code));
    tilesmith::Run(range_code, kAllVariables, registers_.data());
    changes = 0;
    for (size_t i = 0; i < count; ++i) {
      const Interval min = output(i, kMin);
      const Interval max = output(i, kMax);
      const Interval range =
          min.empty() || max.empty() ? Interval::Empty() : Interval{min.low, max.high};
      if (std::exchange(registers_[i], range) != range) ++changes;
    }
  }
  domains_.reserve(count);
  for (size_t i = 0; i < count; ++i) domains_.emplace_back(problem_->variables_[i], registers_[i]);
  size_t next_extent = count * kRangeOutputs;
  for (size_t i = 0; i < count; ++i) {
    Domain& domain = domains_[i];
    Domain::Extents extents(problem_->variables_[i].tile_of.size());
    for (int64_t& extent : extents) extent = registers_[code.output(next_extent++)].high;
    if (!pins.empty() && pins[i]) {
      registers_[i] =
          domain.AtLeast(*pins[i]) == pins[i] ? Interval::Point(*pins[i]) : Interval::Empty();
    } else if (effort_->prune) {
      const bool hinted = problem_->variables_[i].feasible_max && !output(i, kFeasibleMax).empty();
      domain.KeepOnePerTileCount(extents);
      registers_[i] = domain.Narrow(hinted ? output(i, kFeasibleMax).high : domain.range().high);
    } else {
      registers_[i] = domain.Narrow(domain.range().high);
    }
  }
  return std::ranges::none_of(box(), &Interval::empty);
}

// Runs all of the code on the root box, and notes the steps that may fault in it.
void Search::BoundRoot() {
  const FlatCode& code = problem_->code_;
  may_fault_.resize(registers_.size());
  for (const Instruction& step : code.body()) {
    const Interval& a = registers_[step.a];
    const Interval& b = registers_[step.b];
    const Interval& c = registers_[step.c];
    const bool unchecked = (may_fault_[step.a] | may_fault_[step.b] | may_fault_[step.c]) == 0 &&
                           NeedsNoChecks(step.op, a, b, c);
    registers_[step.result] =
        unchecked ? BoundUnchecked(step.op, a, b, c) : Bound(step.op, a, b, c);
    may_fault_[step.result] = unchecked ? 0 : 1;
  }
  const size_t first = problem_->first_constraint_;
  const size_t end = first + problem_->constraint_count_;
  objective_ = code.output(end);
  tiebreak_ = code.output(end + 1);
  for (size_t i = first; i < end; ++i) {
    if (!registers_[code.output(i)].may_be_true()) return;
  }
  if (registers_[objective_].empty() || registers_[tiebreak_].empty()) return;
  root_bound_ = Rank{registers_[objective_].low, registers_[tiebreak_].low, source_};
}

// What holds in the root box holds in every box inside: a step that cannot fault needs no checks,
// and if it also gives a point, it never has to run again.
void Search::KeepOpenCode() {
  const FlatCode& code = problem_->code_;
  std::vector<uint32_t> variables(registers_.size());
  for (size_t i = 0; i < domains_.size(); ++i) variables[i] = 1U << i;
  for (const Instruction& step : code.body()) variables[step.result] = step.variables;
  rank_variables_ = variables[objective_] | variables[tiebreak_];

  std::vector<Register> outputs = {objective_, tiebreak_};
  constraints_.clear();
  const size_t first = problem_->first_constraint_;
  const size_t end = first + problem_->constraint_count_;
  for (size_t i = first; i < end; ++i) {
    const Register constraint = code.output(i);
    const Interval& holds = registers_[constraint];
    if (may_fault_[constraint] == 0 && holds.low > 0 && !holds.empty()) continue;
    constraints_.push_back({constraint, variables[constraint]});
    outputs.push_back(constraint);
  }
  std::vector<uint8_t> needed(registers_.size());
  for (const Register output : outputs) needed[output] = 1;

  const size_t constraint_steps = code.BodySizeFor(end);
  code_.reserve(code.body().size());
  constraint_steps_ = 0;
  steps_per_split_ = kSplitSteps + std::ssize(constraints_) + 4 * std::ssize(domains_);
  for (size_t i = code.body().size(); i-- > 0;) {
    Instruction step = code.body()[i];
    step.unchecked = may_fault_[step.result] == 0;
    if (needed[step.result] == 0 || (step.unchecked && registers_[step.result].is_point()))
      continue;
    needed[step.a] = needed[step.b] = needed[step.c] = 1;
    code_.push_back(step);
    steps_per_split_ += StepsOf(step);
    if (i < constraint_steps) ++constraint_steps_;
  }
  std::ranges::reverse(code_);
  halves_.reserve(registers_.size());
  for (const Interval& values : registers_) halves_.push_back({values, values});
}

void Search::Set(size_t variable, Interval values) {
  registers_[variable] = values;
  SetHalves(variable, values, values);
}

void Search::SetHalves(size_t variable, Interval lower, Interval upper) {
  halves_[variable] = {lower, upper};
  stale_constraints_ |= 1U << variable;
  stale_objective_ |= 1U << variable;
}

bool Search::Spend(int64_t candidates, int64_t steps) {
  return effort_->Spend(candidates, steps) && effort_->steps <= last_step_;
}

// Bounds the two halves that are set.
std::array<Search::Half, 2> Search::Evaluate() {
  std::array<Half, 2> halves;
  const absl::Span<const Instruction> code = code_;
  tilesmith::Run(code.first(constraint_steps_), std::exchange(stale_constraints_, 0),
                 halves_.data());
  std::array<bool, 2> open = {true, true};
  for (const OpenConstraint& constraint : constraints_) {
    for (size_t i = 0; i < halves.size(); ++i) {
      if (!open[i] || halves_[constraint.holds][i].may_be_true()) continue;
      open[i] = false;
      halves[i].conflict = constraint.variables;
    }
  }
  if (!open[0] && !open[1]) return halves;
  tilesmith::Run(code.subspan(constraint_steps_), std::exchange(stale_objective_, 0),
                 halves_.data());
  for (size_t i = 0; i < halves.size(); ++i) {
    const Interval objective = halves_[objective_][i];
    const Interval tiebreak = halves_[tiebreak_][i];
    if (open[i] && !objective.empty() && !tiebreak.empty()) {
      halves[i].bound = Rank{objective.low, tiebreak.low, source_};
    }
  }
  return halves;
}

// Of the lowest open stage, the variable whose ends are furthest apart by ratio. Nothing if the box
// is one candidate.
std::optional<size_t> Search::ChooseBranch() const {
  std::optional<size_t> widest;
  double widest_ratio = -1;
  int stage = std::numeric_limits<int>::max();
  for (size_t i = 0; i < domains_.size(); ++i) {
    const int own_stage = problem_->variables_[i].stage;
    if (registers_[i].is_point() || own_stage > stage) continue;
    const auto low = static_cast<double>(registers_[i].low);
    const double width = (static_cast<double>(registers_[i].high) - low) / std::max(low, 1.0);
    double ratio = 1;
    for (int power = 0; power < problem_->variables_[i].weight; ++power) ratio *= 1 + width;
    if (own_stage < stage || ratio > widest_ratio) {
      stage = own_stage;
      widest = i;
      widest_ratio = ratio;
    }
  }
  return widest;
}

bool Search::IsCloseEnough(const Rank& bound, const Ranking& ranking) const {
  if (ranking.best().empty()) return false;
  const Rank& best = ranking.best()[0].rank;
  if (ignore_ties_ && best == bound) return true;
  const auto objective = static_cast<double>(best.objective);
  return gap_ > 0 && static_cast<double>(bound.objective) >= objective - gap_ * std::abs(objective);
}

// Returns the variables whose intervals it needed in order to finish with the box. If one half is
// settled without the halved variable, so is the other.
uint32_t Search::Explore(const Rank& bound, Ranking& ranking) {
  // Among ties every variable counts, since its value breaks them.
  const uint32_t ranked_by = ignore_ties_ ? rank_variables_ : kAllVariables;
  if (!ranking.MayAdmit(bound, box(), problem_->variables_)) return ranked_by;
  if (IsCloseEnough(bound, ranking)) return ranked_by;
  const auto variable = ChooseBranch();
  if (!variable) {
    ranking.Admit(bound, box(), problem_->variables_);
    return ranked_by;
  }
  const Interval whole = registers_[*variable];
  const auto [lower, upper] = domains_[*variable].Split(whole);
  const int64_t ranking_steps = std::ssize(ranking.best()) * std::ssize(domains_);
  if (!Spend(2, steps_per_split_ + ranking_steps)) return kAllVariables;
  SetHalves(*variable, lower, upper);
  const std::array<Half, 2> halves = Evaluate();
  // Most ties go to larger values; where none matter, small values are likelier to be feasible.
  const bool upper_first =
      halves[1].bound < halves[0].bound || (halves[1].bound == halves[0].bound && !ignore_ties_);
  uint32_t needed = 0;
  for (const bool is_upper : {upper_first, !upper_first}) {
    const Half& half = halves[is_upper ? 1 : 0];
    Set(*variable, is_upper ? upper : lower);
    const uint32_t used = half.bound ? Explore(*half.bound, ranking) : half.conflict;
    if ((used >> *variable & 1U) == 0) {
      needed = used;
      break;
    }
    needed |= used;
  }
  Set(*variable, whole);
  return needed;
}

void Search::Enumerate(Ranking& ranking) {
  const auto variable = ChooseBranch();
  if (!variable) {
    if (!Spend(1, steps_per_split_)) return;
    if (const auto rank = Evaluate()[0].bound) Explore(*rank, ranking);
    return;
  }
  const Interval whole = registers_[*variable];
  for (int64_t value = whole.low; Spend(0, 0); value = *domains_[*variable].AtLeast(value + 1)) {
    Set(*variable, Interval::Point(value));
    Enumerate(ranking);
    if (value == whole.high) break;
  }
  Set(*variable, whole);
}

bool Search::RunUntil(int64_t last_step, Ranking& ranking) {
  if (!root_bound_) return true;
  if (effort_->prune && !ranking.MayAdmit(*root_bound_, box(), problem_->variables_)) return true;
  if (!effort_->Spend(0, kSetUpSteps * std::ssize(registers_))) return false;
  KeepOpenCode();
  // However small its share, it may go down to one candidate.
  constexpr int64_t kSplitsInADescent = 128;
  last_step_ = std::max(last_step, effort_->steps + kSplitsInADescent * steps_per_split_);
  if (effort_->prune) {
    Explore(*root_bound_, ranking);
  } else {
    Enumerate(ranking);
  }
  code_ = std::vector<Instruction>();
  halves_ = std::vector<IntervalPair>();
  return Spend(0, 0);
}

void Search::RunAll(absl::Span<Search> searches, Ranking& ranking) {
  std::vector<Search*> open;
  open.reserve(searches.size());
  for (Search& search : searches) {
    if (search.bound()) open.push_back(&search);
  }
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
