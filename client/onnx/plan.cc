#include "client/onnx/plan.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/bytes.h"

namespace tilesmith::importer {
namespace {

// Few enough new kernels that a daemon compiles them well within a call's deadline.
constexpr int kKernelsInBatch = 32;

// Equal for kernels that differ only in their names, as those of a model's layers do.
std::string ShapeKey(v1::Kernel kernel) {
  std::map<std::string, size_t> places;
  const auto rename = [&](std::string& name) {
    name = absl::StrCat(places.emplace(name, places.size()).first->second);
  };
  if (kernel.has_graph()) {
    v1::Graph& graph = *kernel.mutable_graph();
    for (v1::Tensor& input : *graph.mutable_inputs()) rename(*input.mutable_name());
    for (v1::Node& node : *graph.mutable_nodes()) {
      for (std::string& input : *node.mutable_inputs()) rename(input);
      rename(*node.mutable_output());
      for (std::string& output : *node.mutable_outputs()) rename(output);
    }
    for (std::string& output : *graph.mutable_outputs()) rename(output);
  }
  return SerializeSorted(kernel);
}

class Planner {
 public:
  Planner(const Network& network, const v1::TileRequest& common, const Client& client)
      : network_(network), common_(common), client_(client), exceptions_{network.left_out} {}

  absl::StatusOr<ModelPlan> Run() {
    // Each round that fails leaves a node out or unfuses more of them, so this ends.
    while (true) {
      const size_t left_out_before = exceptions_.left_out.size();
      std::vector<Group> groups = GroupSteps(network_, exceptions_);
      TS_RETURN_IF_ERROR(TileNewKernels(groups));
      ModelPlan model;
      for (Group& group : groups) {
        const v1::TileResult& result = results_.at(ShapeKey(group.kernel));
        if (result.has_error()) {
          TS_RETURN_IF_ERROR(NoteRefusal(group, FromProto(result.error())));
          continue;
        }
        v1::TileRequest request = RequestFor(group);
        model.kernels.push_back({std::move(group), std::move(request), result.response().plan()});
      }
      // The nodes that were taken apart to find the one at fault may fuse without it.
      if (exceptions_.left_out.size() > left_out_before) exceptions_.unfused.clear();
      if (model.kernels.size() < groups.size()) continue;
      model.left_out = exceptions_.left_out;
      return model;
    }
  }

 private:
  v1::TileRequest RequestFor(const Group& group) const {
    v1::TileRequest request = common_;
    *request.mutable_kernel() = group.kernel;
    // A matmul's tile is whole fractals, so it cannot be made as small as a vector kernel's.
    if (request.has_options() && group.product != nullptr) {
      request.mutable_options()->clear_max_tile_elements();
    }
    return request;
  }

  absl::Status TileNewKernels(const std::vector<Group>& groups) {
    v1::BatchTileRequest batch;
    std::vector<v1::TileResult*> slots;
    for (const Group& group : groups) {
      const auto [entry, is_new] = results_.try_emplace(ShapeKey(group.kernel));
      if (is_new) {
        *batch.add_requests() = RequestFor(group);
        slots.push_back(&entry->second);
      }
      if (slots.empty() || (slots.size() < kKernelsInBatch && &group != &groups.back())) continue;
      TS_ASSIGN_OR_RETURN(const v1::BatchTileResponse response, client_.BatchTile(batch));
      if (response.results_size() != batch.requests_size()) {
        return absl::DataLossError("the server did not answer every item of a batch");
      }
      for (int i = 0; i < response.results_size(); ++i) *slots[i] = response.results(i);
      batch.Clear();
      slots.clear();
    }
    return absl::OkStatus();
  }

  // The place in Network::nodes of the node at fault.
  static std::optional<int> Culprit(const Group& group, const v1::ErrorDetail& detail) {
    if (detail.has_node() && static_cast<size_t>(detail.node()) < group.node_origins.size()) {
      return group.node_origins[detail.node()];
    }
    return group.origins.size() == 1 ? std::optional(*group.origins.begin()) : std::nullopt;
  }

  // Fails unless the refusal is of the kernel itself.
  absl::Status NoteRefusal(const Group& group, const absl::Status& error) {
    const v1::ErrorDetail detail = DetailOf(error);
    const std::set<v1::Reason> of_kernel = {v1::REASON_UNSUPPORTED,   v1::REASON_DOES_NOT_FIT,
                                            v1::REASON_UNSATISFIABLE, v1::REASON_OVERFLOW,
                                            v1::REASON_BUDGET,        v1::REASON_LIMIT};
    if (!of_kernel.contains(detail.reason())) return error;
    const std::optional<int> culprit = Culprit(group, detail);
    if (!culprit) {
      exceptions_.unfused.insert(group.origins.begin(), group.origins.end());
      return absl::OkStatus();
    }
    // The message's field and node are of a request that the user has not seen.
    exceptions_.left_out.emplace(*culprit, detail.problem());
    return absl::OkStatus();
  }

  const Network& network_;
  const v1::TileRequest& common_;
  const Client& client_;
  Exceptions exceptions_;
  std::map<std::string, v1::TileResult> results_;  // By ShapeKey.
};

}  // namespace

absl::StatusOr<ModelPlan> PlanModel(const Network& network, const v1::TileRequest& common,
                                    const Client& client) {
  return Planner(network, common, client).Run();
}

}  // namespace tilesmith::importer
