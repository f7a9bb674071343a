#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "absl/strings/match.h"
#include "core/base/bytes.h"
#include "core/model/group_order.h"
#include "core/model/shared_sizes.h"
#include "core/replay/check.h"
#include "tests/core/model/models.h"
#include "tests/core/replay/random_graph.h"
#include "tests/support/data.h"
#include "tests/support/setting.h"

namespace tilesmith::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Holds the model's kernels to the reference of `same`, which has only a kernel's ops.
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

TEST(PlanModel, EqualLayersAreCompiledOnce) {
  const auto compiles = [](int layers) {
    const Engine engine;
    const v1::PlanModelResponse response = Must(engine.PlanModel(Layers(layers)));
    std::set<int> distinct;
    for (const v1::ModelKernel& kernel : response.kernels()) distinct.insert(kernel.same_as());
    EXPECT_GT(response.kernels_size(), layers);
    return std::pair(engine.stats().compiles, distinct.size());
  };
  EXPECT_EQ(compiles(3), compiles(40));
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

TEST(PlanModel, KernelsThatDifferOnlyInSizeShareACompileInALargeModel) {
  constexpr int kProducts = 2'800;
  std::string nodes;
  std::string tensors;
  for (int i = 0; i < kProducts; ++i) {
    const std::string n = absl::StrCat(i);
    absl::StrAppend(
        &tensors, Input("x" + n, "float16", {"n", absl::StrCat(20 + i % 40)}),
        Input("w" + n, "float16", {absl::StrCat(20 + i % 40), absl::StrCat(70 + i / 40)}),
        "outputs: 'y", n, "' ");
    absl::StrAppend(&nodes, "y", n, " = MatMul(x", n, ", w", n, ")\n");
  }
  const Engine engine;
  PlannedModel model{ModelOf(nodes, tensors, "dims { key: 'n' value: 5 }")};
  model.response = Must(engine.PlanModel(model.request));
  ASSERT_EQ(model.response.kernels_size(), kProducts);
  EXPECT_LT(engine.stats().compiles, kProducts * 9 / 10);

  // The last kernel, as a model of its own.
  model.response.mutable_kernels()->DeleteSubrange(0, kProducts - 1);
  model.response.mutable_kernels(0)->set_same_as(0);
  EXPECT_EQ(model.response.kernels(0).request().dims().size(), 3);
  v1::Graph& graph = *model.request.mutable_graph();
  graph.mutable_inputs()->DeleteSubrange(0, 2 * (kProducts - 1));
  graph.mutable_nodes()->DeleteSubrange(0, kProducts - 1);
  graph.mutable_outputs()->DeleteSubrange(0, kProducts - 1);
  ExpectRight(model);
}

TEST(WithSizesAsDims, GivesEqualSizesOneDimThatTheModelLacks) {
  const std::string input = R"(inputs {
      name: 'x' shape: [3, 64, -1] dynamic_dims: 'n32 + 64' strides: ['1', '100 * n32', '3'] })";
  model::DimSizes dims = {{"fixed0", 7}};
  const v1::Graph graph = model::WithSizesAsDims(FromText<v1::Graph>(input), dims);
  EXPECT_THAT(graph.inputs(0).shape(), ElementsAre(3, -1, -1));
  EXPECT_THAT(graph.inputs(0).dynamic_dims(), ElementsAre("fixed0x", "n32 + fixed0x"));
  EXPECT_THAT(graph.inputs(0).strides(), ElementsAre("1", "fixed1 * n32", "3"));
  EXPECT_EQ(dims, (model::DimSizes{{"fixed0", 7}, {"fixed0x", 64}, {"fixed1", 100}}));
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

TEST(PlanModel, CachesChangeNoAnswer) {
  const Engine uncached({.kernel_cache_bytes = 0, .plan_cache_bytes = 0});
  Planned(Layers(2));
  EXPECT_EQ(SerializeSorted(Planned(Layers(2)).response),
            SerializeSorted(Must(uncached.PlanModel(Layers(2)))));
}

TEST(PlanModel, AModelThatWouldTakeTooMuchMemoryIsRefused) {
  std::string nodes;
  for (int i = 0; i < 20'000; ++i)
    absl::StrAppend(&nodes, "t", i + 1, " = LayerNormalization(t", i, ")\n");
  const absl::Status status =
      SharedClient()
          .PlanModel(ModelOf(nodes, Input("t0", "float16", {"8"}) + "outputs: 't1'"))
          .status();
  EXPECT_EQ(DetailOf(status).reason(), v1::REASON_LIMIT);
  EXPECT_THAT(std::string(status.message()), HasSubstr("plan the model in parts"));
}

TEST(PlanModel, StopsWhenAsked) {
  for (const int patience : {0, 5, 20}) {
    int polls = 0;
    EXPECT_TRUE(absl::IsCancelled(
        Engine().PlanModel(Layers(30), [&] { return ++polls > patience; }).status()));
  }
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

TEST(GroupOrder, ContractsJustTheEdgesWithNoOtherPath) {
  constexpr int kNodes = 24;
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    model::GroupOrder order(kNodes);
    for (int i = 0; i < 40; ++i) {
      const int to = static_cast<int>(random() % kNodes);
      order.AddEdge(static_cast<int>(random() % (to + 1)), to);
    }
    const std::function<bool(int, int)> leads_to = [&](int from, int to) {
      return std::ranges::any_of(order.Consumers(from),
                                 [&](int next) { return next == to || leads_to(next, to); });
    };
    for (int attempt = 0; attempt < 60; ++attempt) {
      const int from = static_cast<int>(random() % kNodes);
      const std::set<int> consumers = order.Consumers(from);
      if (consumers.empty()) continue;
      const int to = *std::next(consumers.begin(), static_cast<int>(random() % consumers.size()));
      const bool is_only_path =
          std::ranges::none_of(consumers, [&](int next) { return leads_to(next, to); });
      ASSERT_EQ(order.CanContract(from, to), is_only_path);
      if (is_only_path) order.Contract(from, to);
      for (int node = 0; node < kNodes; ++node) {
        for (const int next : order.Consumers(node))
          ASSERT_LT(order.PlaceOf(node), order.PlaceOf(next));
      }
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
