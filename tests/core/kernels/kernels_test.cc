// Runs generated kernels on the emulator. TILESMITH_KERNELS sets how many random graphs,
// TILESMITH_PRODUCTS how many with products, and TILESMITH_FIRST_SEED the first seed.
#include <iostream>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/run/runner.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/kernels/emulate.h"
#include "tests/core/replay/random_graph.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"
#include "tests/support/setting.h"

namespace tilesmith::test {
namespace {

// The best plan, and one in which each core takes several double-buffered tiles.
std::vector<std::string> BestAndCrowded() {
  return {"", "max_cores: 3 max_tile_elements: 4500 buffer_copies: 2"};
}

class OnChip : public testing::TestWithParam<const char*> {
 protected:
  static v1::TileRequest Here(v1::TileRequest request) {
    request.mutable_platform()->set_soc(GetParam());
    return request;
  }

  static std::vector<v1::TileRequest> SmallRequestsIn(const std::string& folder) {
    std::vector<v1::TileRequest> requests;
    for (const auto& [name, request] : RequestsIn(folder))
      requests.push_back(Shrunk(Here(request)));
    return requests;
  }
};

INSTANTIATE_TEST_SUITE_P(Kernels, OnChip, testing::Values("Ascend910B2", "Ascend950PR_9599"));

TEST_P(OnChip, EveryVariantOfEveryWorkloadRunsRight) {
  std::vector<v1::TileRequest> requests;
  for (const v1::TileRequest& workload : GraphWorkloads())
    requests.push_back(Shrunk(Here(workload)));
  const Emulated emulated = EmulateEveryVariant(requests, BestAndCrowded());
  EXPECT_EQ(emulated.kernels, 20);
  // SwiGLU's whole row of 28,672 elements fits only the 950's UB, so no plan has that variant.
  EXPECT_THAT(emulated.variants_left_out, testing::IsSubsetOf({"14 slice_in_ub"}));
}

TEST_P(OnChip, TheChipsTrapsRunRight) {
  EXPECT_EQ(EmulateEveryVariant(SmallRequestsIn("chip_traps"), BestAndCrowded()).kernels, 21);
}

TEST_P(OnChip, AwkwardLayoutsRunRight) {
  EXPECT_EQ(EmulateEveryVariant(SmallRequestsIn("slow_plans"), BestAndCrowded()).kernels, 18);
}

TEST_P(OnChip, ServingOpsRunRight) {
  EXPECT_EQ(EmulateEveryVariant(SmallRequestsIn("serving_ops"), BestAndCrowded()).kernels, 10);
}

TEST_P(OnChip, Int64OfKnownRangeRunsInInt32OnlyWhereItFits) {
  const std::string iotas =
      "i = Iota | shape: [1, 70] axis: 1; j = Iota | shape: 33; r = Reshape j | shape: [33, 1]; ";
  const std::string widened = "x int32 300; w = Cast x | to: 'int64'; ";
  const std::vector<std::string> narrow = {
      iotas + "y = LessOrEqual i r; -> y",
      iotas +
          "d = Sub r i; a = Abs d; c = Constant | int_value: 7; m = Mod d c; q = Div d c; "
          "p = Mul m q; near = Less a c; y = Where near p d; -> y",
      "x bool 3 700; w = Cast x | to: 'int64'; y = CumSum w | axis: 1; s = ReduceSum w; -> y s"};
  const std::vector<std::string> wide = {
      widened + "a = Add w w; n = Neg w; m = Mul w w; s = CumSum w; -> a n m s",
      widened + "c = Constant | int_value: -1; y = Div w c; -> y",
      iotas + "c = Constant | int_value: 31200000; m = Mul i c; y = Greater m r; -> m y",
      "x uint32 300; w = Cast x | to: 'int64'; c = Constant | int_value: 5; y = Max w c; -> y"};
  std::vector<v1::TileRequest> requests;
  for (const std::string& graph : narrow) {
    requests.push_back(Here(GraphRequest(graph)));
    EXPECT_THAT(Must(KernelText(requests.back(), "k")), testing::Not(testing::HasSubstr("Int64s")));
  }
  for (const std::string& graph : wide) requests.push_back(Here(GraphRequest(graph)));
  EXPECT_GE(EmulateEveryVariant(requests, {""}).plans, std::ssize(requests));
}

TEST_P(OnChip, TopKOfLongRowsSortsOnlyItsBestGroups) {
  // Bytes tie often. The last has a dynamic number of rows, and groups that are not whole blocks.
  const std::vector<v1::TileRequest> requests = {
      Here(GraphRequest("x float32 2 16384; v,i = TopK x | k: 20; -> v i")),
      Here(GraphRequest("x int8 2 1 16384; v,i = TopK x | k: 90 smallest: true; -> v i")),
      Here(GraphRequest("x float16 n 16399; v,i = TopK x | k: 3; -> v i",
                        "dims { key: 'n' value: 3 }"))};
  for (const v1::TileRequest& request : requests)
    EXPECT_THAT(Must(KernelText(request, "k")), testing::HasSubstr("FreshValue(workspace"));
  EXPECT_GE(EmulateEveryVariant(requests, {""}).plans, std::ssize(requests));
}

TEST_P(OnChip, EveryOpRunsRightOnEveryDType) {
  const std::vector<v1::TileRequest> requests = EveryOpOnEveryDType(GetParam());
  EXPECT_GE(EmulateEveryVariant(requests, {""}).plans, std::ssize(requests));
}

TEST_P(OnChip, ProductsExpertsAndAttentionRunRight) {
  std::vector<v1::TileRequest> requests;
  for (v1::TileRequest& request : SmallCubeRequests()) requests.push_back(Here(std::move(request)));
  const Emulated emulated =
      EmulateEveryVariant(requests, {"", "max_cores: 2 max_tile_elements: 1100 buffer_copies: 2",
                                     "max_cores: 3 buffer_copies: 1"});
  EXPECT_EQ(emulated.kernels, 9);
  EXPECT_THAT(emulated.variants_left_out, testing::IsEmpty());
}

// Each dtype and orientation has moves of its own, and some pitches have loads of their own.
TEST_P(OnChip, EveryWayIntoTheCubeRunsRight) {
  std::string graph;
  for (const char* dtype : {"float16", "float32", "int8"}) {
    graph += absl::StrReplaceAll(
        "a$ $ 37 70; b$ $ 70 45; s$ = Transpose a$; t$ = Transpose b$; y$ = MatMul a$ b$;"
        "c$ $ 45 37; u$ = MatMul c$ a$; v$ = MatMul t$ s$; w$ = MatMul s$ a$;"
        "d$ $ 41 1; e$ $ 1 50; x$ = MatMul d$ e$; -> y$ u$ v$ w$ x$;",
        {{"$", dtype}});
  }
  const std::vector<v1::TileRequest> requests = {
      Here(GraphRequest(graph)),
      Here(GraphRequest(
          "w float32 19 65540; x float32 3 19; b = Slice w | axes: 1 starts: 7 ends: 40;"
          "y = MatMul x b; z = Transpose b; p = MatMul z b; -> y p")),
      // Of these, y and q move as words. The others start or end inside one.
      Here(GraphRequest(
          "w float16 19 65540; x float16 3 19; b = Slice w | axes: 1 starts: 6 ends: 40;"
          "y = MatMul x b; c = Slice w | axes: 1 starts: 7 ends: 41; z = MatMul x c;"
          "v int8 18 65540; u int8 36 5; s = Slice v | axes: 1 starts: 4 ends: 40; q = MatMul s u;"
          "t int8 35 5; r = Slice v | axes: 1 starts: 4 ends: 39; p = MatMul r t; -> y z q p"))};
  EXPECT_EQ(EmulateEveryVariant(requests, {"", "max_cores: 2 max_tile_elements: 1100"}).plans, 6);
}

// Blocks of 48 and 80 end inside a square of 32, which is what a move transposes.
TEST_P(OnChip, BlocksOfInt8ThatEndInsideASquareRunRight) {
  const v1::TileRequest request =
      Here(GraphRequest("a int8 100 170; b int8 100 135; t = Transpose a; y = MatMul t b; -> y"));
  std::vector<std::string> options;
  for (const auto& [rows, columns, depth] : {std::tuple(48, 80, 32), {80, 48, 128}}) {
    options.push_back(absl::StrCat("pin { key: 'block_m' value: ", rows,
                                   " } pin { key: 'block_n' value: ", columns,
                                   " } pin { key: 'block_k' value: ", depth, " } max_cores: 2"));
  }
  EXPECT_EQ(EmulateEveryVariant({request}, options).plans, 2);
}

void EmulateRandom(RandomGraph (*make)(uint64_t), int64_t wanted,
                   const std::vector<std::string>& options) {
  std::vector<v1::TileRequest> requests;
  int64_t seed = Setting("TILESMITH_FIRST_SEED", 0);
  while (std::ssize(requests) < wanted) {
    const v1::TileRequest request = make(seed++).request;
    // The property test judges refusals.
    if (!SharedEngine().Tile(request).ok() || !run::ModelToEmulate(request).ok() ||
        absl::IsUnimplemented(KernelText(request, "k").status())) {
      continue;
    }
    requests.push_back(request);
  }
  const Emulated emulated = EmulateEveryVariant(requests, options);
  EXPECT_GE(emulated.plans, wanted);
  std::cout << emulated.kernels << " kernels and " << emulated.plans << " plans, up to seed "
            << seed << "\n";
}

TEST(Kernels, WithACallOnNoElementsCompile) {
  const v1::TileRequest request = GraphRequest(
      "x float32 0; z bool 40; zero = Constant | value: 0; e = Equal x zero;"
      "c = Concat e z | axis: 0; y = Not c; -> y");
  const v1::TileRequest rows = GraphRequest(
      "x float32 0; z bool 3 40; b = Cast x | to: 'bool'; e = Expand b | shape: [3, 0];"
      "y = Concat e z | axis: 1; -> y");
  EXPECT_EQ(EmulateEveryVariant({request, rows}, {""}).kernels, 2);
  const v1::TileRequest empty =
      GraphRequest("x float32 0 4 7; s = ReduceSum x | axes: 2 keep_dims: true; y = Mul s x; -> y");
  EXPECT_THAT(Must(KernelText(empty, "k")), testing::Not(testing::HasSubstr("if (0)")));
}

TEST(Kernels, OfRandomGraphsRunRight) {
  EmulateRandom(MakeRandomGraph, Setting("TILESMITH_KERNELS", 40), {""});
}

// One of this graph's variants reads fewer inputs than the first.
TEST(Kernels, TakeTheSameParametersInEveryVariant) {
  EXPECT_EQ(EmulateEveryVariant({MakeRandomProducts(34).request}, {""}).kernels, 1);
}

TEST(Kernels, OfRandomProductsRunRight) {
  EmulateRandom(MakeRandomProducts, Setting("TILESMITH_PRODUCTS", 20),
                {"", "max_cores: 2 max_tile_elements: 1100"});
}

}  // namespace
}  // namespace tilesmith::test
