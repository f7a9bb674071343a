#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/expr/interval.h"
#include "core/space/variable.h"

namespace tilesmith {

// The values of one variable, once the dims are known.
class Domain {
 public:
  using Extents = absl::InlinedVector<int64_t, 4>;

  Domain(const Variable& variable, Interval range)
      : steps_(variable.steps), multiple_of_(variable.multiple_of), range_(range) {}

  // From now on Narrow and Split keep only the smallest value for each count of tiles in `extents`,
  // which a value fills in turn.
  void KeepOnePerTileCount(const Extents& extents) { tile_of_ = extents; }

  Interval range() const { return range_; }
  // The nearest member on one side, `value` included.
  std::optional<int64_t> AtLeast(int64_t value) const;
  std::optional<int64_t> AtMost(int64_t value) const;

  // From the first member to the last that is at most `high`.
  Interval Narrow(int64_t high) const;
  // Two parts of `values`, whose ends must be different members, and whose own ends are members.
  std::pair<Interval, Interval> Split(Interval values) const;

 private:
  // The numbers that give the same counts of tiles as `value`.
  Interval SameTileCounts(int64_t value) const;

  Steps steps_;
  int64_t multiple_of_;
  Interval range_;
  Extents tile_of_;
};

}  // namespace tilesmith
