#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/base/limits.h"
#include "core/expr/flat.h"
#include "core/search/domain.h"
#include "core/search/ranking.h"
#include "core/space/variable.h"

namespace tilesmith {

// The steps that a budget allows for each candidate. A step is one instruction of flat code run on
// the halves of a box, or about as much other work.
inline constexpr int64_t kStepsPerCandidate = 64;

// What the searches for one request may spend, and what they have spent. Steps bound the time that
// a large problem takes, and candidates that of a small one.
struct Effort {
  int64_t budget = kSearchBudget;
  bool prune = true;
  std::function<bool()> should_stop;
  int64_t step_budget = budget * kStepsPerCandidate;

  int64_t candidates = 0;
  int64_t steps = 0;
  bool gave_up = false;  // A budget ran out, or `should_stop` said so.
  bool stopped = false;

  // False once it has given up.
  bool Spend(int64_t more_candidates, int64_t more_steps);
};

// Minimise an objective, then a tiebreak, over the candidates that meet every constraint and make
// none of the three fault. Immutable.
class Problem {
 public:
  Problem(absl::Span<const std::string> parameters, std::vector<Variable> variables,
          absl::Span<const Expr> constraints, const Expr& objective, const Expr& tiebreak);

  const std::vector<Variable>& variables() const { return variables_; }
  size_t code_size() const { return code_.registers(); }

 private:
  friend class Search;

  std::vector<Variable> variables_;
  size_t first_constraint_ = 0;
  size_t constraint_count_ = 0;
  FlatCode code_;
};

// For each variable, its fixed value if it has one. May be empty.
using Pins = std::vector<std::optional<int64_t>>;

// Branch and bound over one problem with its parameters bound.
class Search {
 public:
  // `problem` and `effort` must outlive it.
  Search(const Problem& problem, absl::Span<const int64_t> parameters, const Pins& pins,
         size_t source, Effort& effort);

  // No candidate ranks better. Nothing if it is already clear that there is no candidate.
  const std::optional<Rank>& bound() const { return root_bound_; }
  const Domain& domain(size_t variable) const { return domains_[variable]; }

  // Makes Run settle for any candidate of the best rank, which is much quicker on a plateau.
  void IgnoreTies() { ignore_ties_ = true; }
  // Makes Run settle for a candidate whose objective is within that share of the best.
  void SettleWithin(double gap) { gap_ = gap; }
  // Offers `ranking` every candidate that could get in.
  void Run(Ranking& ranking) { RunUntil(std::numeric_limits<int64_t>::max(), ranking); }
  // Runs searches that share an Effort. If it may not suffice for them all, each gets a share
  // first, so that one hard problem does not hide the others' plans.
  static void RunAll(absl::Span<Search> searches, Ranking& ranking);

 private:
  struct OpenConstraint {
    Register holds;
    uint32_t variables;
  };

  struct Half {
    std::optional<Rank> bound;
    uint32_t conflict = ~0U;  // If there is no bound, the variables that are to blame.
  };

  bool FindRootBox(const Pins& pins);
  void BoundRoot();
  void KeepOpenCode();
  std::array<Half, 2> Evaluate();
  std::optional<size_t> ChooseBranch() const;
  bool IsCloseEnough(const Rank& bound, const Ranking& ranking) const;
  uint32_t Explore(const Rank& bound, Ranking& ranking);
  void Enumerate(Ranking& ranking);
  void Set(size_t variable, Interval values);
  void SetHalves(size_t variable, Interval lower, Interval upper);
  // Gives up once the effort's steps pass `last_step`. True if it finished.
  bool RunUntil(int64_t last_step, Ranking& ranking);
  bool Spend(int64_t candidates, int64_t steps);
  absl::Span<const Interval> box() const { return {registers_.data(), domains_.size()}; }

  const Problem* problem_;
  Effort* effort_;
  size_t source_;
  bool ignore_ties_ = false;
  double gap_ = 0;
  std::vector<Interval> registers_;
  std::vector<uint8_t> may_fault_;  // For each register, within the root box.
  std::vector<Domain> domains_;
  std::optional<Rank> root_bound_;

  // The constraints that the root box leaves open, their code, and the objective's.
  std::vector<OpenConstraint> constraints_;
  std::vector<Instruction> code_;
  size_t constraint_steps_ = 0;  // The first ones, which can run without the rest.
  // The registers of both halves of the box, and the variables set since each part last ran.
  std::vector<IntervalPair> halves_;
  uint32_t stale_constraints_ = 0;
  uint32_t stale_objective_ = 0;
  int64_t steps_per_split_ = 0;
  int64_t last_step_ = std::numeric_limits<int64_t>::max();
  Register objective_ = 0;
  Register tiebreak_ = 0;
  uint32_t rank_variables_ = 0;  // Those that the two depend on.
};

}  // namespace tilesmith
