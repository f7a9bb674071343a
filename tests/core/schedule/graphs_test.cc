#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

constexpr const char* kSoftmax =
    "m = ReduceMax x | axes: -1 keep_dims: true; d = Sub x m; e = Exp d;"
    "s = ReduceSum e | axes: -1 keep_dims: true; y = Div e s; -> y";

TEST(Variants, CoverEveryWayToDoAnOp) {
  const auto names = [](const std::string& graph) {
    return ReplayEveryVariant(GraphRequest(graph, "options { max_tile_elements: 1024 }"));
  };
  EXPECT_THAT(names(absl::StrCat("x float32 5 600;", kSoftmax)),
              ElementsAre("reduce_whole_rows", "reduce_multi_pass", "reduce_split"));
  EXPECT_THAT(names("x float16 2 5000; y = ArgMax x | axes: 1; -> y"),
              ElementsAre("reduce_looped", "reduce_split"));
  EXPECT_THAT(names("x float32 40 48; y = Transpose x; -> y"),
              ElementsAre("transpose_in_load", "transpose_in_ub"));
  EXPECT_THAT(names("x int8 32 64; y = Transpose x; -> y"), Contains("transpose_in_ub"));
  EXPECT_THAT(names("x float32 8 2 8 8; y = Transpose x | perm: [1, 0, 3, 2]; -> y"),
              Contains("transpose_in_ub+packed_rows+packed_source_rows"));
  EXPECT_THAT(names("x float32 9 64; a = Slice x | axes: 1 starts: 32 ends: 64; y = Concat a x | "
                    "axis: 1; -> y"),
              ElementsAre("concat_strided", "concat_in_ub", "concat_in_ub+slice_in_ub"));
  EXPECT_THAT(
      names("x float32 70 40; r = ReduceMax x | axes: 1; c = ReduceSum x | axes: 0; -> r c"),
      Contains("reduce_rows_and_columns"));
  EXPECT_THAT(names("t float32 9 64; i int32 40; y = Gather t i | axis: 1; -> y"),
              ElementsAre("elementwise", "gather_in_ub"));
  EXPECT_THAT(names("x float16 900 3; b float16 3; y = Add x b; -> y"),
              ElementsAre("elementwise", "elementwise+packed_rows",
                          "elementwise+packed_rows+short_rows_outside"));
}

// The kinds of fault that CANN AutoFuse has fixed, and shapes that it refuses.
TEST(Graphs, AvoidTheVendorsFaults) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"ArgMax pads rows by its input's dtype", "x float32 3 2001; y = ArgMax x | axes: 1; -> y"},
      {"sibling reductions",
       "x float32 13 21; e = Exp x; a = ReduceMax e | axes: 1; b = ReduceMean e | axes: 1; -> a b"},
      {"an odd count of 8-bit casts", "x int8 33; y = Cast x | to: 'uint8'; -> y"},
      {"int64 comparisons with a tail", "a int64 31; b int64 31; y = GreaterOrEqual a b; -> y"},
      {"!= over padded rows", "a float32 7 70; b float32 70; y = NotEqual a b; -> y"},
      {"a slice of two axes into a concat",
       "x float16 6 9 48; s = Slice x | axes: [1, 2] starts: [2, 16] ends: [7, 48]; y = Concat s s "
       "| axis: 2; -> y"},
      {"a reduced axis of stride 0",
       "x float32 5 1; e = Expand x | shape: [5, 300]; a = ReduceMean e | axes: 1; b = ReduceSum e "
       "| axes: 1; -> a b"},
      {"an outer broadcast that is reduced",
       "x float32 24; e = Expand x | shape: [50, 24]; y = ReduceSum e | axes: 0; -> y"},
      {"several reductions beside axes of 1",
       "x float32 1 3 128; a = ReduceSum x | axes: 1 keep_dims: true; b = ReduceMax x | axes: 1 "
       "keep_dims: true; y = Add a b; -> y"},
      {"a stride shorter than the row",
       "x float32 4 300; t = Transpose x; y = ReduceSum t | axes: 1; -> y"},
      {"look-alike nests", "a float32 7 40; b float16 9 130; p = Exp a; q = Exp b; -> p q"},
      {"a transpose above four trailing axes",
       "x float16 3 4 2 3 2 5; y = Transpose x | perm: [1, 0, 2, 3, 4, 5]; -> y"},
      {"a folded transpose's producer has other users",
       "x float32 20 20; e = Exp x; t = Transpose e; y = Add t e; -> y e"},
      {"five broadcast runs", "x float32 1 3 1 3 1; y = Expand x | shape: [2, 3, 2, 3, 9]; -> y"},
      {"more loads than queues",
       "a float32 99; b float32 99; c float32 99; d float32 99; e float32 99; f float32 99;"
       "p = Max a b c d e f; q = Min f e d c b a; y = Sub p q; -> y p q a b"},
      {"reductions over different axes",
       "x float32 17 33; r = ReduceMax x | axes: 1 keep_dims: true; c = ReduceSum x | axes: 0; d = "
       "Sub x r; y = Mul d c; -> y"},
      {"a reshape that merges broadcast axes",
       "x float32 6 10; b float32 10; s = Add x b; r = Reshape s | shape: [4, 15]; y = ReduceSum r "
       "| axes: 1; -> y"},
      {"scalars", "x float32; c = Constant | value: 2; y = Pow c x; z = Neg c; -> y z c"},
  };
  for (const auto& [why, graph] : cases) {
    for (const char* options : {"", "options { max_tile_elements: 128 max_cores: 5 }"}) {
      EXPECT_FALSE(ReplayEveryVariant(GraphRequest(graph, options)).empty()) << why;
    }
  }
}

