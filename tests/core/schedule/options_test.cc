#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/engine/compile.h"
#include "core/search/compiled_variant.h"
#include "gtest/gtest.h"
#include "tests/core/replay/random_graph.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

v1::TileRequest RowSums(const std::string& rest) {
  return GraphRequest("x float32 300 2000; y = ReduceSum x | axes: 1; -> y", rest);
}

TEST(Search, PruningNeverChangesAGraphsOptimum) {
  const std::vector<std::string> graphs = {
      "x float16 a b; y = Exp x; -> y",
      "x float16 a b; w float16 b; y = Mul x w; -> y",
      "x float32 a b; y = ReduceSum x | axes: 0; -> y",
      "x float32 a b; y = ArgMax x | axes: 1; -> y",
      "x float32 3 a b; y = ReduceMean x | axes: [0, 2]; -> y",
      "x float32 a b; m = ReduceMax x | axes: 1 keep_dims: true; y = Sub x m; -> y",
      "x float16 2 a b; y = Transpose x | perm: [0, 2, 1]; -> y",
      "x float16 3 a 5 8; y = Transpose x | perm: [0, 2, 1, 3]; -> y",
      "x float32 7 a 9 4; w float32 7 1 9 1; y = Mul x w; -> y",
      "x float32 11 a 20; y = ReduceSum x | axes: 1; -> y",
      "x float32 a b; z float32 a 3; y = Concat x z | axis: 1; -> y"};
  const Engine pruning({.plan_cache_bytes = 0});
  const Engine exhaustive(
      {.plan_cache_bytes = 0, .search_budget = int64_t{1} << 40, .prune = false});
  std::mt19937 random(11);
  for (size_t i = 0; i < 6 * graphs.size(); ++i) {
    const uint32_t a = 1 + random() % 24;
    const uint32_t b = 1 + random() % 700;
    const uint32_t cores = 1 + random() % 6;
    const v1::TileRequest request = GraphRequest(
        graphs[i % graphs.size()],
        absl::StrCat("dims { key: 'a' value: ", a, " } dims { key: 'b' value: ", b,
                     " } platform { vector_cores: ", cores, " ub_bytes: ", 36000 + random() % 20000,
                     i % 3 == 0 ? " soc: '950PR_9599' }" : "}"));
    const v1::Plan pruned = Must(pruning.Tile(request)).plan();
    const v1::Plan best = Must(exhaustive.Tile(request)).plan();
    EXPECT_EQ(pruned.cost().cycles(), best.cost().cycles()) << ToJson(request);
    EXPECT_EQ(pruned.tiling_data(), best.tiling_data()) << ToJson(request);
  }
  EXPECT_LT(10 * pruning.stats().candidates, exhaustive.stats().candidates);
}

TEST(Search, NoVariantHasAPlanBelowItsFloor) {
  std::vector<v1::TileRequest> requests = GraphWorkloads();
  for (uint64_t seed = 0; seed < 150; ++seed) requests.push_back(MakeRandomGraph(seed).request);
  int near = 0;
  for (v1::TileRequest& request : requests) {
    request.mutable_options()->set_explain(true);
    const auto response = SharedEngine().Tile(request);
    if (!response.ok()) continue;
    WorkBudget budget(int64_t{1} << 40);
    const auto kernel = Must(Compile(
        request.kernel(), Must(SharedEngine().catalogue().Resolve(request.platform())), budget));
    Bindings dims;
    for (const auto& dim : request.dims()) dims[dim.first] = dim.second;
    const std::vector<const CompiledVariant*> variants = kernel->Searched().value().variants;
    for (int i = 0; i < response->verdicts_size(); ++i) {
      if (!response->verdicts(i).has_cost()) continue;
      const int64_t cycles = response->verdicts(i).cost().cycles();
      const int64_t floor = Substitute(variants[i]->variant().floor, dims).constant().value();
      EXPECT_LE(floor, cycles) << ToJson(request);
      near += 10 * floor > 9 * cycles ? 1 : 0;
    }
  }
  EXPECT_GT(near, 10);
}

