#include <algorithm>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/engine/engine.h"
#include "tests/benchmarks/sections.h"
#include "tests/core/model/models.h"
#include "tests/support/data.h"

namespace tilesmith::bench {
namespace {

constexpr int kNodes = 10'000;

// Pre-norm, with its attention spelt out. `#` is the layer's number, and `@` the next one's.
constexpr const char* kLayer = R"(
    n# = LayerNormalization(h#, gain, bias)
    qkv# = Gemm(n#, w_qkv#)
    split# = Reshape(qkv#) shape: [-1, 3, 16, 64] dynamic_dims: 'n'
    heads# = Transpose(split#) perm: [1, 2, 0, 3]
    q# = Slice(heads#) starts: 0 ends: 1
    k# = Slice(heads#) starts: 1 ends: 2
    v# = Slice(heads#) starts: 2 ends: 3
    kt# = Transpose(k#) perm: [0, 1, 3, 2]
    s# = MatMul(q#, kt#)
    scaled# = Mul(s#, eighth)
    p# = Softmax(scaled#)
    a# = MatMul(p#, v#)
    at# = Transpose(a#) perm: [0, 2, 1, 3]
    joined# = Reshape(at#) shape: [-1, 1024] dynamic_dims: 'n'
    o# = Gemm(joined#, w_o#, bias)
    r# = Add(h#, o#)
    m# = LayerNormalization(r#, gain, bias)
    up# = MatMul(m#, w_up#)
    g# = Gelu(up#)
    down# = Gemm(g#, w_down#, bias)
    h@ = Add(r#, down#))";
constexpr int kNodesInLayer = 21;

v1::PlanModelRequest EqualLayers() {
  using test::Input;
  std::string nodes = "eighth = Constant() value: 0.125";
  std::string tensors = Input("h0", "float16", {"n", "1024"}) + Input("gain", "float16", {"1024"}) +
                        Input("bias", "float16", {"1024"});
  const std::string weights =
      Input("w_qkv#", "float16", {"1024", "3072"}) + Input("w_o#", "float16", {"1024", "1024"}) +
      Input("w_up#", "float16", {"1024", "4096"}) + Input("w_down#", "float16", {"4096", "1024"});
  constexpr int kLayers = kNodes / kNodesInLayer;
  for (int i = 0; i < kLayers; ++i) {
    nodes += absl::StrReplaceAll(kLayer, {{"#", absl::StrCat(i)}, {"@", absl::StrCat(i + 1)}});
    tensors += absl::StrReplaceAll(weights, {{"#", absl::StrCat(i)}});
  }
  return test::ModelOf(nodes, absl::StrCat(tensors, "outputs: 'h", kLayers, "'"),
                       "dims { key: 'n' value: 2048 }");
}

// No two stretches of it are equal, so that hardly a trial is saved.
v1::PlanModelRequest RandomOps() {
  const std::vector<std::string> unary = {"Exp", "Tanh", "Abs", "Sigmoid", "Softmax"};
  const std::vector<std::string> binary = {"Add", "Mul", "Max", "Sub"};
  std::mt19937 random(1);
  std::string nodes;
  for (int i = 0; i < kNodes; ++i) {
    absl::StrAppend(&nodes, "t", i + 1, " = ");
    if (random() % 2 == 0) {
      absl::StrAppend(&nodes, unary[random() % unary.size()], "(t", i, ")\n");
    } else {
      const int other = std::max(i - static_cast<int>(random() % 8), 0);
      absl::StrAppend(&nodes, binary[random() % binary.size()], "(t", i, ", t", other, ")\n");
    }
  }
  return test::ModelOf(
      nodes, absl::StrCat(test::Input("t0", "float32", {"n", "1024"}), "outputs: 't", kNodes, "'"),
      "dims { key: 'n' value: 2048 }");
}

// Nearly every kernel has sizes of its own.
v1::PlanModelRequest UnequalProducts() {
  std::mt19937 random(1);
  std::string width = "256";
  std::string nodes;
  std::string tensors = test::Input("h0", "float16", {"n", width});
  for (int i = 0; i < kNodes / 2; ++i) {
    const std::string depth = std::exchange(width, absl::StrCat(16 + random() % 4096));
    tensors += test::Input(absl::StrCat("w", i), "float16", {depth, width});
    absl::StrAppend(&nodes, "p", i, " = MatMul(h", i, ", w", i, ")\nh", i + 1, " = Relu(p", i,
                    ")\n");
  }
  return test::ModelOf(nodes, absl::StrCat(tensors, "outputs: 'h", kNodes / 2, "'"),
                       "dims { key: 'n' value: 512 }");
}

}  // namespace

void MeasureModels(Summary& summary) {
  std::vector<Row> rows = {{"Model", "Nodes", "Launches", "Compiles", "Seconds to plan",
                            "Predicted ms", "With one kernel an op"}};
  const auto measure = [&](const std::string& name, const v1::PlanModelRequest& request) {
    const Engine engine;
    v1::PlanModelResponse response;
    const double seconds =
        1e-6 * Microseconds([&] { response = test::Must(engine.PlanModel(request)); });
    rows.push_back({name, absl::StrCat(request.graph().nodes_size()),
                    absl::StrCat(response.kernels_size()), absl::StrCat(engine.stats().compiles),
                    Fixed(seconds, 2), Fixed(response.microseconds() / 1000, 2),
                    Fixed(response.unfused_microseconds() / 1000, 2)});
    summary.AtMost(name + ": time to plan / 10 s", seconds / 10, 1);
  };
  measure("Two Llama-3-8B layers, 1 new token", test::StoredModel("llama3_8b_2layers_1"));
  measure("Two Llama-3-8B layers, 512 new tokens", test::StoredModel("llama3_8b_2layers_512"));
  measure("10,000 nodes in equal layers", EqualLayers());
  measure("10,000 random vector ops", RandomOps());
  measure("5,000 products of different shapes, each with a Relu", UnequalProducts());
  PrintTable("Whole models", rows);
}

}  // namespace tilesmith::bench