TEST(Graphs, TakeTheReserveOnceAndNeverRoundADim) {
  const std::string graph = "x float16 n; y = Exp x; -> y";
  const std::string dim = "dims { key: 'n' value: 100003 }";
  const v1::Plan plan = PlanAndReplay(GraphRequest(graph, dim));
  EXPECT_EQ(plan.occupancy(0).capacity_bytes(), 196608 - 256);
  EXPECT_EQ(plan.fields().at("n"), 100003);
  EXPECT_EQ(PlanAndReplay(GraphRequest(graph, dim + "platform { ub_bytes: 4096 }"))
                .occupancy(0)
                .capacity_bytes(),
            4096);
}

TEST(Graphs, ReuseBuffersAndKeepInvariantOperandsOnChip) {
  // The chain works in place in the output queue, so it needs only the two queues.
  const v1::Plan chain = PlanAndReplay(
      GraphRequest("x float32 9000; a = Exp x; b = Relu a; c = Sqrt b; y = Neg c; -> y"));
  EXPECT_EQ(chain.occupancy(0).buffers_size(), 2);

  const v1::Program program =
      VariantsOf(GraphRequest("x float32 n 64; b float32 64; y = Add x b; -> y"))[0].program();
  std::vector<std::string> guarded;
  for (const v1::Step& step : program.stages(0).steps(1).loop().steps()) {
    for (const v1::Step& inner : step.branch().steps()) {
      if (inner.has_load()) guarded.push_back(inner.load().tensor());
    }
  }
  EXPECT_THAT(guarded, ElementsAre("input1"));

  const v1::Plan merged = PlanAndReplay(GraphRequest("x float32 3 5 7; y = Exp x; -> y"));
  ASSERT_EQ(merged.grids(0).axes_size(), 1);
  EXPECT_EQ(merged.grids(0).axes(0).extent(), 105);
}

TEST(Graphs, ReplayOnEveryDTypeThatListOpsGives) {
  for (const char* soc : {"910B2", "950PR_9599"}) {
    int nodes = 0;
    for (const v1::TileRequest& request : EveryOpOnEveryDType(soc)) {
      EXPECT_FALSE(ReplayEveryVariant(request).empty());
      nodes += request.kernel().graph().nodes_size();
    }
    EXPECT_GT(nodes, 350);
  }
}

TEST(Graphs, StartALoopedMinimumFromTheTypesHighestValue) {
  for (const char* dtype : {"uint64", "int64", "uint32", "float32"}) {
    const std::string graph = absl::StrCat("x ", dtype, " 4 64; y = ReduceMin x | axes: 0; -> y");
    EXPECT_THAT(ReplayEveryVariant(GraphRequest(graph, "platform { soc: '950PR_9579' }")),
                Contains("reduce_looped"));
  }
}

TEST(Graphs, CastBetweenAnyTwoUsualDTypes) {
  const std::vector<std::string> dtypes = {"bool",  "int8",  "uint8",   "int16",    "uint16",
                                           "int32", "int64", "float16", "bfloat16", "float32"};
  for (const std::string& from : dtypes) {
    for (const std::string& to : dtypes) {
      EXPECT_EQ(PlanAndReplay(GraphRequest(absl::StrCat("x ", from, " 301; y = Cast x | to: '", to,
                                                        "'; -> y")))
                    .block_dim(),
                1);
    }
  }
}

