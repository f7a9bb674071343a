#include "client/onnx/check.h"

#include <algorithm>
#include <vector>

#include "client/model/replay_model.h"
#include "core/base/names.h"
#include "core/replay/run.h"

namespace tilesmith::importer {
namespace {

using model_report::PlannedModel;
using replay::HostTensor;

// UNIMPLEMENTED if the data is lacking, and DATA_LOSS if a plan is wrong.
absl::StatusOr<std::vector<HostTensor>> ReplayOutputs(const Translation& translation,
                                                      const PlannedModel& model, const Chip& chip,
                                                      const Client& client) {
  model_report::Memory memory;
  for (const TensorId id : translation.inputs()) {
    if (translation[id].bytes) memory[translation[id].sent_as] = *translation[id].bytes;
  }
  TS_RETURN_IF_ERROR(model_report::ReplayModel(model, chip, client, memory));
  std::vector<HostTensor> outputs;
  for (const Translation::Output& output : translation.outputs()) {
    const Tensor& tensor = translation[output.tensor];
    HostTensor& result =
        outputs.emplace_back(HostTensor{tensor.dtype, translation.SizesOf(tensor.shape)});
    if (tensor.formulas) {
      result.bytes = PackWords(tensor.dtype, translation.SizesOf(*tensor.formulas));
    } else if (tensor.is_constant && tensor.bytes) {
      result.bytes = *tensor.bytes;
    } else if (memory.contains(tensor.sent_as)) {
      result.bytes = memory.at(tensor.sent_as);
    } else {
      return absl::UnimplementedError(absl::StrCat(
          Quote(output.name), " ", tensor.unknown.empty() ? "has no values" : tensor.unknown));
    }
  }
  return outputs;
}

}  // namespace

absl::StatusOr<PlannedModel> Plan(const Translation& translation,
                                  const v1::PlanModelRequest& common, const Client& client) {
  PlannedModel model{translation.request()};
  model.request.MergeFrom(common);
  const v1::Graph& graph = model.request.graph();
  const auto is_left_out = [](const v1::Node& node) { return node.op() == "External"; };
  // Constants alone need no kernel.
  if (graph.outputs().empty() && std::ranges::none_of(graph.nodes(), is_left_out)) return model;
  TS_ASSIGN_OR_RETURN(model.response, client.PlanModel(model.request));
  for (v1::LeftOut& each : *model.response.mutable_left_out())
    each.mutable_why()->set_problem(translation.InOnnxNames(each.why().problem()));
  return model;
}

absl::StatusOr<Finding> CheckModel(const Translation& translation, const PlannedModel& model,
                                   const Chip& chip, const Client& client,
                                   const Tolerances& tolerances) {
  if (!model.response.left_out().empty()) {
    const v1::LeftOut& first = model.response.left_out(0);
    return Finding{Outcome::kUnsupported,
                   absl::StrCat(first.origin().op(), " ", Quote(first.origin().name()), ": ",
                                first.why().problem())};
  }
  const auto outputs = ReplayOutputs(translation, model, chip, client);
  const absl::StatusOr<std::string> summary =
      outputs.ok() ? CompareOutputs(translation, *outputs, tolerances) : outputs.status();
  const absl::Status& status = summary.status();
  if (absl::IsDataLoss(status)) return Finding{Outcome::kWrong, std::string(status.message())};
  if (absl::IsUnimplemented(status) || absl::IsResourceExhausted(status)) {
    return Finding{Outcome::kUnsupported, std::string(status.message())};
  }
  TS_RETURN_IF_ERROR(status);
  return Finding{Outcome::kRight, *summary};
}

}  // namespace tilesmith::importer
