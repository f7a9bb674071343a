#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/expr/interval.h"
#include "core/space/variable.h"

namespace tilesmith {

// Lower is better, in this order. `source` numbers the problems that compete.
struct Rank {
  int64_t objective = 0;
  int64_t tiebreak = 0;
  size_t source = 0;

  friend auto operator<=>(const Rank&, const Rank&) = default;
};

struct Candidate {
  Rank rank;
  std::vector<int64_t> values;
};

// The best few candidates, no two alike. Among equal ranks the larger earlier value wins, or
// the smaller if the variable has a `tile_of`.
class Ranking {
 public:
  explicit Ranking(size_t capacity) : capacity_(capacity) {}

  // Whether a candidate inside `box` whose rank is no better than `bound` could still get in.
  bool MayAdmit(const Rank& bound, absl::Span<const Interval> box,
                absl::Span<const Variable> variables) const;
  // The same for any box.
  bool MayAdmit(const Rank& bound) const {
    return best_.size() < capacity_ || bound <= best_.back().rank;
  }
  // Whether it passes every box with this bound.
  bool SurelyAdmits(const Rank& bound) const {
    return best_.empty() || (capacity_ == 1 && bound.objective < best_[0].rank.objective);
  }
  // Adds the single candidate in `box`, which MayAdmit has passed.
  void Admit(const Rank& rank, absl::Span<const Interval> box,
             absl::Span<const Variable> variables);

  // Best first.
  const std::vector<Candidate>& best() const { return best_; }

 private:
  size_t capacity_;
  std::vector<Candidate> best_;
};

}  // namespace tilesmith
