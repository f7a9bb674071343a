#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/client.h"
#include "client/onnx/group.h"

namespace tilesmith::importer {

struct PlannedKernel {
  Group group;
  v1::TileRequest request;
  v1::Plan plan;
};

// It points into its network.
struct ModelPlan {
  std::vector<PlannedKernel> kernels;   // In an order in which they can run.
  std::map<int, std::string> left_out;  // Why, by place in Network::nodes.
};

// Groups the network's steps and tiles the kernels in batches. `common` gives the platform and the
// options. A node that the service refuses is left out, and those around it are grouped again.
absl::StatusOr<ModelPlan> PlanModel(const Network& network, const v1::TileRequest& common,
                                    const Client& client);

}  // namespace tilesmith::importer
