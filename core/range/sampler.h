#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/range/ranged_kernel.h"
#include "core/search/readout.h"

namespace tilesmith::range {

struct Solution {
  size_t variant = 0;
  std::vector<int64_t> values;
  int64_t cost = 0;
};

struct Sample {
  Sizes sizes;
  int64_t best_cost = 0;  // Of Tile's plan.
  Solution target;        // The best among the variants that are kept.
};

// The share of `best` by which `cost` is more.
double Excess(int64_t cost, int64_t best);

// Searches the shapes that a table is fitted to, and decides which variants are worth keeping.
class Sampler {
 public:
  // Both must outlive it.
  Sampler(const RangedKernel& kernel, WorkBudget& budget);

  // Samples the corners of the ranges and some shapes inside, and chooses variants by them.
  absl::StatusOr<std::vector<const Sample*>> InitialSamples(size_t count);
  // Fails, and names the shape, if it has no plan.
  absl::StatusOr<const Sample*> Add(const Sizes& sizes);
  // The cost of Tile's plan. It fails as Add does, and keeps no sample.
  absl::StatusOr<int64_t> BestCost(const Sizes& sizes);
  // About what the samples hold.
  int64_t bytes() const { return bytes_; }
  const std::map<Sizes, Sample>& samples() const { return samples_; }
  bool Has(const Sizes& sizes) const { return samples_.contains(sizes); }

  // A seeded shape. Most are spread by ratio, and some are like those of a model's layers.
  Sizes Draw(const Box& box);
  // A seeded shape in `box` that is much like one of `shapes`.
  Sizes DrawNear(absl::Span<const Sizes> shapes, const Box& box);

  const std::vector<size_t>& kept() const { return kept_; }
  // The error for a shape in the ranges that has no plan.
  absl::Status NoPlan(const Sizes& sizes) const;

 private:
  absl::StatusOr<Solution> SolveAsTile(const Sizes& sizes);
  absl::StatusOr<std::optional<Solution>> Solve(const Sizes& sizes, std::vector<size_t> variants);
  double WorthOnOneShape() const;
  Sample& Keep(const Sizes& sizes, const Solution& best);
  int64_t DrawSize(Interval range);
  int64_t DrawLayerSize(Interval range);

  const RangedKernel& kernel_;
  WorkBudget& budget_;
  Readout guards_;  // With the scores and the checks.
  std::vector<size_t> all_;
  std::vector<size_t> kept_;
  std::map<Sizes, Sample> samples_;
  int64_t bytes_ = 0;
  std::mt19937_64 random_;
};

}  // namespace tilesmith::range
