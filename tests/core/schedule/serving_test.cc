// The ops of LLM serving, and the layouts that once had slow plans.
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

using testing::HasSubstr;

double OverRoofline(const v1::TileRequest& request) {
  const v1::Cost cost = PlanAndReplay(request).cost();
  return static_cast<double>(cost.cycles()) / static_cast<double>(cost.lower_bound_cycles());
}

TEST(Serving, EveryCasePlansAndReplaysAtItsFullSize) {
  for (const auto& [name, request] : RequestsIn("serving_ops"))
    EXPECT_GT(PlanAndReplay(request).block_dim(), 0) << name;
}

TEST(Serving, AnUpdateInPlaceCostsNoMoreInALargerCache) {
  const auto cycles = [](int64_t slots, const std::string& in_place) {
    return PlanAndReplay(GraphRequest(absl::StrCat("cache float16 ", slots,
                                                   " 1024; at int64 8 1; keys float16 8 1024;"
                                                   "new = ScatterND cache at keys; -> new"),
                                      in_place))
        .cost()
        .cycles();
  };
  const std::string in_place = "kernel { graph { in_place { key: 'new' value: 'cache' } } }";
  EXPECT_EQ(cycles(1 << 16, in_place), cycles(64, in_place));
  EXPECT_GT(cycles(1 << 16, ""), 10 * cycles(1 << 16, in_place));
}

TEST(Serving, ACacheThatIsReadOrRearrangedIsStillUpdatedInPlace) {
  const std::vector<std::string> updates = {
      "old = GatherElements cache wide; sum = Add old keys; new = ScatterND cache at sum; -> new",
      "new = ScatterND cache at keys; old = GatherElements cache wide; -> new old",
      "t = Transpose cache | perm: [1, 0, 2]; k = Slice keys | axes: 0 starts: 0 ends: 2;"
      "pair = Concat at at | axis: 1; rows = Reshape k | shape: [8, 128];"
      "s = ScatterND t pair rows; new = Transpose s | perm: [1, 0, 2]; -> new",
      "a = Slice cache | starts: 0 ends: 1; b = Slice cache | starts: 1 ends: 99999;"
      "s = ScatterND b at keys; new = Concat a s | axis: 0; -> new"};
  for (const std::string& nodes : updates) {
    const auto request = [&](int slots) {
      return GraphRequest(absl::StrCat("cache float32 ", slots, " 4 128; at int64 8 1;",
                                       "keys float32 8 4 128; i int64 8 1 1;",
                                       "wide = Expand i | shape: [8, 4, 128];", nodes),
                          "kernel { graph { in_place { key: 'new' value: 'cache' } } }");
    };
    EXPECT_LT(PlanAndReplay(request(65536)).cost().microseconds(), 20) << nodes;
    EXPECT_FALSE(ReplayEveryVariant(request(20)).empty());
  }
}

TEST(Serving, TheIndicesOfATopKCanBeReducedOverSeveralAxes) {
  const v1::TileRequest request = GraphRequest(
      "x float16 1 1 n 2 2 17000; s = Sqrt x; best,at = TopK s | axis: 5 k: 2;"
      "y = ReduceMin at | axes: [2, 3, 5] keep_dims: true; -> at y",
      "dims { key: 'n' value: 2 }");
  EXPECT_GT(PlanAndReplay(request).block_dim(), 0);
}

TEST(Serving, AnEmptyViewIsNeverRead) {
  for (const char* rows : {"0", "n"}) {
    v1::TileRequest request =
        GraphRequest(absl::StrCat("x float32 ", rows, " 5; y = ReduceSum x | axes: 0; -> y"),
                     "dims { key: 'n' value: 0 } dims { key: 'step' value: 1 }");
    for (const char* stride : {"0", "step"})
      request.mutable_kernel()->mutable_graph()->mutable_inputs(0)->add_strides(stride);
    EXPECT_FALSE(ReplayEveryVariant(request).empty());
  }
}

TEST(Serving, AGatherFromASoftmaxIsBoundByAllOfItsInput) {
  const v1::Plan plan = PlanAndReplay(
      GraphRequest("x float32 512 32000; i int64 512 1; m = ReduceMax x | axes: 1 keep_dims: true;"
                   "d = Sub x m; y = GatherElements d i | axis: 1; -> y"));
  const v1::Plan maximum =
      PlanAndReplay(GraphRequest("x float32 512 32000; y = ReduceMax x | axes: 1; -> y"));
  EXPECT_GE(plan.cost().lower_bound_cycles(), maximum.cost().lower_bound_cycles());
}

TEST(Layouts, ShortRowsStayWholeBesideAReductionThatSplits) {
  EXPECT_LT(OverRoofline(
                GraphRequest("v float32 20000000; x float32 8192 2048; total = ReduceSum v;"
                             "m = ReduceMax x | axes: 1 keep_dims: true; d = Sub x m;"
                             "s = ReduceSum d | axes: 1 keep_dims: true; y = Div d s; -> total y")),
            1.25);
}

TEST(Serving, AnOutputInPlaceIsRightEvenIfItsInputIsReadElsewhere) {
  const std::string options =
      "kernel { graph { in_place { key: 'y' value: 'x' } } } options { max_tile_elements: 64 }";
  for (const char* nodes :
       {"y = Transpose x; -> y", "y = Slice x | axes: 0 starts: -1 ends: -99 steps: -1; -> y",
        "y = Exp x; s = ReduceSum x | axes: 0; -> y s",
        "s = ReduceMax x | axes: 0; y = Sub x s; -> y"}) {
    EXPECT_FALSE(
        ReplayEveryVariant(GraphRequest(absl::StrCat("x float32 40 40;", nodes), options)).empty());
  }
}

