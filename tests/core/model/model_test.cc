#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "core/replay/check.h"
#include "tests/core/model/models.h"
#include "tests/core/replay/random_graph.h"
#include "tests/support/data.h"
#include "tests/support/setting.h"

namespace tilesmith::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A model's output is named after its memory, so an input with strides cannot be one itself.
v1::PlanModelRequest WithStridedOutputsCopied(v1::PlanModelRequest request) {
  v1::Graph& graph = *request.mutable_graph();
  for (const v1::Tensor& input : graph.inputs()) {
    if (input.strides().empty()) continue;
    v1::Node& copy = *graph.add_nodes();
    copy.set_op("Identity");
    copy.add_inputs(input.name());
    copy.set_output("copy of " + input.name());
    for (std::string& output : *graph.mutable_outputs()) {
      if (output == input.name()) output = copy.output();
    }
  }
  return request;
}

void ExpectRandomModelsRight(RandomGraph (*make)(uint64_t), int64_t count) {
  int64_t checked = 0;
  for (int64_t seed = 0; seed < count; ++seed) {
    SCOPED_TRACE(seed);
    const v1::TileRequest kernel = make(seed).request;
    v1::PlanModelRequest request;
    *request.mutable_platform() = kernel.platform();
    *request.mutable_graph() = kernel.kernel().graph();
    *request.mutable_dims() = kernel.dims();
    const v1::PlanModelRequest sent = WithStridedOutputsCopied(request);
    const auto response = SharedClient().PlanModel(sent);
    if (!response.ok() || !response->left_out().empty()) {
      // What one kernel can do, several can, except that older chips store only whole blocks.
      const bool is_old = !absl::StrContains(request.platform().soc(), "910B") &&
                          !absl::StrContains(request.platform().soc(), "950");
      EXPECT_TRUE(is_old || !SharedClient().Tile(AsOneKernel(request)).ok())
          << response.status() << (response.ok() ? response->left_out(0).why().problem() : "")
          << ToJson(request);
      continue;
    }
    ExpectRight({sent, *response}, request);
    ++checked;
  }
  EXPECT_GE(checked, count / 2);
}

TEST(PlanModel, RandomGraphsGiveTheirReferenceResults) {
  ExpectRandomModelsRight(MakeRandomGraph, Setting("TILESMITH_RANDOM_MODELS", 150));
}

TEST(PlanModel, RandomProductsGiveTheirReferenceResults) {
  ExpectRandomModelsRight(MakeRandomProducts, Setting("TILESMITH_RANDOM_MODELS", 150) / 5);
}

TEST(PlanModel, AViewIsItsReadersStridesAndOffset) {
  const PlannedModel model = Planned(ModelOf(R"(
      r = Reshape(x) shape: [-1, 4, 16] dynamic_dims: 'n'
      t = Transpose(r) perm: [1, 0, 2]
      s = Slice(t) axes: 0 starts: 1 ends: 3
      y = Neg(s))",
                                             Input("x", "float32", {"n", "64"}) + "outputs: 'y'",
                                             "dims { key: 'n' value: 5 }"));
  ASSERT_THAT(KernelOps(model), ElementsAre("Neg"));
  const v1::TensorView& read = model.response.kernels(0).reads(0);
  EXPECT_EQ(read.tensor(), "x");
  EXPECT_EQ(read.offset(), "16");
  EXPECT_THAT(read.view().strides(), ElementsAre("16", "64", "1"));
  EXPECT_THAT(read.view().dynamic_dims(), ElementsAre("n"));
  ExpectRight(model);
}

TEST(PlanModel, KernelsServeOtherSizesThatMeetTheConditions) {
  const std::string tensors =
      Input("table", "int32", {"40", "8"}) + Input("x", "int32", {"n", "8"}) + "outputs: 'y'";
  PlannedModel model =
      Planned(ModelOf(R"(
      rows = Narrow(table) exprs: ['past', 'n']
      start = Size() exprs: 'past' to: 'int32'
      sum = Add(rows, x)
      y = Mul(sum, start))",
                      tensors, "dims { key: 'n' value: 5 } dims { key: 'past' value: 2 }"));
  EXPECT_THAT(model.response.conditions(), testing::Contains(HasSubstr("<= 40")));
  const std::map<std::string, int64_t> others = {{"n", 9}, {"past", 7}};
  for (auto& dim : *model.request.mutable_dims()) dim.second = others.at(dim.first);
  for (v1::ModelKernel& kernel : *model.response.mutable_kernels()) {
    for (auto& dim : *kernel.mutable_request()->mutable_dims()) dim.second = others.at(dim.first);
    *kernel.mutable_plan() = Must(SharedClient().Tile(kernel.request())).plan();
  }
  ExpectRight(model, ModelOf(R"(
      rows = Slice(table) starts: 7 ends: 16
      start = Constant() int_value: 7
      sum = Add(rows, x)
      y = Mul(sum, start))",
                             tensors, "dims { key: 'n' value: 9 }"));
}

