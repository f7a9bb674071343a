#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/search/box_bounder.h"
#include "core/search/branching.h"
#include "core/search/domain.h"
#include "core/search/effort.h"
#include "core/search/problem.h"
#include "core/search/ranking.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// Branch and bound over one problem with its parameters bound.
class Search {
 public:
  // `problem` and `effort` must outlive it. If no candidate's objective is below `floor`, nothing
  // is set up until a ranking could admit that, and so `parameters` and `pins` must outlive it too.
  Search(const Problem& problem, absl::Span<const int64_t> parameters, const Pins& pins,
         size_t source, Effort& effort, int64_t floor = kNoFloor);

  // No candidate ranks better. Nothing if it is already clear that there is no candidate.
  const std::optional<Rank>& bound() const { return root_bound_; }
  const Domain& domain(size_t variable) const { return domains_[variable]; }

  // Makes Run settle for any candidate of the best rank, which is much quicker on a plateau.
  void IgnoreTies() { ignore_ties_ = true; }
  // Offers `ranking` every candidate that could get in.
  void Run(Ranking& ranking) { RunUntil(std::numeric_limits<int64_t>::max(), ranking); }
  // The same for searches that share an Effort, and far quicker than running them in turn. If the
  // effort does not suffice, one hard problem still does not hide the others' plans.
  static void RunAll(absl::Span<Search> searches, Ranking& ranking);

 private:
  class BestFirst;

  void SetUp(const Pins& pins);
  bool SetUpIfPutOff();
  bool FindRootBox(const Pins& pins, std::vector<Interval>& registers);
  BoxBound BoundBox();
  std::optional<size_t> ChooseBranch() const;
  uint32_t Explore(const Rank& bound, Ranking& ranking);
  void Enumerate(Ranking& ranking);
  // These two are true if they finished. This one gives up once the steps pass `last_step`.
  bool RunUntil(int64_t last_step, Ranking& ranking);
  static bool RunBestFirst(absl::Span<Search* const> searches, Ranking& ranking);
  bool MayGoOn() const { return !effort_->gave_up && effort_->steps <= last_step_; }
  // Runs the bounder on so many boxes, and spends for that and for holding them against `ranking`.
  void BoundLanes(size_t lanes, const Ranking& ranking);

  const Problem* problem_;
  absl::Span<const int64_t> parameters_;
  const Pins* put_off_pins_ = nullptr;  // Null once it is set up.
  size_t source_;
  Effort* effort_;
  bool ignore_ties_ = false;
  std::vector<Domain> domains_;
  absl::InlinedVector<Interval, 6> box_;  // The root, but while Explore is inside it.
  std::optional<BoxBounder> bounder_;
  std::optional<Rank> root_bound_;
  Branching branching_;
  int64_t steps_per_split_ = 0;
  int64_t last_step_ = std::numeric_limits<int64_t>::max();
};

}  // namespace tilesmith
