// Going depth first wastes most of its time where many tiles cost nearly the same: it proves things
// about a variant, or a corner of one, before it knows the plan that rules them out. So at first
// the open boxes of all the problems are kept, and those with the lowest bounds are always split
// next, as many at a time as fill the lanes. There is a limit on their number, and what is left
// open then goes to the depth-first search, which needs no memory.

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/search/search.h"

namespace tilesmith {

// The open boxes of one search.
class Search::BestFirst {
 public:
  explicit BestFirst(Search& search)
      : search_(&search), variables_(search.problem_->variables()), best_(search.root_bound_) {}

  // Of any open box.
  const std::optional<Rank>& best() const { return best_; }

  // Splits the best few boxes.
  [[gnu::flatten]] void Advance(Ranking& ranking) {
    if (pieces_.empty()) Start(ranking);
    std::array<Split, kLanes / 2> splits;
    size_t count = 0;
    while (count < splits.size() && !queue_.empty()) {
      std::ranges::pop_heap(queue_, std::less());
      const OpenBox box = queue_.back();
      queue_.pop_back();
      if (!ranking.MayAdmit(RankOf(box))) {
        queue_.clear();
      } else if (Halve(box, ranking, 2 * count, splits[count])) {
        ++count;
      }
    }
    if (count > 0) search_->BoundLanes(2 * count, ranking);
    for (size_t i = count; i-- > 0;) Enqueue(splits[i], 2 * i, ranking);
    if (queue_.empty()) {
      best_.reset();
    } else {
      best_ = RankOf(queue_.front());
    }
  }

 private:
  // An interval of one variable. Many boxes share it, so it is halved once for them all.
  struct Piece {
    Interval values;
    double width = Branching::WidthOf(values);
    uint32_t lower = 0;  // Its lower half, if that is known. The upper half comes next.
  };

  struct OpenBox {
    int64_t objective = 0;
    int64_t tiebreak = 0;
    uint32_t start = 0;  // In `boxes_`. Later boxes are smaller, and go first in a tie.

    friend bool operator<(const OpenBox& a, const OpenBox& b) {
      if (a.objective != b.objective) return a.objective > b.objective;
      return a.tiebreak != b.tiebreak ? a.tiebreak > b.tiebreak : a.start < b.start;
    }
  };

  struct Split {
    int64_t objective;
    uint32_t start;
    size_t variable;
  };

  Rank RankOf(const OpenBox& box) const { return {box.objective, box.tiebreak, best_->source}; }

  void Start(Ranking& ranking) {
    constexpr size_t kUsualBoxes = 256;
    pieces_.reserve(kUsualBoxes / 2);
    boxes_.reserve(kUsualBoxes * variables_.size());
    queue_.reserve(kUsualBoxes / 2);
    for (const Interval& values : search_->box_) {
      boxes_.push_back(pieces_.size());
      pieces_.push_back({values});
    }
    if (!AdmitIfSingle(*best_, search_->box_, ranking))
      queue_.push_back({best_->objective, best_->tiebreak, 0});
  }

  // False if the box has several candidates.
  bool AdmitIfSingle(const Rank& rank, absl::Span<const Interval> box, Ranking& ranking) const {
    for (const Interval& values : box) {
      if (!values.is_point()) return false;
    }
    if (ranking.MayAdmit(rank, box, variables_)) ranking.Admit(rank, box, variables_);
    return true;
  }

  // Puts the halves of the box in two lanes, unless it is ruled out.
  bool Halve(const OpenBox& box, const Ranking& ranking, size_t lane, Split& split) {
    const absl::Span<Interval> lower = search_->bounder_->box(lane);
    const absl::Span<Interval> upper = search_->bounder_->box(lane + 1);
    const uint32_t* pieces = &boxes_[box.start];
    for (size_t i = 0; i < lower.size(); ++i) lower[i] = upper[i] = pieces_[pieces[i]].values;
    if (!ranking.MayAdmit(RankOf(box), lower, variables_)) return false;
    const size_t variable =
        *search_->branching_.Choose([&](size_t i) { return pieces_[pieces[i]].width; });
    const uint32_t whole = pieces[variable];
    if (pieces_[whole].lower == 0) {
      const auto [first, second] = search_->domains_[variable].Split(pieces_[whole].values);
      pieces_[whole].lower = pieces_.size();
      pieces_.push_back({first});
      pieces_.push_back({second});
    }
    lower[variable] = pieces_[pieces_[whole].lower].values;
    upper[variable] = pieces_[pieces_[whole].lower + 1].values;
    split = {box.objective, box.start, variable};
    return true;
  }

  // Most ties go to larger values, so the upper half is queued last.
  void Enqueue(const Split& split, size_t lane, Ranking& ranking) {
    BoxBounder& bounder = *search_->bounder_;
    const Piece& whole = pieces_[boxes_[split.start + split.variable]];
    search_->branching_.Learn(split.variable, whole.width, split.objective,
                              bounder.bound(lane).rank, bounder.bound(lane + 1).rank);
    for (uint32_t half = 0; half < 2; ++half) {
      const std::optional<Rank>& rank = bounder.bound(lane + half).rank;
      if (!rank || !ranking.MayAdmit(*rank) ||
          AdmitIfSingle(*rank, bounder.box(lane + half), ranking))
        continue;
      const auto start = static_cast<uint32_t>(boxes_.size());
      for (size_t i = 0; i < variables_.size(); ++i) boxes_.push_back(boxes_[split.start + i]);
      boxes_[start + split.variable] = whole.lower + half;
      queue_.push_back({rank->objective, rank->tiebreak, start});
      std::ranges::push_heap(queue_, std::less());
    }
  }

  Search* search_;
  absl::Span<const Variable> variables_;
  std::optional<Rank> best_;
  std::vector<Piece> pieces_;
  std::vector<uint32_t> boxes_;  // For each, a piece of each variable.
  std::vector<OpenBox> queue_;   // A heap.
};

bool Search::RunBestFirst(absl::Span<Search* const> searches, Ranking& ranking) {
  // They take under 2 MB.
  constexpr int64_t kMaxBoxes = 16'384;
  Effort& effort = *searches[0]->effort_;
  const int64_t last_step = effort.steps + (effort.step_budget - effort.steps) / 4;
  const int64_t last_candidate =
      effort.candidates + std::min((effort.budget - effort.candidates) / 4, kMaxBoxes);
  std::vector<BestFirst> queues;
  queues.reserve(searches.size());
  for (Search* search : searches) queues.emplace_back(*search);
  while (true) {
    BestFirst* next = nullptr;
    for (BestFirst& queue : queues) {
      if (queue.best() && (next == nullptr || *queue.best() < *next->best())) next = &queue;
    }
    if (next == nullptr || !ranking.MayAdmit(*next->best())) return true;
    if (!effort.Spend(0, std::ssize(queues)) || effort.steps > last_step ||
        effort.candidates > last_candidate) {
      return false;
    }
    next->Advance(ranking);
  }
}

}  // namespace tilesmith
