#include "core/replay/check.h"

#include <cmath>
#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "tests/support/data.h"

namespace tilesmith::replay {
namespace {

Model OnRows(const std::string& node) {
  return test::Must(InferModel(test::FromText<v1::TileRequest>(
      "kernel { graph { inputs { name: 'x' dtype: 'float32' shape: [2, 500] } outputs: 'z' "
      "nodes { inputs: 'x' output: 'z' " +
      node + " } } }")));
}

std::vector<float> FloatsOf(const HostTensor& tensor) {
  std::vector<float> floats(tensor.bytes.size() / sizeof(float));
  std::memcpy(floats.data(), tensor.bytes.data(), tensor.bytes.size());
  return floats;
}

std::string JudgeFloats(const Model& model, const std::vector<HostTensor>& inputs,
                        const std::vector<float>& results) {
  const std::string bytes(reinterpret_cast<const char*>(results.data()), 4 * results.size());
  const absl::StatusOr<Judgement> judgement = Judge(model, inputs, {bytes});
  if (!judgement.ok()) return judgement.status().ToString();
  return judgement->mismatch ? judgement->mismatch->message
                             : std::to_string(judgement->compared) + " match";
}

TEST(Judge, AllowsAnyOrderOfASumButNoLostTerm) {
  const Model model = OnRows("op: 'ReduceSum' axes: 1");
  const std::vector<HostTensor> inputs = SeededInputs(model, Flavour::kPositive);
  const std::vector<float> x = FloatsOf(inputs[0]);
  std::vector<float> sums(2);
  for (size_t i = x.size(); i-- > 0;) sums[i / 500] += x[i];
  EXPECT_EQ(JudgeFloats(model, inputs, sums), "2 match");
  sums[1] -= x.back();
  EXPECT_THAT(JudgeFloats(model, inputs, sums),
              testing::StartsWith("output 0 (z) at [1], bytes [4, 8), is "));
  EXPECT_THAT(JudgeFloats(model, inputs, {0}), testing::HasSubstr("has 4 B; the kernel gives 8"));
}

TEST(Judge, AllowsAComposedGeluButNotItsOtherForm) {
  const Model model = OnRows("op: 'Gelu'");
  for (const Flavour flavour : kFlavours) {
    const std::vector<HostTensor> inputs = SeededInputs(model, flavour);
    std::vector<float> by_erf = FloatsOf(inputs[0]);
    std::vector<float> by_tanh = by_erf;
    for (float& x : by_erf) x = 0.5F * x * (1 + std::erf(x * 0.70710678F));
    for (float& x : by_tanh) x *= 0.5F + std::tanh(0.79788456F * (x + 0.044715F * x * x * x)) / 2;
    EXPECT_EQ(JudgeFloats(model, inputs, by_erf), "1000 match");
    EXPECT_THAT(JudgeFloats(model, inputs, by_tanh), testing::HasSubstr("but the graph gives"));
  }
}

}  // namespace
}  // namespace tilesmith::replay
