// What planning a model costs: compiles, caches, memory and stopping.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "core/base/bytes.h"
#include "core/model/shared_sizes.h"
#include "tests/core/model/models.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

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

}  // namespace
}  // namespace tilesmith::test