TEST(Serving, FewLongRowsAreScannedAndRankedOnManyCores) {
  EXPECT_GT(
      PlanAndReplay(GraphRequest("x float32 2 1000000; y = CumSum x | axis: 1; -> y")).block_dim(),
      8);
  EXPECT_GT(PlanAndReplay(
                GraphRequest("x float32 1 1000000; v,i = TopK x | k: 2048 smallest: true; -> v i"))
                .block_dim(),
            8);
}

TEST(Serving, SamplingAndIndexArithmeticStayNearTheTimeToMoveTheirData) {
  const std::vector<std::pair<std::string, int64_t>> graphs_and_bytes = {
      {"x float32 64 151936; v,i = TopK x | k: 50; -> v i", 4 * 64 * 151936},
      {"x int32 1024 8192; v,i = TopK x | k: 16; -> v i", 4 * 1024 * 8192},
      {"x bool 512 8192; w = Cast x | to: 'int64'; y = CumSum w | axis: 1; -> y", 9 * 512 * 8192},
      {"x int64 4000000; c = Constant | int_value: 48; q = Div x c; r = Mod x c; -> q r",
       24 * 4000000},
      {"i = Iota | shape: [1, 8192] axis: 1; j = Iota | shape: [8192, 1]; y = Less i j; -> y",
       8192 * 8192}};
  for (const auto& [graph, bytes] : graphs_and_bytes) {
    // A copy of half as many bytes moves as many.
    const v1::Plan copy =
        PlanAndReplay(GraphRequest(absl::StrCat("x int16 ", bytes / 4, "; y = Neg x; -> y")));
    const v1::Cost cost = PlanAndReplay(GraphRequest(graph)).cost();
    EXPECT_LT(cost.cycles(), 6 * copy.cost().cycles()) << graph;
    EXPECT_GT(cost.lower_bound_cycles(), 0.9 * copy.cost().lower_bound_cycles()) << graph;
  }
}

TEST(Serving, RefusalsNameTheNodeAndWhatWouldWork) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"x float32 9000; y,i = TopK x | k: 2049; -> y", "2048"},
      {"x float32 8; y,i = TopK x | k: 9; -> y", "k"},
      {"x float32 8; y = Slice x | starts: 0 ends: 8 steps: 0; -> y", "at least 1"},
      {"x int32 8; y = BitShift x x; -> y", "direction"},
      {"x float32 8; y = BitwiseAnd x x; -> y", "int32"},
      {"x float32 8 4; i int64 8; y = GatherElements x i; -> y", "same rank"},
      {"x float32 8 4; i int64 2 1; u float32 2 5; y = ScatterND x i u; -> y", "[2, 4]"},
      {"x float32 8; y = Cast x | to: 'float64'; -> y", "use float32"}};
  for (const auto& [graph, remedy] : cases) {
    const absl::Status status = SharedEngine().Tile(GraphRequest(graph)).status();
    EXPECT_TRUE(DetailOf(status).has_node()) << graph;
    EXPECT_THAT(DetailOf(status).problem(), HasSubstr(remedy));
  }
}

TEST(Layouts, RowsThatStayWholeNeverJoinANestThatSplits) {
  EXPECT_THAT(ReplayEveryVariant(GraphRequest(
                  "a float32 19 5 1; b float32 19 5 1; s = ReduceSum a | keep_dims: true;"
                  "y = Div a s; m = ReduceMax b | axes: [0, 1]; -> y m")),
              testing::Contains("reduce_split"));
}

TEST(Layouts, NoneOfTheSlowCasesIsFarAboveItsRoofline) {
  for (const auto& [name, request] : RequestsIn("slow_plans"))
    EXPECT_LT(OverRoofline(request), 4) << name;
}

TEST(Layouts, StacksAndWindowsAndDynamicPitchesStayNearTheRoofline) {
  EXPECT_LT(OverRoofline(GraphRequest(
                "a int8 4000000 1; b int8 4000000 1; y = Concat a b a b | axis: 1; -> y")),
            6);
  EXPECT_LT(
      OverRoofline(GraphRequest("x float16 9000 7 3 7 3; y = ReduceMax x | axes: [2, 4]; -> y")),
      6);
  v1::TileRequest strided =
      GraphRequest("x float32 2000000 3; y = Relu x; -> y", "dims { key: 'p' value: 4 }");
  for (const char* stride : {"p", "1"})
    strided.mutable_kernel()->mutable_graph()->mutable_inputs(0)->add_strides(stride);
  EXPECT_LT(OverRoofline(strided), 4);
  // The rows of 4 are packed although those of the transposed copy are long.
  EXPECT_LT(OverRoofline(GraphRequest("x float16 n 8000 4; t = Transpose x | perm: [1, 2, 0];"
                                      "m = ReduceMax x | axes: 2; -> t m",
                                      "dims { key: 'n' value: 1900 }")),
            6);
}

TEST(Layouts, MovesThatCancelCostNothing) {
  const auto cycles = [](const std::string& nodes) {
    return PlanAndReplay(GraphRequest("x float16 3000 512;" + nodes)).cost().cycles();
  };
  const int64_t plain = cycles("y = Relu x; -> y");
  EXPECT_EQ(cycles("t = Transpose x; r = Relu t; y = Transpose r; -> y"), plain);
  EXPECT_EQ(
      cycles(
          "s = Reshape x | shape: [3000, 8, 64]; r = Relu s; y = Reshape r | shape: 1536000; -> y"),
      plain);
}

}  // namespace
}  // namespace tilesmith::test
