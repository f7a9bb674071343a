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
#include <vector>

#include "core/base/limits.h"
#include "core/search/box_queue.h"
#include "core/search/search.h"

namespace tilesmith {

// The open boxes of one search.
class Search::BestFirst {
 public:
  explicit BestFirst(Search& search)
      : search_(&search), variables_(search.problem_->variables()), best_(search.root_bound_) {}

  // Of any open box.
  const std::optional<Rank>& best() const { return best_; }
  bool is_full() const { return box_count_ == BoxQueue::kCapacity; }

  // Splits the best few boxes.
  [[gnu::flatten]] void Advance(Ranking& ranking) {
    if (search_->SetUpIfPutOff()) {
      best_ = search_->root_bound_;
      return;
    }
    if (box_count_ == 0) Start(ranking);
    std::array<Split, kLanes / 2> splits;
    const size_t count = TakeBest(ranking, splits);
    lanes_ = 0;
    boxes_.resize((box_count_ + kLanes) * variables_.size());
    for (size_t i = 0; i < count; ++i) {
      std::copy_n(PiecesOf(splits[i].box), variables_.size(), in_hand_.begin());
      // Each leaves two lanes for each that follows.
      Divide(std::bit_floor(kLanes - lanes_ - 2 * (count - i - 1)), splits[i]);
    }
    if (count > 0) search_->BoundLanes(lanes_, ranking);
    for (size_t i = count; i-- > 0;) {
      const Split& split = splits[i];
      search_->branching_.Learn(split.variable, split.width, split.objective,
                                LowestBound(split.first, split.middle),
                                LowestBound(split.middle, split.end));
    }
    queue_.Push<kLanes>(box_count_, [&](size_t lane) { return BoundIfOpen(lane, ranking); });
    box_count_ += kLanes;
    if (queue_.empty()) {
      best_.reset();
    } else {
      best_ = queue_.FrontRank(best_->source);
    }
  }

 private:
  // An interval of one variable. Many boxes share it, so it is halved once for them all.
  struct Piece {
    Interval values;
    double width = Branching::WidthOf(values);
    uint32_t lower = 0;  // Its lower half, if that is known. The upper half comes next.
  };

  // The lower half of a box went to the lanes from `first`, and the upper to those from `middle`.
  struct Split {
    uint32_t box = 0;
    int64_t objective = 0;
    size_t variable = 0;
    double width = 0;
    size_t first = 0;
    size_t middle = 0;
    size_t end = 0;
  };

  uint32_t* PiecesOf(size_t box) { return boxes_.data() + box * variables_.size(); }

  void Start(Ranking& ranking) {
    constexpr size_t kUsualBoxes = 256;
    pieces_.reserve(kUsualBoxes / 2);
    boxes_.reserve(kUsualBoxes * variables_.size());
    for (const Interval& values : search_->box_) {
      boxes_.push_back(pieces_.size());
      pieces_.push_back({values});
    }
    box_count_ = kLanes;
    if (std::ranges::all_of(search_->box_, &Interval::is_point)) {
      Offer(*best_, search_->box_, ranking);
    } else {
      queue_.Push<1>(0, [&](size_t /*box*/) { return &*best_; });
    }
  }

  void Offer(const Rank& rank, absl::Span<const Interval> candidate, Ranking& ranking) const {
    if (ranking.MayAdmit(rank) && ranking.MayAdmit(rank, candidate, variables_))
      ranking.Admit(rank, candidate, variables_);
  }

  // A box whose bound is far above the best will seldom need a split, so its lanes are better
  // spent on smaller parts of the others.
  size_t TakeBest(const Ranking& ranking, std::array<Split, kLanes / 2>& splits) {
    constexpr double kNear = 0.02;
    const auto lowest = static_cast<double>(best_->objective);
    size_t count = 0;
    while (count < splits.size() && !queue_.empty()) {
      const uint32_t box = queue_.front();
      const Rank bound = queue_.FrontRank(best_->source);
      if (count > 0 && static_cast<double>(bound.objective) > lowest + kNear * std::abs(lowest))
        break;
      queue_.Pop();
      if (!ranking.MayAdmit(bound)) {
        queue_.Clear();
      } else if (ranking.SurelyAdmits(bound) ||
                 ranking.MayAdmit(bound, ValuesOf(box), variables_)) {
        splits[count++] = {.box = box, .objective = bound.objective};
      }
    }
    return count;
  }

  absl::Span<const Interval> ValuesOf(uint32_t box) {
    search_->bounder_->Fill(0, [&](size_t i) { return pieces_[PiecesOf(box)[i]].values; });
    return search_->bounder_->box(0);
  }

  void FillNextLane() {
    const size_t lane = lanes_++;
    uint32_t* const kept = PiecesOf(box_count_ + lane);
    is_single_[lane] = search_->bounder_->Fill(lane, [&, pieces = pieces_.data()](size_t i) {
      kept[i] = in_hand_[i];
      return pieces[kept[i]].values;
    });
  }

  // Halves the box in hand again and again, until its parts fill the next so many lanes or are
  // candidates.
  void Divide(size_t lanes, Split& split) {
    const auto width_of = [&](size_t i) { return pieces_[in_hand_[i]].width; };
    const auto variable = search_->branching_.Choose(width_of);
    if (!variable) {
      FillNextLane();
      return;
    }
    split.variable = *variable;
    split.width = width_of(*variable);
    split.first = lanes_;
    const uint32_t whole = in_hand_[*variable];
    const uint32_t lower = LowerHalf(whole, *variable);
    for (const uint32_t piece : {lower, lower + 1}) {
      split.middle = lanes_;
      in_hand_[*variable] = piece;
      if (Split half; lanes > 2) {
        Divide(lanes / 2, half);
      } else {
        FillNextLane();
      }
    }
    in_hand_[*variable] = whole;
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

  // Null if the lane's box needs no more splits. A single candidate goes to the ranking.
  const Rank* BoundIfOpen(size_t lane, Ranking& ranking) const {
    const BoxBounder& bounder = *search_->bounder_;
    const std::optional<Rank>& rank = bounder.bound(lane).rank;
    if (lane >= lanes_ || !rank) return nullptr;
    if (!is_single_[lane]) return &*rank;
    Offer(*rank, bounder.box(lane), ranking);
    return nullptr;
  }

  Search* search_;
  absl::Span<const Variable> variables_;
  std::optional<Rank> best_;
  std::vector<Piece> pieces_;
  std::vector<uint32_t> boxes_;  // For each, a piece of each variable.
  BoxQueue queue_;
  size_t box_count_ = 0;
  size_t lanes_ = 0;  // The boxes in them come after those counted.
  std::array<bool, kLanes> is_single_ = {};
  // The pieces of the box that is being divided.
  std::array<uint32_t, kMaxVariables> in_hand_ = {};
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
        effort.candidates > last_candidate || next->is_full()) {
      return false;
    }
    next->Advance(ranking);
  }
}

}  // namespace tilesmith
