#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/search/lane_code.h"
#include "core/search/problem.h"
#include "core/search/ranking.h"

namespace tilesmith {

inline constexpr uint32_t kAllVariables = ~0U;

// What is known of all the candidates in a box. It is exact for a single one.
struct BoxBound {
  std::optional<Rank> rank;           // None ranks better. Nothing if there is none.
  uint32_t conflict = kAllVariables;  // If there is none, the variables that are to blame.
};

// Bounds one problem, with its parameters bound, on up to kLanes boxes at a time.
class BoxBounder {
 public:
  // `registers` are as FlatCode::Bind leaves them, but start with a box that holds all later ones.
  BoxBounder(const Problem& problem, std::vector<Interval> registers, size_t source);

  // Puts a box in a lane: `values_of(i)` for variable i. True if it is a single candidate.
  template <typename ValuesOf>
  bool Fill(size_t lane, const ValuesOf& values_of) {
    const size_t variables = variables_;
    Interval* const box = boxes_.data() + lane * variables;
    Lanes* const ends = &slots_[0];
    int64_t differences = 0;
    for (size_t i = 0; i < variables; ++i) {
      const Interval values = box[i] = values_of(i);
      ends[2 * i].lane[lane] = static_cast<double>(values.low);
      ends[2 * i + 1].lane[lane] = static_cast<double>(values.high);
      differences |= values.low ^ values.high;
    }
    return differences == 0;
  }
  absl::Span<const Interval> box(size_t lane) const {
    return {boxes_.data() + lane * variables_, variables_};
  }
  // Bounds the first `lanes` boxes. Returns what that took, in the steps of an Effort.
  int64_t Run(size_t lanes);
  const BoxBound& bound(size_t lane) const { return bounds_[lane]; }

 private:
  BoxBound WithChecks(size_t lane);

  const Problem* problem_;
  size_t source_;
  size_t variables_;
  std::vector<Interval> registers_;
  LaneSlots slots_;
  bool lanes_apply_;
  absl::InlinedVector<Interval, 5 * kLanes> boxes_;
  std::array<BoxBound, kLanes> bounds_;
};

}  // namespace tilesmith