TEST(Options, AlternativesAreWholeValidAndDifferent) {
  const v1::TileRequest request =
      GraphRequest("x float32 3 30000; y = ReduceSum x | axes: 1; -> y", "options { top_k: 24 }");
  const v1::TileResponse response = Must(SharedEngine().Tile(request));
  ASSERT_EQ(response.alternatives_size(), 23);
  std::set<std::pair<int64_t, std::string>> seen = {
      {response.plan().tiling_key(), response.plan().tiling_data()}};
  int64_t cycles = response.plan().cost().cycles();
  for (const v1::Plan& plan : response.alternatives()) {
    Replay(request, plan);
    EXPECT_TRUE(seen.emplace(plan.tiling_key(), plan.tiling_data()).second);
    EXPECT_LE(std::exchange(cycles, plan.cost().cycles()), plan.cost().cycles());
    EXPECT_EQ(plan.block_dim(), plan.fields().at("cores"));
  }
}

TEST(Options, BoundThePlan) {
  EXPECT_EQ(PlanAndReplay(RowSums("options { max_cores: 3 }")).block_dim(), 3);
  EXPECT_EQ(PlanAndReplay(RowSums("options { buffer_copies: 1 }")).occupancy(0).buffers(0).copies(),
            1);
  EXPECT_EQ(PlanAndReplay(RowSums("options { pin { key: 'tile_cols' value: 512 } }"))
                .fields()
                .at("tile_cols"),
            512);
  const v1::Plan small = PlanAndReplay(RowSums("options { max_tile_elements: 100 }"));
  EXPECT_LE(small.fields().at("tile_cols") * small.fields().at("tile_rows"), 100);
  EXPECT_EQ(SharedEngine()
                .Tile(RowSums("options { tiling_key: 0 max_tile_elements: 100 }"))
                .status()
                .message(),
            "options.maxTileElements: the smallest tile has 2000 elements; allow that many");
  const v1::Plan brief = Must(SharedEngine().Tile(RowSums("options { brief: true }"))).plan();
  EXPECT_TRUE(brief.fields().empty() && brief.occupancy(0).buffers().empty());
  EXPECT_EQ(brief.tiling_data(), Must(SharedEngine().Tile(RowSums(""))).plan().tiling_data());
}

TEST(Options, APinThatOverflowsGetsTheNearestThatFits) {
  const auto pinned = [](int64_t tile) {
    return SharedEngine().Tile(GraphRequest(
        "x float32 1000000; y = Exp x; -> y",
        absl::StrCat("options { buffer_copies: 2 pin { key: 'tile_cols' value: ", tile, " } }")));
  };
  // Two queues of two copies: 16 B an element, in steps of 128.
  const int64_t nearest =
      DetailOf(pinned(65536).status()).shortfall().nearest_fit().at("tile_cols");
  EXPECT_EQ(nearest, 196352 / 16 / 128 * 128);
  EXPECT_TRUE(pinned(nearest).ok());
}

TEST(Options, FingerprintsNameCodeAndNotShapesOrChipSizes) {
  const std::vector<v1::Variant> variants = VariantsOf(RowSums(""));
  ASSERT_EQ(variants.size(), 3);
  EXPECT_EQ(VariantsOf(RowSums("platform { soc: '910B4' ub_bytes: 50000 }"))[2].fingerprint(),
            variants[2].fingerprint());
  EXPECT_NE(VariantsOf(GraphRequest("x float32 300 2000; y = ReduceMax x | axes: 1; -> y"))[2]
                .fingerprint(),
            variants[2].fingerprint());
  for (const v1::Variant& variant : variants) {
    const std::string options =
        absl::StrCat("options { fingerprints: ['other', '", variant.fingerprint(), "'] }");
    EXPECT_EQ(PlanAndReplay(RowSums(options)).variant(), variant.name());
  }
  const std::string clash =
      absl::StrCat("options { tiling_key: 1 fingerprints: '", variants[0].fingerprint(), "' }");
  EXPECT_EQ(DetailOf(SharedEngine().Tile(RowSums(clash)).status()).field(), "options.tilingKey");
}

TEST(Options, ExplainJudgesEveryVariant) {
  const auto response = Must(SharedEngine().Tile(
      GraphRequest("x float32 64 1024; y = Transpose x; -> y", "options { explain: true }")));
  ASSERT_EQ(response.verdicts_size(), 2);
  EXPECT_EQ(response.verdicts(0).reason(), "scores 0 against 1");
  EXPECT_TRUE(response.verdicts(1).chosen());
  EXPECT_EQ(response.verdicts(1).cost().cycles(), response.plan().cost().cycles());
}

}  // namespace
}  // namespace tilesmith::test
