#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/replay/check.h"
#include "tests/core/model/models.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

// Two sequences, and four heads of q for two of k and v.
constexpr const char* kRepeatedHeads = R"(
    k1 = Reshape(k) shape: [2, 2, 1, 24, 16]
    k2 = Expand(k1) shape: [2, 2, 2, 24, 16]
    keys = Reshape(k2) shape: [2, 4, 24, 16]
    kt = Transpose(keys) perm: [0, 1, 3, 2]
    v1 = Reshape(v) shape: [2, 2, 1, 24, 16]
    v2 = Expand(v1) shape: [2, 2, 2, 24, 16]
    values = Reshape(v2) shape: [2, 4, 24, 16]
    half = Constant() value: 0.5
    never = Constant() value: -inf
    lowest = Constant() value: -3e38
)";

std::string SoftmaxOfScores(const char* axis = "-1") {
  return absl::StrCat("\ntop = ReduceMax(scores) keep_dims: true axes: ", axis,
                      "\nshifted = Sub(scores, top)\npowers = Exp(shifted)\nsum = "
                      "ReduceSum(powers) keep_dims: true axes: ",
                      axis, "\np = Div(powers, sum)\n");
}

PlannedModel AttentionModel(const std::string& nodes) {
  return Planned(
      ModelOf(kRepeatedHeads + nodes, Input("q", "float32", {"2", "4", "24", "16"}) +
                                          Input("k", "float32", {"2", "2", "24", "16"}) +
                                          Input("v", "float32", {"2", "2", "24", "16"}) +
                                          Input("bias", "float32", {"2", "1", "24", "24"}) +
                                          Input("flags", "bool", {"24", "24"}) + "outputs: 'y'"));
}

// The heads of k in the one Attention, or 0 if there is none.
int64_t KeyHeads(const PlannedModel& model) {
  for (const v1::ModelKernel& kernel : model.response.kernels()) {
    const replay::Model typed = Must(replay::InferModel(kernel.request()));
    for (const replay::Value& value : typed.values) {
      if (value.operation.op == replay::Op::kAttention)
        return typed.values[value.operands[1]].shape[1];
    }
  }
  return 0;
}

void ExpectClose(const PlannedModel& model) {
  const replay::Model reference = Must(replay::InferModel(AsOneKernel(model.request)));
  std::mt19937 random(7);
  std::vector<replay::HostTensor> inputs;
  for (const replay::Parameter& input : replay::InputsOf(reference)) {
    std::string bytes;
    while (std::ssize(bytes) < input.bytes) {
      const float value = static_cast<float>(random() % 33) / 16 - 1;
      bytes += input.dtype == DType::kBool ? std::string(1, value > 0 ? 1 : 0)
                                           : std::string(reinterpret_cast<const char*>(&value), 4);
    }
    inputs.push_back({input.dtype, input.shape, bytes});
  }
  const auto wanted =
      replay::EvaluateGraph(reference, Must(replay::ReadersOf(inputs, reference)), {}).value()[0];
  const std::string ours = Must(Replayed(model, inputs))[0];
  ASSERT_EQ(ours.size(), 4 * wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const replay::Word word =
        replay::Decode(DType::kFloat32, reinterpret_cast<const uint8_t*>(&ours[4 * i]));
    ASSERT_NEAR(replay::AsReal(word), replay::AsReal(wanted[i].low), 1e-4) << i;
  }
}

TEST(SpeltOutAttention, IsFoundWithEachHeadOfKeysOnce) {
  for (const char* scores :
       {"scores = MatMul(q, kt)",
        "s = MatMul(q, kt)\nscaled = Mul(half, s)\nscores = Add(scaled, bias)",
        "s = MatMul(q, kt)\nmasked = Add(bias, s)\nscores = Div(masked, half)",
        "a = Mul(q, half)\nb = Mul(kt, half)\ns = MatMul(a, b)\nscores = Where(flags, s, never)",
        "s = MatMul(q, kt)\nscores = Where(flags, never, s)",
        "s = MatMul(q, kt)\nmasked = Add(s, bias)\nscores = Where(flags, lowest, masked)"}) {
    SCOPED_TRACE(scores);
    const PlannedModel model = AttentionModel(scores + SoftmaxOfScores() + "y = MatMul(p, values)");
    EXPECT_EQ(KeyHeads(model), 2);
    ExpectClose(model);
  }
}

TEST(SpeltOutAttention, IsFoundInProductsOfMergedBatchAxes) {
  const PlannedModel model = AttentionModel(R"(
      a = Reshape(q) shape: [8, 24, 16]
      b = Reshape(kt) shape: [8, 16, 24]
      s = MatMul(a, b)
      heads = Reshape(s) shape: [2, 4, 24, 24]
      scores = Add(heads, bias))" + SoftmaxOfScores() +
                                            R"(
      c = Reshape(p) shape: [8, 24, 24]
      d = Reshape(values) shape: [8, 24, 16]
      y = MatMul(c, d))");
  EXPECT_EQ(model.response.kernels_size(), 1);
  EXPECT_EQ(KeyHeads(model), 2);
  ExpectClose(model);
}

TEST(SpeltOutAttention, IsNotSeenInItsLookalikes) {
  const std::string product = "scores = MatMul(q, kt)";
  for (const std::string& nodes :
       {product + SoftmaxOfScores("2") + "y = MatMul(p, values)",
        product + SoftmaxOfScores() + "t = Transpose(p) perm: [0, 1, 3, 2]\ny = MatMul(t, values)",
        "s = MatMul(q, kt)\nscores = Where(flags, s, half)" + SoftmaxOfScores() +
            "y = MatMul(p, values)",
        "low = Constant() value: -65504\ns = MatMul(q, kt)\nm = Where(flags, low, s)\n"
        "scores = Add(m, bias)" +
            SoftmaxOfScores() + "y = MatMul(p, values)",
        "s = MatMul(q, kt)\nscores = Mul(s, bias)" + SoftmaxOfScores() + "y = MatMul(p, values)"}) {
    SCOPED_TRACE(nodes);
    const PlannedModel model = AttentionModel(nodes);
    EXPECT_EQ(KeyHeads(model), 0);
    ExpectClose(model);
  }
}

TEST(Attention, ReadsRepeatedHeadsFromTheirSource) {
  const PlannedModel model = AttentionModel("y = Attention(q, keys, values) is_causal: true");
  EXPECT_EQ(model.response.kernels_size(), 1);
  EXPECT_EQ(KeyHeads(model), 2);
  ExpectClose(model);
}

}  // namespace
}  // namespace tilesmith::test