TEST(PlanModel, AProductTakesItsEpilogue) {
  EXPECT_THAT(KernelOps(Planned(Layers(1))), ElementsAre(HasSubstr("ReduceMean"), "MatMul Relu"));
}

// With a vocabulary of 32,000, a batch of 8 and 2,047 cached tokens.
TEST(PlanModel, TwoLayersOfLlamaTakeFewLaunchesAndLittleTime) {
  for (const auto& [tokens, most_microseconds] : {std::pair("1", 2'000), {"512", 25'000}}) {
    const v1::PlanModelResponse response =
        Planned(StoredModel(absl::StrCat("llama3_8b_2layers_", tokens))).response;
    EXPECT_TRUE(response.left_out().empty());
    EXPECT_LE(response.kernels_size(), 2 * 20);
    EXPECT_LT(response.microseconds(), most_microseconds);
  }
}

// Each view is also sent as a model of its own, whose output is its dense copy.
TEST(PlanModel, AViewIsNeverSlowerThanItsCopy) {
  struct Case {
    std::string view;
    std::vector<std::string> before;
    std::vector<std::string> after;
    std::string readers;
  };
  for (const Case& each : std::vector<Case>{
           {"v = Slice(x) axes: 1 starts: 0 ends: 1024",
            {"2048", "70000"},
            {"2048", "1024"},
            "a = MatMul(v, w)\nb = Neg(w)\nc = Abs(w)"},
           {"v = Narrow(x) axis: 1 exprs: ['n', '1024']",
            {"2048", "70000"},
            {"2048", "1024"},
            "a = MatMul(v, w)\nb = Neg(w)\nc = Abs(w)"},
           {"v = Slice(x) axes: 1 starts: 0 ends: 2048 steps: 2",
            {"2048", "2048"},
            {"2048", "1024"},
            "a = MatMul(v, w)\nr = Slice(v) starts: 1 ends: 2000\nb = MatMul(r, w)\nc = Abs(v)"},
           {"v = Transpose(x)",
            {"1024", "8191"},
            {"8191", "1024"},
            "a = Softmax(v)\nb = ReduceMin(v) axes: 1\nc = CumSum(v) axis: 1"}}) {
    const auto time_of = [](const std::string& nodes, const std::string& tensors) {
      return Planned(ModelOf(nodes, tensors, "dims { key: 'n' value: 16 }"))
          .response.microseconds();
    };
    const std::string x = Input("x", "float16", each.before);
    const std::string rest = Input("w", "float16", {"1024", "4096"}) + "outputs: ['a', 'b', 'c']";
    const double copied = time_of(each.view, x + "outputs: 'v'") +
                          time_of(each.readers, Input("v", "float16", each.after) + rest);
    EXPECT_LE(time_of(each.view + "\n" + each.readers, x + rest), copied * (1 + 1e-9)) << each.view;
  }
}

TEST(PlanModel, OneCopyOfAViewServesTheViewsOfIt) {
  const PlannedModel model =
      Planned(ModelOf(R"(
      v = Slice(x) axes: 1 starts: 1 ends: 384 steps: 3
      s = Slice(v) starts: 2 ends: 60
      a = MatMul(v, w)
      b = MatMul(s, w))",
                      Input("x", "float16", {"64", "384"}) + Input("w", "float16", {"128", "16"}) +
                          "outputs: ['a', 'b']"));
  ASSERT_THAT(KernelOps(model), ElementsAre("Reshape", "MatMul", "MatMul"));
  EXPECT_EQ(model.response.kernels(2).reads(0).tensor(), model.response.kernels(0).writes(0));
  EXPECT_EQ(model.response.kernels(2).reads(0).offset(), "256");
  ExpectRight(model);
}

TEST(PlanModel, AttentionDoesNotReadPastAnOutputThatIsWrittenInPlace) {
  const std::string tensors = Input("x", "float32", {"2", "2", "64", "16"}) +
                              Input("k", "float32", {"2", "2", "16", "64"}) +
                              Input("v", "float32", {"2", "2", "64", "16"}) + "outputs: ['q', 'y']";
  const PlannedModel model = Planned(ModelOf(R"(
      half = Constant() value: 0.5
      q = Mul(x, half)
      s = MatMul(q, k)
      p = Softmax(s)
      y = MatMul(p, v))",
                                             tensors + " in_place { key: 'q' value: 'x' }"));
  const auto& nodes = model.response.kernels().rbegin()->request().kernel().graph().nodes();
  const auto attention = std::ranges::find(nodes, "Attention", &v1::Node::op);
  ASSERT_NE(attention, nodes.end());
  EXPECT_EQ(attention->scale(), 1);
}