TEST(Graphs, PlanWhatIsAlignedOnAChipWithNoDataCopyPad) {
  const auto request = [](int64_t n) {
    return GraphRequest("x float16 7 n; b float16 n; y = Add x b; -> y",
                        absl::StrCat("platform { soc: '310P3' } dims { key: 'n' value: ", n, " }"));
  };
  EXPECT_GT(PlanAndReplay(request(4112)).block_dim(), 0);
  EXPECT_EQ(PlanAndReplay(request(0)).block_dim(), 0);
  const absl::Status status = SharedEngine().Tile(request(100)).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kUnimplemented);
  EXPECT_THAT(std::string(status.message()),
              testing::HasSubstr("the input \"b\" has rows of 2 * n B"));
}

TEST(Graphs, PlanLongChainsAndRepeatedSharing) {
  std::string chain = "v0 float32 40 64;";
  std::string norms = chain;
  std::string doubling = "v0 float32 2;";
  for (int i = 0; i < 2000; ++i) absl::StrAppend(&chain, "v", i + 1, " = Abs v", i, ";");
  for (int i = 0; i < 14; ++i) {
    absl::StrAppend(&norms, "m", i, " = ReduceMean v", i, " | axes: ", i / 3 % 2,
                    " keep_dims: true; v", i + 1, " = Sub v", i, " m", i, ";");
    absl::StrAppend(&doubling, "v", i + 1, " = Concat v", i, " v", i, " | axis: 0;");
  }
  EXPECT_EQ(PlanAndReplay(GraphRequest(chain + "-> v2000")).grids_size(), 8);
  EXPECT_THAT(ReplayEveryVariant(GraphRequest(norms + "-> v14")), Contains("reduce_split"));
  EXPECT_LT(PlanAndReplay(GraphRequest(doubling + "-> v14")).grids_size(), 4 * 14);
}

TEST(Graphs, StoreALongChainThatManyOutputsShare) {
  std::string graph = "v0 float32 n 1024;";
  std::string outputs = "->";
  for (int i = 0; i < 100; ++i) {
    absl::StrAppend(&graph, "y", i, " = Sigmoid v", i, "; t", i, " = Tanh v", i, "; v", i + 1,
                    " = Mul t", i, " v", i, ";");
    absl::StrAppend(&outputs, " y", i);
  }
  PlanAndReplay(GraphRequest(graph + outputs, R"(dims { key: "n" value: 3 })"));
  const v1::Cost cost =
      Must(SharedEngine().Tile(GraphRequest(graph + outputs, R"(dims { key: "n" value: 8192 })")))
          .plan()
          .cost();
  EXPECT_LT(cost.cycles(), 2 * cost.lower_bound_cycles());
}

TEST(Graphs, FuseAcrossReshapesThatMergeAxes) {
  const std::string merge_heads =
      "x float16 n 4 50 32; r float16 n 50 128; t = Transpose x | perm: [0, 2, 1, 3];"
      "m = Reshape t | shape: [-1, 50, 128] dynamic_dims: 'n'; y = Add m r; -> y";
  const std::string group_norm =
      "x float32 n 12 64; w float32 12 1; g = Reshape x | shape: [-1, 4, 192] dynamic_dims: 'n';"
      "m = ReduceMean g | axes: 2 keep_dims: true; d = Sub g m;"
      "b = Reshape d | shape: [-1, 12, 64] dynamic_dims: 'n'; y = Mul b w; -> y";
  for (const std::string& graph : {merge_heads, group_norm}) {
    const v1::TileRequest request = GraphRequest(graph, "dims { key: 'n' value: 30 }");
    EXPECT_EQ(PlanAndReplay(request).grids_size(), 1) << graph;
    EXPECT_GE(ReplayEveryVariant(request).size(), 2);
  }
}

TEST(Graphs, PackEitherSideOfADynamicTranspose) {
  const auto variant = [](int64_t m, int64_t n) {
    return PlanAndReplay(GraphRequest("x float16 m n; y = Transpose x; -> y",
                                      absl::StrCat("dims { key: 'm' value: ", m,
                                                   " } dims { key: 'n' value: ", n, " }")))
        .variant();
  };
  EXPECT_EQ(variant(1, 40000), "transpose_in_ub+packed_rows");
  EXPECT_EQ(variant(40000, 3), "transpose_in_ub+packed_source_rows");
}

