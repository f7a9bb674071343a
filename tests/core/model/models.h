#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/client.h"
#include "client/model/replay_model.h"
#include "core/replay/run.h"

namespace tilesmith::test {

using model_report::PlannedModel;

const Client& SharedClient();

// For the 910B2. `nodes` has a line for each, as in "y = Softmax(x) axes: 1", and `rest` is the
// textproto of the graph's other fields. `dims` are entries of the request's map.
v1::PlanModelRequest ModelOf(const std::string& nodes, const std::string& rest,
                             const std::string& dims = "");
// Such as Input("x", "float16", {"n", "64"}).
std::string Input(const std::string& name, const std::string& dtype,
                  const std::vector<std::string>& shape);

// So many equal layers of a norm, a product and a Relu.
v1::PlanModelRequest Layers(int count);

// From tests/data/models: what the PyTorch back end sent for a model of transformers.
v1::PlanModelRequest StoredModel(const std::string& name);

PlannedModel Planned(const v1::PlanModelRequest& request);
// The ops of each kernel's graph, between spaces.
std::vector<std::string> KernelOps(const PlannedModel& model);

// The whole model as one kernel, for the replayer's reference.
v1::TileRequest AsOneKernel(const v1::PlanModelRequest& request);
// The bytes of each output.
absl::StatusOr<std::vector<std::string>> Replayed(const PlannedModel& model,
                                                  const std::vector<replay::HostTensor>& inputs);

// Holds the model's kernels to the reference of `same`, which has only a kernel's ops.
void ExpectRight(const PlannedModel& model, const v1::PlanModelRequest& same);
void ExpectRight(const PlannedModel& model);

}  // namespace tilesmith::test