TEST(PlanModel, AttentionTakesNoMaskThatIsWrittenInPlace) {
  std::string tensors = "outputs: ['sum', 'y']";
  for (const char* name : {"q", "k", "v", "bias"}) tensors += Input(name, "float32", {"16", "16"});
  for (const std::string operands : {"bias, s", "s, bias"}) {
    const PlannedModel model = Planned(
        ModelOf("s = MatMul(q, k)\nsum = Add(" + operands + ")\np = Softmax(sum)\ny = MatMul(p, v)",
                tensors + " in_place { key: 'sum' value: 'bias' }"));
    EXPECT_THAT(KernelOps(model), testing::Each(testing::Not(testing::HasSubstr("Attention"))));
    // The Add writes it directly, with no copy at the end.
    EXPECT_THAT(model.response.kernels().rbegin()->writes(), ElementsAre("y")) << operands;
  }
}

TEST(PlanModel, ASoftmaxOverAnEmptyDimServesOnlyThatSize) {
  const PlannedModel model =
      Planned(ModelOf("y = Softmax(x) axes: 0", Input("x", "float32", {"n", "64"}) + "outputs: 'y'",
                      "dims { key: 'n' value: 0 }"));
  EXPECT_TRUE(model.response.left_out().empty());
  EXPECT_THAT(model.response.conditions(), ElementsAre("n == 0"));
}

TEST(PlanModel, EqualStepsAreComputedOnce) {
  const PlannedModel model =
      Planned(ModelOf(R"(
      a = Cast(x) to: 'float32'
      b = Cast(x) to: 'float32'
      p = MatMul(a, w)
      q = MatMul(b, w)
      y = Sub(p, q))",
                      Input("x", "float16", {"32", "32"}) + Input("w", "float32", {"32", "32"}) +
                          "outputs: ['p', 'q', 'y']"));
  EXPECT_THAT(KernelOps(model), testing::Contains(HasSubstr("MatMul")).Times(1));
  ExpectRight(model);
}

TEST(PlanModel, CastsOfBiasesTakeNoLaunchOfTheirOwn) {
  for (const std::string dtype : {"float16", "bfloat16"}) {
    const PlannedModel model = Planned(
        ModelOf("n = LayerNormalization(x)\nh = Gemm(n, w, b)\ny = Gemm(h, w, c)",
                Input("x", dtype, {"2048", "1024"}) + Input("w", dtype, {"1024", "1024"}) +
                    Input("b", dtype, {"1024"}) + Input("c", dtype, {"1024"}) + "outputs: 'y'"));
    EXPECT_THAT(KernelOps(model),
                ElementsAre(HasSubstr("ReduceMean"), HasSubstr("MatMul"), HasSubstr("MatMul")));
  }
}

TEST(PlanModel, AnEmptyModelIsCutForTheSizesThatFollow) {
  v1::PlanModelRequest empty = Layers(2);
  (*empty.mutable_dims())["n"] = 0;
  v1::PlanModelRequest filled = Layers(2);
  (*filled.mutable_dims())["n"] = 128;
  const PlannedModel model = Planned(empty);
  EXPECT_EQ(KernelOps(model), KernelOps(Planned(filled)));
  EXPECT_EQ(model.response.kernels(0).plan().block_dim(), 0);
}

TEST(PlanModel, AReasonNamesTheModelsOwnTensor) {
  const PlannedModel model =
      Planned(ModelOf("first = Exp(wide)\nsecond = Exp(wide)",
                      Input("wide", "float64", {"8"}) + "outputs: ['first', 'second']"));
  ASSERT_EQ(model.response.left_out_size(), 2);
  for (const v1::LeftOut& each : model.response.left_out())
    EXPECT_THAT(each.why().problem(), HasSubstr("\"wide\" is float64"));
}

