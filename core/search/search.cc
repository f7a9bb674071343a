// A box gives each variable an interval. Running the flat code on a box bounds every constraint and
// the objective over all of its candidates, whether or not they are monotone; on a box of points
// the same run is exact. Explore halves one variable at a time, goes into the more promising half
// first, and drops a box only when its bounds prove that it holds nothing better.
#include "core/search/search.h"

#include <algorithm>
#include <utility>

namespace tilesmith {
namespace {

// The flat code's outputs: these for each variable, then the constraints, objective and tiebreak.
enum RangeOutput : size_t { kMin, kMax, kFeasibleMax, kTileOf, kRangeOutputs };

constexpr uint32_t kAllVariables = ~0U;
constexpr int64_t kCandidatesPerStopCheck = 2048;

}  // namespace

Problem::Problem(absl::Span<const std::string> parameters, std::vector<Variable> variables,
                 absl::Span<const Expr> constraints, const Expr& objective, const Expr& tiebreak)
    : variables_(std::move(variables)) {
  std::vector<std::string> names;
  std::vector<Expr> outputs;
  for (const Variable& variable : variables_) {
    names.push_back(variable.name);
    outputs.insert(outputs.end(),
                   {variable.min, variable.max, variable.feasible_max.value_or(variable.max),
                    variable.tile_of.value_or(0)});
  }
  const size_t first_constraint = outputs.size();
  for (const Variable& variable : variables_) {
    // A range that depends on other variables is only bounded at the root.
    const Expr symbol = Expr::Symbol(variable.name);
    if (!variable.min.constant()) outputs.push_back(LessEqual(variable.min, symbol));
    if (!variable.max.constant()) outputs.push_back(LessEqual(symbol, variable.max));
  }
  outputs.insert(outputs.end(), constraints.begin(), constraints.end());
  constraint_count_ = outputs.size() - first_constraint;
  outputs.insert(outputs.end(), {objective, tiebreak});
  code_ = FlatCode(parameters, names, outputs);
}

Search::Search(const Problem& problem, absl::Span<const int64_t> parameters, const Pins& pins,
               size_t source, Effort& effort)
    : problem_(&problem),
      effort_(&effort),
      source_(source),
      registers_(problem.code_.Bind(parameters)) {
  if (!FindRootBox(pins)) return;
  DropSettledCode();
  root_bound_ = effort.prune ? Evaluate() : Rank{};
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
  for (size_t i = 0; i < count; ++i) {
    Domain& domain = domains_[i];
    if (!pins.empty() && pins[i]) {
      registers_[i] =
          domain.AtLeast(*pins[i]) == pins[i] ? Interval::Point(*pins[i]) : Interval::Empty();
    } else if (effort_->prune) {
      const bool hinted = problem_->variables_[i].feasible_max && !output(i, kFeasibleMax).empty();
      domain.KeepOnePerTileCount(output(i, kTileOf).high);
      registers_[i] = domain.Narrow(hinted ? output(i, kFeasibleMax).high : domain.range().high);
    } else {
      registers_[i] = domain.Narrow(domain.range().high);
    }
  }
  return std::ranges::none_of(box(), &Interval::empty);
}

// Runs all of the code on the root box. What it proves there holds in every box inside: a step that
// cannot fault needs no checks, and if it also gives a point, it never has to run again.
void Search::DropSettledCode() {
  const FlatCode& code = problem_->code_;
  code_.assign(code.body().begin(), code.body().end());
  enum Flag : uint8_t { kMayFault = 1, kNeeded = 2 };
  std::vector<uint8_t> flags(registers_.size());
  for (Instruction& step : code_) {
    const Interval& a = registers_[step.a];
    const Interval& b = registers_[step.b];
    const Interval& c = registers_[step.c];
    step.unchecked =
        (flags[step.a] | flags[step.b] | flags[step.c]) == 0 && NeedsNoChecks(step.op, a, b, c);
    registers_[step.result] =
        step.unchecked ? BoundUnchecked(step.op, a, b, c) : Bound(step.op, a, b, c);
    flags[step.result] = step.unchecked ? 0 : kMayFault;
  }

  const size_t first = domains_.size() * kRangeOutputs;
  const size_t end = first + problem_->constraint_count_;
  for (size_t i = first; i < end; ++i) {
    const Register constraint = code.output(i);
    if ((flags[constraint] & kMayFault) == 0 && registers_[constraint].low > 0 &&
        !registers_[constraint].empty())
      continue;
    constraints_.push_back(constraint);
    flags[constraint] |= kNeeded;
  }
  objective_ = code.output(end);
  tiebreak_ = code.output(end + 1);
  flags[objective_] |= kNeeded;
  flags[tiebreak_] |= kNeeded;

  const size_t constraint_steps = code.BodySizeFor(end);
  size_t kept_from = code_.size();
  for (size_t i = code_.size(); i-- > 0;) {
    const Instruction step = code_[i];
    if ((flags[step.result] & kNeeded) == 0 ||
        (step.unchecked && registers_[step.result].is_point()))
      continue;
    for (const Register operand : {step.a, step.b, step.c}) flags[operand] |= kNeeded;
    code_[--kept_from] = step;
    if (i < constraint_steps) ++constraint_code_size_;
  }
  code_.erase(code_.begin(), code_.begin() + static_cast<ptrdiff_t>(kept_from));
}

void Search::Set(size_t variable, Interval values) {
  registers_[variable] = values;
  stale_constraints_ |= 1U << variable;
  stale_objective_ |= 1U << variable;
}

bool Search::Spend() {
  if (++effort_->candidates % kCandidatesPerStopCheck == 0 && effort_->should_stop) {
    effort_->stopped = effort_->stopped || effort_->should_stop();
  }
  if (effort_->stopped || effort_->candidates > effort_->budget) effort_->gave_up = true;
  return !effort_->gave_up;
}

std::optional<Rank> Search::Evaluate() {
  if (!Spend()) return std::nullopt;
  const absl::Span<const Instruction> code = code_;
  tilesmith::Run(code.first(constraint_code_size_), std::exchange(stale_constraints_, 0),
                 registers_.data());
  for (const Register constraint : constraints_) {
    if (!registers_[constraint].may_be_true()) return std::nullopt;
  }
  tilesmith::Run(code.subspan(constraint_code_size_), std::exchange(stale_objective_, 0),
                 registers_.data());
  if (registers_[objective_].empty() || registers_[tiebreak_].empty()) return std::nullopt;
  return Rank{registers_[objective_].low, registers_[tiebreak_].low, source_};
}

// The variable whose ends are furthest apart by ratio; nothing if the box is one candidate.
std::optional<size_t> Search::ChooseBranch() const {
  std::optional<size_t> widest;
  double widest_ratio = -1;
  for (size_t i = 0; i < domains_.size(); ++i) {
    if (registers_[i].is_point()) continue;
    const auto low = static_cast<double>(registers_[i].low);
    const double ratio = (static_cast<double>(registers_[i].high) - low) / std::max(low, 1.0);
    if (ratio > widest_ratio) {
      widest = i;
      widest_ratio = ratio;
    }
  }
  return widest;
}

void Search::Explore(const Rank& bound, Ranking& ranking) {
  if (!ranking.MayAdmit(bound, box(), problem_->variables_)) return;
  if (ignore_ties_ && !ranking.best().empty() && ranking.best()[0].rank == bound) return;
  const auto variable = ChooseBranch();
  if (!variable) return ranking.Admit(bound, box(), problem_->variables_);
  const Interval whole = registers_[*variable];
  auto [first, second] = domains_[*variable].Split(whole);
  Set(*variable, first);
  auto first_bound = Evaluate();
  Set(*variable, second);
  auto second_bound = Evaluate();
  // Ties go to larger values; where ties do not matter, small values are likelier to be feasible.
  if (!first_bound || (second_bound && *second_bound < *first_bound) ||
      (second_bound == first_bound && !ignore_ties_)) {
    std::swap(first, second);
    std::swap(first_bound, second_bound);
  }
  if (first_bound) {
    Set(*variable, first);
    Explore(*first_bound, ranking);
  }
  if (second_bound) {
    Set(*variable, second);
    Explore(*second_bound, ranking);
  }
  Set(*variable, whole);
}

void Search::Enumerate(Ranking& ranking) {
  const auto variable = ChooseBranch();
  if (!variable) {
    if (const auto rank = Evaluate()) Explore(*rank, ranking);
    return;
  }
  const Interval whole = registers_[*variable];
  for (int64_t value = whole.low; !effort_->gave_up;
       value = *domains_[*variable].AtLeast(value + 1)) {
    Set(*variable, Interval::Point(value));
    Enumerate(ranking);
    if (value == whole.high) break;
  }
  Set(*variable, whole);
}

void Search::Run(Ranking& ranking) {
  if (!root_bound_) return;
  if (effort_->prune) {
    Explore(*root_bound_, ranking);
  } else {
    Enumerate(ranking);
  }
}

}  // namespace tilesmith
