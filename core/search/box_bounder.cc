#include "core/search/box_bounder.h"

#include <algorithm>
#include <utility>

namespace tilesmith {

BoxBounder::BoxBounder(const Problem& problem, std::vector<Interval> registers, size_t source)
    : problem_(&problem),
      source_(source),
      variables_(problem.variables().size()),
      registers_(std::move(registers)),
      slots_(problem.lane_code().slots()),
      lanes_apply_(problem.lane_code().Bind(registers_, slots_)),
      boxes_(kLanes * variables_) {}

int64_t BoxBounder::Run(size_t lanes) {
  constexpr int64_t kStepsPerCheckedInstruction = 4;
  const LaneCode& code = problem_->lane_code();
  auto steps = static_cast<int64_t>(lanes * (24 + 2 * variables_));
  uint32_t failed = ~0U;
  if (lanes_apply_) {
    failed = code.Run(slots_);
    steps += code.StepsToRun(lanes);
  }
  const Lanes& first_broken = slots_[code.first_broken()];
  const Lanes& objective = slots_[code.objective()];
  const Lanes& tiebreak = slots_[code.tiebreak()];
  const size_t constraints = problem_->constraints().size();
  for (size_t lane = 0; lane < lanes; ++lane) {
    if ((failed >> lane & 1U) != 0) {
      bounds_[lane] = WithChecks(lane);
      steps += kStepsPerCheckedInstruction * std::ssize(problem_->code().body());
      continue;
    }
    const auto read = [&](const Lanes& slot) { return static_cast<int64_t>(slot.lane[lane]); };
    if (const auto broken = static_cast<size_t>(read(first_broken)); broken < constraints) {
      bounds_[lane].rank.reset();
      bounds_[lane].conflict = problem_->VariablesOf(broken);
    } else {
      bounds_[lane].rank.emplace(Rank{read(objective), read(tiebreak), source_});
    }
  }
  return steps;
}

BoxBound BoxBounder::WithChecks(size_t lane) {
  std::ranges::copy(box(lane), registers_.begin());
  tilesmith::Run(problem_->code().body(), registers_.data());
  for (size_t i = 0; i < problem_->constraints().size(); ++i) {
    if (!registers_[problem_->constraints()[i]].may_be_true())
      return {.conflict = problem_->VariablesOf(i)};
  }
  const Interval objective = registers_[problem_->objective()];
  const Interval tiebreak = registers_[problem_->tiebreak()];
  if (objective.empty() || tiebreak.empty()) return {};
  return {.rank = Rank{objective.low, tiebreak.low, source_}};
}

}  // namespace tilesmith
