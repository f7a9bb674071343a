#include "core/engine/engine.h"
#include "gtest/gtest.h"
#include "tests/benchmarks/greedy_baseline.h"
#include "tests/benchmarks/workloads.h"
#include "tests/support/data.h"

namespace tilesmith::bench {
namespace {

using test::Must;

TEST(GreedyBaseline, PicksRealPlansAndNeverBeatsTheSearch) {
  const Engine engine;
  int gains = 0;
  for (const Workload& workload : WorkloadsOf(v1::Kernel::kGraph)) {
    const Chip chip = Must(engine.catalogue().Resolve(workload.request.platform()));
    for (v1::TileRequest request : AtEachSize(workload.request)) {
      SCOPED_TRACE(workload.name + " " + DimsOf(request));
      const GreedyPlan greedy = Must(SolveGreedily(request, chip));
      const int64_t ours = Must(engine.Tile(request)).plan().cost().cycles();
      EXPECT_LE(ours, greedy.cheapest_case_cycles);
      EXPECT_LE(greedy.cheapest_case_cycles, greedy.cycles);
      if (ours < greedy.cycles) ++gains;

      *request.mutable_options() = greedy.options;
      const auto pinned = engine.Tile(request);
      ASSERT_TRUE(pinned.ok()) << pinned.status();
      EXPECT_EQ(pinned->plan().cost().cycles(), greedy.cycles);
    }
  }
  EXPECT_GT(gains, 0);
}

// A row of 4096 floats fits whole and takes over a tenth of UB, so the trade-off has only the rows
// to size.
TEST(GreedyBaseline, FollowsTheTradeOffForReductions) {
  auto request = test::FromText<v1::TileRequest>(R"(
    platform {soc: "Ascend910B2"}
    kernel {graph {
      inputs {name: "x" dtype: "float32" shape: [-1, 4096] dynamic_dims: "rows"}
      nodes {op: "ReduceSum" inputs: "x" output: "y" axes: -1}
      outputs: "y"}})");
  const Chip chip = Must(Catalogue().Resolve(request.platform()));
  // It is content with floor(0.4 * 48) = 19 cores: 38 rows go in pairs, and 36 cannot.
  for (const auto& [rows, tile_rows, cores] : {std::tuple(38, 2, 19), {36, 1, 36}}) {
    (*request.mutable_dims())["rows"] = rows;
    const GreedyPlan greedy = Must(SolveGreedily(request, chip));
    EXPECT_EQ(greedy.options.pin().at("tile_rows"), tile_rows) << greedy.options.DebugString();
    EXPECT_EQ(greedy.options.pin().at("cores"), cores);
  }
}

TEST(GreedyBaseline, GrowsTheThreeSidesOfTwoTransposesTogether) {
  auto request = test::FromText<v1::TileRequest>(R"(
    platform {soc: "Ascend910B2"}
    kernel {graph {
      inputs {name: "a" dtype: "float32" shape: [256, 256, 256]}
      inputs {name: "b" dtype: "float32" shape: [256, 256, 256]}
      nodes {op: "Transpose" inputs: "a" output: "c" perm: [0, 2, 1]}
      nodes {op: "Transpose" inputs: "b" output: "d" perm: [2, 1, 0]}
      nodes {op: "Add" inputs: ["c", "d"] output: "y"}
      outputs: "y"}})");
  const Engine engine;
  const Chip chip = Must(engine.catalogue().Resolve(request.platform()));
  const GreedyPlan greedy = Must(SolveGreedily(request, chip));
  const auto& pins = greedy.options.pin();
  ASSERT_EQ(pins.count("tile_depth"), 1) << greedy.options.DebugString();
  EXPECT_GT(pins.at("tile_depth"), 1);
  EXPECT_EQ(pins.at("tile_depth"), pins.at("tile_cols"));
  EXPECT_LE(Must(engine.Tile(request)).plan().cost().cycles(), greedy.cycles);
  *request.mutable_options() = greedy.options;
  EXPECT_EQ(Must(engine.Tile(request)).plan().cost().cycles(), greedy.cycles);
}

}  // namespace
}  // namespace tilesmith::bench
