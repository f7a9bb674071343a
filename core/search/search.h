#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/base/limits.h"
#include "core/expr/flat.h"
#include "core/search/domain.h"
#include "core/search/pair_code.h"
#include "core/search/ranking.h"
#include "core/space/variable.h"

namespace tilesmith {

// What the searches for one request may spend, and what they have spent.
struct Effort {
  int64_t budget = kSearchBudget;
  bool prune = true;
  std::function<bool()> should_stop;

  int64_t candidates = 0;
  bool gave_up = false;  // The budget ran out, or `should_stop` said so.
  bool stopped = false;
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
  // Offers `ranking` every candidate that could get in. Call it once.
  void Run(Ranking& ranking);

 private:
  struct OpenConstraint {
    Register holds;
    uint32_t variables;
  };

  struct Half {
    std::optional<Rank> bound;
    uint32_t conflict = ~0U;  // If there is no bound, the variables that are to blame.
    bool suits_doubles = false;
  };

  bool FindRootBox(const Pins& pins);
  void BoundRoot();
  void KeepOpenCode();
  std::array<Half, 2> Evaluate();
  std::optional<size_t> ChooseBranch() const;
  uint32_t Explore(const Rank& bound, Ranking& ranking);
  void Enumerate(Ranking& ranking);
  void Set(size_t variable, Interval values);
  bool Spend();
  absl::Span<const Interval> box() const { return {registers_.data(), domains_.size()}; }

  const Problem* problem_;
  Effort* effort_;
  size_t source_;
  bool ignore_ties_ = false;
  std::vector<Interval> registers_;
  std::vector<uint8_t> may_fault_;  // For each register, within the root box.
  std::vector<Domain> domains_;
  std::optional<Rank> root_bound_;

  // The constraints that the root box leaves open, their code, and the objective's.
  std::vector<OpenConstraint> constraints_;
  PairCode code_;
  Register objective_ = 0;
  Register tiebreak_ = 0;
  uint32_t rank_variables_ = 0;  // Those that the two depend on.
};

}  // namespace tilesmith