TEST(PlanModel, ARefusedNodeIsLeftOutWithItsOrigin) {
  const PlannedModel model = Planned(ModelOf(R"(
      a = Exp(x)
      t = Transpose(a)
      wide = Cast(t) to: 'float64' origin { op: 'precise' name: 'p' }
      root = Sqrt(wide) origin { op: 'precise' name: 'p' }
      back = Cast(root) to: 'float32' origin { op: 'precise' name: 'p' }
      e = External(back) results { dtype: 'float32' shape: 7 } reason: 'it sorts'
      y = Neg(e))",
                                             Input("x", "float32", {"4", "8"}) + "outputs: 'y'"));
  EXPECT_THAT(KernelOps(model), ElementsAre("Exp", "Neg"));
  ASSERT_EQ(model.response.left_out_size(), 2);
  const v1::LeftOut& refused = model.response.left_out(0);
  EXPECT_THAT(refused.nodes(), ElementsAre(2, 3, 4));
  EXPECT_EQ(refused.origin().name(), "p");
  EXPECT_EQ(refused.why().reason(), v1::REASON_UNSUPPORTED);
  EXPECT_THAT(refused.why().problem(), HasSubstr("float64"));
  EXPECT_EQ(refused.before_kernel(), 1);
  EXPECT_EQ(refused.reads(0).tensor(), "a");
  EXPECT_EQ(refused.reads(0).view().name(), "t");
  EXPECT_THAT(refused.reads(0).view().strides(), ElementsAre("1", "8"));
  EXPECT_THAT(refused.writes(), ElementsAre("back"));
  EXPECT_EQ(model.response.left_out(1).why().problem(), "it sorts");
  EXPECT_EQ(model.response.kernels(1).reads(0).tensor(), "e");
}

TEST(PlanModel, ACacheIsUpdatedInPlace) {
  const PlannedModel model =
      Planned(ModelOf("new = ScatterND(cache, at, rows)",
                      Input("cache", "float16", {"512", "64"}) + Input("at", "int64", {"1", "1"}) +
                          Input("rows", "float16", {"1", "64"}) +
                          "outputs: 'new' in_place { key: 'new' value: 'cache' }"));
  ASSERT_THAT(KernelOps(model), ElementsAre("ScatterND"));
  EXPECT_THAT(model.response.kernels(0).writes(), ElementsAre("cache"));
  EXPECT_EQ(model.response.kernels(0).request().kernel().graph().in_place_size(), 1);
  EXPECT_TRUE(model.response.tensors().empty());
  ExpectRight(model);
}

TEST(PlanModel, AnInputIsOverwrittenOnlyAfterItsReaders) {
  v1::PlanModelRequest request =
      ModelOf("p = Transpose(b)\nq = Neg(a)\nr = Add(q, a)", Input("a", "float32", {"8", "8"}) +
                                                                 Input("b", "float32", {"8", "8"}) +
                                                                 "outputs: ['p', 'q', 'r']");
  const v1::PlanModelRequest plain = request;
  (*request.mutable_graph()->mutable_in_place())["p"] = "a";
  (*request.mutable_graph()->mutable_in_place())["q"] = "b";
  ExpectRight(Planned(request), plain);
}

TEST(PlanModel, AnInputWithStridesIsNoDenseOutput) {
  const v1::PlanModelRequest request =
      ModelOf("", "inputs { name: 'x' dtype: 'int8' shape: 4 strides: '2' } outputs: 'x'");
  EXPECT_THAT(std::string(SharedClient().PlanModel(request).status().message()),
              HasSubstr("list an Identity"));
  ExpectRight(Planned(WithStridedOutputsCopied(request)), request);
}

TEST(PlanModel, FaultsNameTheNode) {
  const std::string tensors = Input("x", "float32", {"n", "4", "6"}) +
                              Input("w", "float32", {"2", "3", "3"}) + "outputs: 'y'";
  for (const auto& [node, words] : std::map<std::string, std::string>{
           {"y = Softmax(x) axes: 3", "has no axis 3"},
           {"y = Softmax(x) epsilon: 1", "does not take `epsilon`"},
           {"y = Relu(x) pads: 1", "does not take `pads`"},
           {"y = Relu(z)", "check its spelling"},
           {"y = Relu(y)", "break the cycle"},
           {"y = Add(x, w)", "clash"},
           {"y = Conv(x, w)", "has 4 channels, but its weights take 3"},
           {"y = Conv(x)", "input 1 is missing"},
           {"y = MaxPool(x) kernel_shape: 7", "larger than its padded input"},
           {"y = MaxPool(x) kernel_shape: 2 strides: 0", "`strides` must be"},
           {"y = Narrow(x) exprs: ['1', 'n']", "reaches past"},
           {"y = AsStrided(x) shape: 13 exprs: ['0', '4']", "reaches past"},
           {"y = Size() exprs: 'm'", "\"m\" has no size"},
           {"y = External(x)", "needs one of `results`"}}) {
    const absl::Status status =
        SharedClient()
            .PlanModel(ModelOf("u = Neg(x)\n" + node, tensors, "dims { key: 'n' value: 2 }"))
            .status();
    EXPECT_THAT(std::string(status.message()), HasSubstr(words)) << node;
    EXPECT_EQ(DetailOf(status).field(), "graph.nodes[1]") << node;
  }
}

}  // namespace
}  // namespace tilesmith::test
