#include "tests/core/model/models.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/platform/catalogue.h"
#include "core/replay/check.h"
#include "gtest/gtest.h"
#include "tests/support/data.h"

namespace tilesmith::test {

const Client& SharedClient() {
  static const Client client = Client::InProcess();
  return client;
}

v1::PlanModelRequest ModelOf(const std::string& nodes, const std::string& rest,
                             const std::string& dims) {
  auto request = FromText<v1::PlanModelRequest>(
      absl::StrCat("platform { soc: '910B2' } graph {", rest, "} ", dims));
  for (const absl::string_view line : absl::StrSplit(nodes, '\n', absl::SkipWhitespace())) {
    const std::vector<std::string> parts =
        absl::StrSplit(line, absl::MaxSplits(absl::ByAnyChar("=()"), 3));
    v1::Node& node = *request.mutable_graph()->add_nodes() = FromText<v1::Node>(parts[3]);
    node.set_output(std::string(absl::StripAsciiWhitespace(parts[0])));
    node.set_op(std::string(absl::StripAsciiWhitespace(parts[1])));
    for (const absl::string_view input :
         absl::StrSplit(parts[2], absl::ByAnyChar(", "), absl::SkipEmpty()))
      node.add_inputs(std::string(input));
  }
  return request;
}

std::string Input(const std::string& name, const std::string& dtype,
                  const std::vector<std::string>& shape) {
  std::string text = absl::StrCat("inputs { name: '", name, "' dtype: '", dtype, "'");
  for (const std::string& extent : shape)
    text += absl::ascii_isdigit(extent[0]) ? " shape: " + extent
                                           : " shape: -1 dynamic_dims: '" + extent + "'";
  return text + " } ";
}

v1::PlanModelRequest Layers(int count) {
  std::string nodes;
  std::string inputs = Input("h0", "float16", {"n", "256"});
  for (int i = 0; i < count; ++i) {
    const std::string n = absl::StrCat(i);
    inputs += Input("w" + n, "float16", {"256", "256"});
    absl::StrAppend(&nodes, "n", n, " = RMSNormalization(h", n, ")\np", n, " = MatMul(n", n, ", w",
                    n, ")\n");
    absl::StrAppend(&nodes, "h", i + 1, " = Relu(p", n, ")\n");
  }
  return ModelOf(nodes, absl::StrCat(inputs, "outputs: 'h", count, "'"),
                 "dims { key: 'n' value: 300 }");
}

v1::PlanModelRequest StoredModel(const std::string& name) {
  return FromJson<v1::PlanModelRequest>(
      ReadFile(SourcePath("tests/data/models/" + name + ".json")));
}

PlannedModel Planned(const v1::PlanModelRequest& request) {
  return {request, Must(SharedClient().PlanModel(request))};
}

std::vector<std::string> KernelOps(const PlannedModel& model) {
  std::vector<std::string> kernels;
  for (const v1::ModelKernel& kernel : model.response.kernels()) {
    kernels.push_back(
        absl::StrJoin(kernel.request().kernel().graph().nodes(), " ",
                      [](std::string* out, const v1::Node& node) { *out += node.op(); }));
  }
  return kernels;
}

v1::TileRequest AsOneKernel(const v1::PlanModelRequest& request) {
  v1::TileRequest kernel;
  *kernel.mutable_platform() = request.platform();
  *kernel.mutable_kernel()->mutable_graph() = request.graph();
  *kernel.mutable_dims() = request.dims();
  return kernel;
}

absl::StatusOr<std::vector<std::string>> Replayed(const PlannedModel& model,
                                                  const std::vector<replay::HostTensor>& inputs) {
  const v1::Graph& graph = model.request.graph();
  model_report::Memory memory;
  for (int i = 0; i < graph.inputs_size(); ++i) memory[graph.inputs(i).name()] = inputs[i].bytes;
  TS_ASSIGN_OR_RETURN(const Chip chip, Catalogue().Resolve(model.request.platform()));
  TS_RETURN_IF_ERROR(model_report::ReplayModel(model, chip, SharedClient(), memory));
  std::vector<std::string> outputs;
  for (const std::string& name : graph.outputs())
    outputs.push_back(
        memory.at(graph.in_place().contains(name) ? graph.in_place().at(name) : name));
  return outputs;
}

void ExpectRight(const PlannedModel& model, const v1::PlanModelRequest& same) {
  const replay::Model reference = Must(replay::InferModel(AsOneKernel(same)));
  const auto inputs = replay::SeededInputs(reference, replay::kFlavours[0]);
  const auto outputs = Replayed(model, inputs);
  ASSERT_TRUE(outputs.ok()) << outputs.status() << ToJson(model.request);
  const replay::Judgement judgement = Must(replay::Judge(reference, inputs, *outputs));
  EXPECT_FALSE(judgement.mismatch) << judgement.mismatch->message << ToJson(model.request);
  EXPECT_LE(model.response.microseconds(), model.response.unfused_microseconds() * (1 + 1e-9));
}

void ExpectRight(const PlannedModel& model) { ExpectRight(model, model.request); }

}  // namespace tilesmith::test
