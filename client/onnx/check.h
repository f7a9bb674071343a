#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "client/client.h"
#include "client/onnx/compare.h"
#include "client/onnx/plan.h"
#include "core/platform/chip.h"

namespace tilesmith::importer {

// The values are the command's exit codes.
enum class Outcome : uint8_t { kRight = 0, kWrong = 1, kUnsupported = 3 };

struct Finding {
  Outcome outcome = Outcome::kRight;
  std::string text;  // One line.
};

// Replays the plans on the inputs of the network's data set, and compares with its outputs.
absl::StatusOr<Finding> CheckModel(const Network& network, const ModelPlan& model, const Chip& chip,
                                   const Client& client, const Tolerances& tolerances = {});

}  // namespace tilesmith::importer
