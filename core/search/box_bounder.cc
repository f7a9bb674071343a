#include "core/search/box_bounder.h"

#include <algorithm>
#include <utility>

namespace tilesmith {

BoxBounder::BoxBounder(const Problem& problem, std::vector<Interval> registers, size_t source)
    : problem_(&problem),
      source_(source),
      variables_(problem.variables().size()),
      registers_(std::move(registers)),
      slots_(problem.lane_code().Bind(registers_)),
      boxes_(kLanes * variables_) {}

int64_t BoxBounder::Run(size_t lanes) {
  constexpr int64_t kStepsPerCheckedInstruction = 4;
  const LaneCode& code = problem_->lane_code();
  auto steps = static_cast<int64_t>(lanes * (24 + 2 * variables_));
  uint32_t failed = ~0U;
  if (slots_) {
    const LaneSlots& slots = *slots_;
    const Interval* values = boxes_.data();
    for (size_t lane = 0; lane < lanes; ++lane) {
      for (size_t i = 0; i < variables_; ++i, ++values) {
        slots[2 * i].lane[lane] = static_cast<double>(values->low);
        slots[2 * i + 1].lane[lane] = static_cast<double>(values->high);
      }
    }
    failed = code.Run(slots);
    steps += code.StepsToRun(lanes);
  }
  for (size_t lane = 0; lane < lanes; ++lane) {
    if ((failed >> lane & 1U) != 0) {
      bounds_[lane] = WithChecks(lane);
      steps += kStepsPerCheckedInstruction * std::ssize(problem_->code().body());
      continue;
    }
    const auto read = [&](LaneCode::Slot slot) {
      return static_cast<int64_t>((*slots_)[slot].lane[lane]);
    };
    if (const int64_t broken = read(code.first_broken());
        broken < std::ssize(problem_->constraints())) {
      bounds_[lane] = {.conflict = problem_->VariablesOf(broken)};
    } else {
      bounds_[lane].rank = Rank{read(code.objective()), read(code.tiebreak()), source_};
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
