// What a model's report says, worked out once for the terminal and the page. Its text is raw: each
// of them escapes it in its own way.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "client/client.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::model_report {

struct PlannedModel {
  v1::PlanModelRequest request;
  v1::PlanModelResponse response;
};

// Such as "Add Mul*2".
std::string OpsText(const v1::ModelKernel& kernel);
// Such as "1.3x": the predicted time over the roofline's. Empty if there is nothing to do.
std::string RooflineText(const v1::Cost& cost);
// The kernels, the chip and the total. It says so if that omits nodes.
std::string Headline(const PlannedModel& model);

// A row for each kernel, the total, and a row for each op that was left out.
std::string ToText(const PlannedModel& model);

// One page that loads nothing and runs no script. It asks `client` to explain each distinct kernel.
absl::StatusOr<std::string> ToHtml(const PlannedModel& model, const Client& client);

}  // namespace tilesmith::model_report
