#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "client/client.h"
#include "client/model/summary.h"
#include "client/onnx/compare.h"
#include "core/platform/chip.h"

namespace tilesmith::importer {

// The values are the command's exit codes.
enum class Outcome : uint8_t { kRight = 0, kWrong = 1, kUnsupported = 3 };

struct Finding {
  Outcome outcome = Outcome::kRight;
  std::string text;  // One line.
};

// `common` gives the platform and the options.
absl::StatusOr<model_report::PlannedModel> Plan(const Translation& translation,
                                                const v1::PlanModelRequest& common,
                                                const Client& client);

// Replays the plans on the inputs of the translation's data set, and compares with its outputs.
absl::StatusOr<Finding> CheckModel(const Translation& translation,
                                   const model_report::PlannedModel& model, const Chip& chip,
                                   const Client& client, const Tolerances& tolerances = {});

}  // namespace tilesmith::importer
