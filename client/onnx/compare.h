// Judges a model's outputs against those of its data set.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/onnx/translation.h"

namespace tilesmith::importer {

// A float may be off by absolute + relative * |expected|, which are 1e-7 and 1e-3 if not given. If
// neither is, it may also be off by as much as the model's own roundings explain.
struct Tolerances {
  std::optional<double> relative;
  std::optional<double> absolute;
};

// `ours` go with the translation's outputs. Gives one line with the largest error, or DATA_LOSS if
// they are wrong. What is not a finite float must be equal, and NaN equals NaN.
absl::StatusOr<std::string> CompareOutputs(const Translation& translation,
                                           const std::vector<replay::HostTensor>& ours,
                                           const Tolerances& tolerances);

}  // namespace tilesmith::importer
