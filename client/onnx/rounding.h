// How far rounding alone can move a model's outputs. Worst-case bounds grow so fast from layer to
// layer that they would soon accept anything, so this samples instead: it evaluates the model
// with every rounding made at random, and compares with a plain evaluation. Neither uses a plan, so
// a wrong plan cannot widen the result.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "client/onnx/translation.h"
#include "core/replay/number.h"

namespace tilesmith::importer {

class RoundingSampler {
 public:
  // `translation` must outlive it, and have no node that was left out. The samples are seeded.
  explicit RoundingSampler(const Translation& translation);

  void AddSample();

  // The most that an element of a float output has moved in any sample so far.
  double Spread(size_t output, int64_t index) const;

 private:
  using Words = std::vector<replay::Word>;

  // By place in the translation's outputs. One that cannot be evaluated is empty.
  std::vector<Words> Evaluate(bool at_random);

  const Translation& translation_;
  std::mt19937_64 random_;
  std::vector<Words> plain_;
  std::vector<std::vector<double>> spreads_;
};

}  // namespace tilesmith::importer
