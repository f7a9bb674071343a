// Going depth first wastes most of its time where many tiles cost nearly the same: it proves things
// about a variant, or a corner of one, before it knows the plan that rules them out. So at first
// the open boxes of all the problems are kept, and those with the lowest bounds are always split
// next, into as many parts as fill the lanes. There is a limit on their number, and what is left
// open then goes to the depth-first search, which needs no memory.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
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
    const size_t count = TakeBest(ranking, splits);
    lanes_ = 0;
    for (size_t i = 0; i < count; ++i) {
      // Each leaves two lanes for each that follows.
      Divide(std::bit_floor(kLanes - lanes_ - 2 * (count - i - 1)), splits[i]);
    }
    if (count > 0) search_->BoundLanes(lanes_, ranking);
    for (size_t i = count; i-- > 0;) {
      const Split& split = splits[i];
      search_->branching_.Learn(split.variable, split.width, split.box.objective,
                                LowestBound(split.first, split.middle),
                                LowestBound(split.middle, split.end));
    }
    for (size_t lane = 0; lane < lanes_; ++lane) Enqueue(lane, ranking);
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

  // The lower half of a box went to the lanes from `first`, and the upper to those from `middle`.
  struct Split {
    OpenBox box;
    size_t variable = 0;
    double width = 0;
    size_t first = 0;
    size_t middle = 0;
    size_t end = 0;
  };

  Rank RankOf(const OpenBox& box) const { return {box.objective, box.tiebreak, best_->source}; }

  void Start(Ranking& ranking) {
    constexpr size_t kUsualBoxes = 256;
    pieces_.reserve(kUsualBoxes / 2);
    boxes_.reserve(2 * kUsualBoxes * variables_.size());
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

  // A box whose bound is far above the best will seldom need a split, so its lanes are better
  // spent on smaller parts of the others.
  size_t TakeBest(const Ranking& ranking, std::array<Split, kLanes / 2>& splits) {
    constexpr double kNear = 0.02;
    const auto lowest = static_cast<double>(best_->objective);
    size_t count = 0;
    while (count < splits.size() && !queue_.empty()) {
      const OpenBox box = queue_.front();
      if (count > 0 && static_cast<double>(box.objective) > lowest + kNear * std::abs(lowest))
        break;
      std::ranges::pop_heap(queue_, std::less());
      queue_.pop_back();
      if (!ranking.MayAdmit(RankOf(box))) {
        queue_.clear();
      } else if (ranking.MayAdmit(RankOf(box), PutInLane(box.start, 0), variables_)) {
        splits[count++].box = box;
      }
    }
    return count;
  }

  absl::Span<const Interval> PutInLane(uint32_t start, size_t lane) {
    const absl::Span<Interval> box = search_->bounder_->box(lane);
    for (size_t i = 0; i < box.size(); ++i) box[i] = pieces_[boxes_[start + i]].values;
    starts_[lane] = start;
    return box;
  }

  // Halves the box again and again, until its parts fill the next so many lanes or are candidates.
  void Divide(size_t lanes, Split& split) {
    const uint32_t start = split.box.start;
    const auto width_of = [&](size_t i) { return pieces_[boxes_[start + i]].width; };
    const auto variable = search_->branching_.Choose(width_of);
    if (!variable) {
      PutInLane(start, lanes_++);
      return;
    }
    split.variable = *variable;
    split.width = width_of(*variable);
    split.first = lanes_;
    const uint32_t lower = LowerHalf(boxes_[start + *variable], *variable);
    for (const uint32_t piece : {lower, lower + 1}) {
      split.middle = lanes_;
      Split half = {.box = {.start = static_cast<uint32_t>(boxes_.size())}};
      for (size_t i = 0; i < variables_.size(); ++i)
        boxes_.push_back(i == *variable ? piece : boxes_[start + i]);
      if (lanes == 2) {
        PutInLane(half.box.start, lanes_++);
      } else {
        Divide(lanes / 2, half);
      }
    }
    split.end = lanes_;
  }

  uint32_t LowerHalf(uint32_t piece, size_t variable) {
    if (pieces_[piece].lower == 0) {
      const auto [lower, upper] = search_->domains_[variable].Split(pieces_[piece].values);
      pieces_[piece].lower = pieces_.size();
      pieces_.push_back({lower});
      pieces_.push_back({upper});
    }
    return pieces_[piece].lower;
  }

  std::optional<Rank> LowestBound(size_t first_lane, size_t end_lane) const {
    std::optional<Rank> lowest;
    for (size_t lane = first_lane; lane < end_lane; ++lane) {
      const std::optional<Rank>& rank = search_->bounder_->bound(lane).rank;
      if (rank && (!lowest || rank->objective < lowest->objective)) lowest = rank;
    }
    return lowest;
  }

  void Enqueue(size_t lane, Ranking& ranking) {
    BoxBounder& bounder = *search_->bounder_;
    const std::optional<Rank>& rank = bounder.bound(lane).rank;
    if (!rank || !ranking.MayAdmit(*rank) || AdmitIfSingle(*rank, bounder.box(lane), ranking))
      return;
    queue_.push_back({rank->objective, rank->tiebreak, starts_[lane]});
    std::ranges::push_heap(queue_, std::less());
  }

  Search* search_;
  absl::Span<const Variable> variables_;
  std::optional<Rank> best_;
  std::vector<Piece> pieces_;
  std::vector<uint32_t> boxes_;  // For each, a piece of each variable.
  std::vector<OpenBox> queue_;   // A heap.
  // The boxes that are in the lanes.
  size_t lanes_ = 0;
  std::array<uint32_t, kLanes> starts_ = {};
};

bool Search::RunBestFirst(absl::Span<Search* const> searches, Ranking& ranking) {
  // They take a few MB at most.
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
