// The naive evaluation of a graph, one whole tensor at a time, and the inputs to try it on.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/replay/interval.h"
#include "core/replay/model.h"

namespace tilesmith::replay {

enum class Flavour : uint8_t {
  // Both signs on a coarse grid: ties are common, and sums are exact and small.
  kSigned,
  // Every bit of the fraction in use, and safe under logarithms, roots and long products.
  kPositive,
  // With zeros, infinities, NaN and the ends of the integer ranges.
  kExtreme,
};

// Seeded inputs, with whatever feeds a Gather's indices in range.
std::vector<Source> MakeInputs(const Model& model, Flavour flavour);

// What each output may hold, given the longest chain of partial results in a sum or product.
// Nothing if the graph computes an index that is out of range, or may be.
std::optional<std::vector<std::vector<Interval>>> EvaluateGraph(const Model& model,
                                                                const std::vector<Source>& inputs,
                                                                int64_t roundings);

// The elements that EvaluateGraph reads or makes, saturating.
int64_t ReferenceWork(const Model& model);

// A well-mixed function of `seed`: SplitMix64's finaliser.
constexpr uint64_t Scramble(uint64_t seed) {
  seed = (seed + 1) * 0x9e3779b97f4a7c15;
  seed = (seed ^ (seed >> 30)) * 0xbf58476d1ce4e5b9;
  seed = (seed ^ (seed >> 27)) * 0x94d049bb133111eb;
  return seed ^ (seed >> 31);
}

}  // namespace tilesmith::replay
