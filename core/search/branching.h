#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/expr/interval.h"
#include "core/search/ranking.h"
#include "core/space/variable.h"

namespace tilesmith {

// Chooses the variable to split by what its splits have lately done for the bound: the pseudocosts
// of integer programming.
class Branching {
 public:
  explicit Branching(absl::Span<const Variable> variables) {
    // Until there is a history, the variables' weights stand in for one.
    constexpr double kGainForWeight = 0.005;
    for (const Variable& variable : variables) {
      histories_.push_back({.urgency = static_cast<uint64_t>(128 - variable.stage)});
      histories_.back().Add(kGainForWeight * variable.weight, 0.5);
    }
  }

  // About log2 of the ratio of the ends, since a double's bits are nearly its logarithm. Only a
  // point has none.
  static double WidthOf(Interval values) {
    if (values.is_point()) return 0;
    const auto low = static_cast<double>(values.low);
    const double ratio = 1 + (static_cast<double>(values.high) - low) / std::max(low, 1.0);
    return 0x1p-52 *
           static_cast<double>(std::bit_cast<int64_t>(ratio) - std::bit_cast<int64_t>(1.0) + 1);
  }

  // Of the lowest open stage, the variable whose split is likely to raise the bound most. Nothing
  // if the box is one candidate.
  template <typename Width>
  std::optional<size_t> Choose(const Width& width_of) const {
    // A key is the stage, the gain and the place in one number, so no branch is mispredicted.
    constexpr uint64_t kLastPlace = 63;
    uint64_t best = 0;
    for (size_t i = 0; i < histories_.size(); ++i) {
      const History& history = histories_[i];
      const auto gain = std::bit_cast<uint64_t>(width_of(i) * history.gain_per_width);
      const uint64_t key = (history.urgency << 56 | gain >> 8 | kLastPlace) - i;
      best = std::max(best, key * std::min<uint64_t>(gain, 1));
    }
    if (best == 0) return std::nullopt;
    return ~best & kLastPlace;
  }

  // A split is worth most if it raises the bounds of both halves.
  void Learn(size_t variable, double width, int64_t before, const std::optional<Rank>& lower,
             const std::optional<Rank>& upper) {
    constexpr double kLeastRise = 1e-5;
    constexpr double kMostRise = 0.1;
    const auto base = static_cast<double>(before);
    const double scale = 1 / (std::abs(base) + 1);
    const auto rise = [&](const std::optional<Rank>& half) {
      if (!half) return kMostRise;
      return std::clamp((static_cast<double>(half->objective) - base) * scale, kLeastRise,
                        kMostRise);
    };
    histories_[variable].Add(std::sqrt(rise(lower) * rise(upper)), width);
  }

 private:
  struct History {
    uint64_t urgency = 0;  // A byte that falls as the stage rises.
    double gain = 0;
    double width = 0;
    double gain_per_width = 0;

    void Add(double more_gain, double more_width) {
      constexpr double kMemory = 0.85;
      // Keeps a variable in the running whose splits have gained nothing so far.
      constexpr double kHope = 0.001;
      gain = kMemory * gain + more_gain;
      width = kMemory * width + more_width;
      gain_per_width = (gain + kHope) / (width + 0.5);
    }
  };

  absl::InlinedVector<History, 6> histories_;
};

}  // namespace tilesmith