TEST(Graphs, SliceDynamicAxesAsNumPyDoes) {
  const std::vector<int64_t> places = {INT64_MIN, -9, -2, 0, 3, 9, INT64_MAX};
  for (const int64_t start : places) {
    for (const int64_t end : places) {
      for (const int64_t n : {0, 5, 20}) {
        const auto clamp = [n](int64_t place) {
          return std::clamp<int64_t>(place < 0 ? place + n : place, 0, n);
        };
        const v1::Plan plan = PlanAndReplay(GraphRequest(
            absl::StrCat("x float32 n; y = Slice x | starts: ", start, " ends: ", end, "; -> y"),
            absl::StrCat("dims { key: 'n' value: ", n, " }")));
        EXPECT_EQ(plan.block_dim() > 0, clamp(end) > clamp(start));
      }
    }
  }
  std::string nested = "v0 float32 n;";
  for (int i = 0; i < 40; ++i)
    absl::StrAppend(&nested, "v", i + 1, " = Slice v", i, " | starts: 1 ends: -1;");
  EXPECT_EQ(PlanAndReplay(GraphRequest(nested + "-> v40", "dims { key: 'n' value: 100 }"))
                .grids(0)
                .axes(0)
                .extent(),
            20);
}

TEST(Graphs, AreRefusedByTheNodeAtFault) {
  struct Case {
    std::string graph;
    v1::Reason reason;
    std::string message;
  };
  const std::string x = "x float32 n 8;";
  const std::vector<Case> cases = {
      {x + "a = Add x b; b = Exp a; -> b", v1::REASON_MALFORMED,
       R"(nodes[1]: Exp "b": its input "a" depends on this node)"},
      {x + "y = relu x; -> y", v1::REASON_MALFORMED, "use Relu"},
      {x + "y = Exp z; -> y", v1::REASON_MALFORMED, "\"z\" is no graph input"},
      {x + "x = Exp x; -> x", v1::REASON_MALFORMED, "taken"},
      {x + "y = Add x; -> y", v1::REASON_MALFORMED, "at least 2"},
      {x + "y = Exp x | axes: 1; -> y", v1::REASON_MALFORMED, "does not take `axes`"},
      {x + "b float32 7; y = Add x b; -> y", v1::REASON_MALFORMED, "[n, 8] and [7] clash"},
      {x + "b float32 one 8; y = Add x b; -> y", v1::REASON_MALFORMED,
       "only a static 1 broadcasts"},
      {x + "b float16 8; y = Add x b; -> y", v1::REASON_MALFORMED, "float32 and float16"},
      {x + "y = ReduceSum x | axes: 2; -> y", v1::REASON_MALFORMED, "rank 2"},
      {x + "y = ReduceSum x | axes: [1, -1]; -> y", v1::REASON_MALFORMED, "twice"},
      {"x float32 4 none; y = ArgMax x | axes: 1; -> y", v1::REASON_MALFORMED, "empty axis"},
      {x + "y = Reshape x | shape: [-1, 4]; -> y", v1::REASON_MALFORMED, "infer"},
      {x + "y = Reshape x | shape: [4, 4]; -> y", v1::REASON_MALFORMED, "different numbers"},
      {x + "y = Concat x x; -> y", v1::REASON_MALFORMED, "needs `axis`"},
      {x + "y = Slice x | starts: 0 ends: 2 steps: 0; -> y", v1::REASON_MALFORMED, "`steps` has 0"},
      {"i int32 4; c = Constant | value: 0.5; y = Mul i c; -> y", v1::REASON_MALFORMED,
       "cannot hold"},
      {x, v1::REASON_MALFORMED, "outputs"},
      {"x float32 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1; -> x", v1::REASON_LIMIT, "limit of 16"},
      {"x float32 4611686018427387904 n; -> x", v1::REASON_OVERFLOW, "64 bits"},
      {"i int64 4; y = ReduceMean i; -> y", v1::REASON_UNSUPPORTED, "ReduceMean \"y\""},
      {"x float64 4; -> x", v1::REASON_UNSUPPORTED, "float64"},
  };
  for (const Case& each : cases) {
    const absl::Status status =
        SharedEngine()
            .Tile(GraphRequest(each.graph,
                               "dims { key: 'n' value: 5 } dims { key: 'one' value: 1 } dims { "
                               "key: 'none' value: 0 }"))
            .status();
    EXPECT_EQ(DetailOf(status).reason(), each.reason) << each.graph << ": " << status;
    EXPECT_THAT(std::string(status.message()), testing::HasSubstr(each.message));
  }
}

}  // namespace
}  // namespace tilesmith::test
