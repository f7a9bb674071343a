#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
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
      histories_.push_back({.stage = variable.stage});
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
    std::optional<size_t> best;
    double best_gain = 0;
    int stage = std::numeric_limits<int>::max();
    for (size_t i = 0; i < histories_.size(); ++i) {
      const History& history = histories_[i];
      const double gain = width_of(i) * history.gain_per_width;
      if (gain == 0 || history.stage > stage || (history.stage == stage && gain <= best_gain))
        continue;
      stage = history.stage;
      best = i;
      best_gain = gain;
    }
    return best;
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
    int stage = 0;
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
