// The form of plans on the cube. Each is replayed too.
#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/engine/engine.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

using testing::HasSubstr;

// Of the first variant, on both chips.
v1::Program ProgramOf(const std::string& graph, const std::string& rest = "") {
  v1::TileRequest request = GraphRequest(graph, rest);
  EXPECT_FALSE(ReplayEveryVariant(request).empty());
  v1::Program program = VariantsOf(request).at(0).program();
  request.mutable_platform()->set_soc("Ascend950PR_9599");
  EXPECT_FALSE(ReplayEveryVariant(request).empty());
  return program;
}

int MultipliesIn(const google::protobuf::RepeatedPtrField<v1::Step>& steps) {
  int count = 0;
  for (const v1::Step& step : steps) {
    count += step.has_multiply() ? 1 : 0;
    if (step.has_loop()) count += MultipliesIn(step.loop().steps());
  }
  return count;
}

TEST(CubeCases, AreOneLaunchOfOneStageUnlessTheySplit) {
  for (const auto& [name, request] : RequestsIn("cube")) {
    const v1::Plan plan = PlanAndReplay(request);
    const bool splits = name == "lora_gradient" || name == "attention_long_decode";
    EXPECT_EQ(plan.grids_size(), splits ? 2 : 1) << name;
    EXPECT_GE(plan.block_dim(), 22) << name;
    EXPECT_LE(plan.cost().lower_bound_cycles(), plan.cost().cycles()) << name;
  }
}

// With a short K the vector cores set the pace, and a great many blocks cost nearly the same.
TEST(CubeProducts, WithASlowEpilogueAreSearchedToTheEnd) {
  for (const auto& [m, k, n] : {std::array{532, 8, 381}, {1284, 41, 146}, {3328, 39, 5504}}) {
    const Engine engine;
    const v1::TileRequest request = GraphRequest(absl::StrCat(
        "a float16 ", m, " ", k, "; b float16 ", k, " ", n, "; p = MatMul a b; y = Gelu p; -> y"));
    EXPECT_TRUE(Must(engine.Tile(request)).plan().optimal()) << m;
    EXPECT_LT(engine.stats().candidates, 50'000) << m;
  }
}

TEST(CubeProducts, FoldTheirOperandsMovesAndTheirResultsTranspose) {
  for (const char* graph :
       {"a float16 3 40 50; b float16 35 40; s = Transpose a | perm: [0, 2, 1]; t = Transpose b;"
        "y = MatMul s t; -> y",
        "a int8 37 100; b int8 70 4 9; s = Slice a | axes: 1 starts: 11 ends: 81;"
        "t = Reshape b | shape: [70, 36]; y = MatMul s t; -> y",
        "a float32 2 21 3 19; b float32 19 23; s = Transpose a | perm: [0, 2, 1, 3];"
        "p = MatMul s b; y = Transpose p | perm: [0, 1, 3, 2]; -> y",
        "a bfloat16 33; b bfloat16 5 33 18; y = MatMul a b; -> y"}) {
    EXPECT_EQ(ProgramOf(graph).cores(), v1::Program::CORES_CUBE) << graph;
  }
}

TEST(CubeProducts, CopyAnOperandThatHasNoRows) {
  EXPECT_EQ(ProgramOf("a float16 20 66; b float16 33 17; s = Slice a | axes: 1 starts: 0 ends: 66 "
                      "steps: 2; y = MatMul s b; -> y")
                .stages_size(),
            2);
}

TEST(CubeProducts, TakeABatchOfSingleRowsAsOneMatrix) {
  const v1::Plan plan =
      PlanAndReplay(GraphRequest("a float16 40 1 64; b float16 64 48; y = MatMul a b; -> y"));
  EXPECT_EQ(plan.grids(0).axes(0).name(), "m");
  EXPECT_EQ(plan.grids(0).axes(0).extent(), 40);
}

TEST(CubeProducts, NeedNoVectorCoreForWhatTheStoreDoesExactly) {
  const std::string inputs = "a bfloat16 37 50; b bfloat16 50 41; c float32 41; h bfloat16 41;";
  const auto cores_for = [&](const char* nodes) { return ProgramOf(inputs + nodes).cores(); };
  EXPECT_EQ(cores_for("p = MatMul a b | to: 'float32'; s = Add c p; r = Relu s;"
                      "y = Cast r | to: 'bfloat16'; -> y"),
            v1::Program::CORES_CUBE);
  EXPECT_EQ(cores_for("p = MatMul a b; y = Relu p; -> y"), v1::Program::CORES_CUBE);
  // The cube would saturate this sum.
  EXPECT_EQ(cores_for("i int8 5 9; j int8 9 7; k int32 7; p = MatMul i j; y = Add p k; -> y"),
            v1::Program::CORES_MIXED);
  // These round the sums before they go on.
  EXPECT_EQ(cores_for("p = MatMul a b; y = Add p h; -> y"), v1::Program::CORES_MIXED);
  EXPECT_EQ(cores_for("p = MatMul a b; y = Cast p | to: 'float32'; -> y"),
            v1::Program::CORES_MIXED);
}

TEST(CubeProducts, StartFromTheirBiasBeforeAnEpilogueToo) {
  const auto uses_table = [](const char* nodes) {
    const v1::Plan plan = PlanAndReplay(GraphRequest(absl::StrCat(
        "a float16 37 50; b float16 50 41; c float32 41; p = MatMul a b | to: 'float32';", nodes)));
    return std::ranges::count(plan.occupancy(), v1::SCOPE_BT,
                              [](const auto& use) { return use.scope(); }) > 0;
  };
  EXPECT_TRUE(uses_table("s = Add p c; y = Gelu s; -> y s"));
  // The sums are needed without the bias as well.
  EXPECT_FALSE(uses_table("s = Add p c; y = Mul s p; -> y"));
  EXPECT_FALSE(uses_table("y = Add p c; -> y p"));
}

TEST(CubeProducts, LeaveALargeBatchOfTinyOnesToTheVectorCores) {
  for (const char* graph :
       {"a float32 70 3 3; b float32 70 3 3; y = MatMul a b; -> y",
        "a int8 2 5; b int8 9 8 3 5; t = Transpose b | perm: [0, 1, 3, 2]; y = MatMul a t; -> y",
        "a bfloat16 3 1 1 40; b bfloat16 65 40 1; y = MatMul a b | to: 'float16'; -> y"}) {
    EXPECT_EQ(ProgramOf(graph).cores(), v1::Program::CORES_VECTOR) << graph;
  }
  EXPECT_EQ(ProgramOf("a float32 70 3 3; b float32 3 3; y = MatMul a b; -> y").cores(),
            v1::Program::CORES_CUBE);
}

TEST(CubeProducts, AreComputedOnceHoweverManyNestsReadThem) {
  const v1::Program program = ProgramOf(
      "a float32 19 30; b float32 30 26; p = MatMul a b; y = Exp p; z = Transpose p; -> y z");
  int multiplies = 0;
  for (const v1::Stage& stage : program.stages()) multiplies += MultipliesIn(stage.cube_steps());
  EXPECT_EQ(multiplies, 1);
}

TEST(CubeProducts, ChainInStages) {
  EXPECT_EQ(ProgramOf("x float16 21 40; u float16 40 50; d float16 50 40; p = MatMul x u;"
                      "r = Mul p p; q = MatMul r d; y = Add q x; -> y")
                .stages_size(),
            2);
}

TEST(CubeProducts, MayOverwriteTheirOperand) {
  EXPECT_EQ(ProgramOf("a float32 40 24; b float32 24 24; y = MatMul a b; -> y",
                      "kernel { graph { in_place { key: 'y' value: 'a' } } }")
                .stages_size(),
            2);
}

std::string Pins(const std::map<std::string, int>& pins) {
  std::string text = "options {";
  for (const auto& [name, value] : pins)
    absl::StrAppend(&text, " pin { key: '", name, "' value: ", value, " }");
  return text + " }";
}

TEST(CubeProducts, HoldEitherOperandOrNoneOverAnyPatch) {
  for (const int held : {0, 1, 2}) {
    for (const auto& [cores, down] : {std::pair(1, 1), {4, 1}, {7, 2}, {11, 5}, {24, 3}}) {
      const v1::Plan plan = PlanAndReplay(GraphRequest(
          "a float16 3 70 45; b float16 3 45 40; c float16 3 1 40; p = MatMul a b; y = Add p c;"
          "-> y",
          Pins({{"block_m", 16},
                {"block_n", 16},
                {"block_k", 32},
                {"patches", 1},
                {"held", held},
                {"core_rows", down},
                {"cores", cores}})));
      EXPECT_EQ(plan.block_dim(), cores);
    }
  }
}

TEST(CubeProducts, AlignTheirPatchesUnlessTheyAreToBeEven) {
  const auto cycles = [](int even, const char* pipe) {
    const v1::Plan plan = PlanAndReplay(
        GraphRequest("a float16 16 32; b float16 32 640; y = MatMul a b; -> y",
                     Pins({{"block_n", 128}, {"patches", 1}, {"even", even}, {"cores", 4}})));
    return std::ranges::find(plan.cost().pipes(), pipe, &v1::PipeTime::name)->cycles();
  };
  // A core has 160 columns, or else 256. Each fractal takes 2 cycles, and each of two blocks 16.
  EXPECT_EQ(cycles(1, "cube"), 10 * 2 + 2 * 16);
  EXPECT_EQ(cycles(0, "cube"), 16 * 2 + 2 * 16);
}

TEST(CubeProducts, SuggestTheNearestLoadThatTheyTake) {
  const auto refusal = [](int block_k) {
    const auto request = GraphRequest("a float16 16 3000; b float16 3000 16; y = MatMul a b; -> y",
                                      Pins({{"block_k", block_k}, {"held", 0}}));
    return std::string(SharedEngine().Tile(request).status().message());
  };
  EXPECT_THAT(refusal(3000), testing::EndsWith("try 3008"));
  EXPECT_THAT(refusal(2600), testing::EndsWith("try 2560"));
}

// Each operand has 16 lines of float16 in a block, so 1,024 B of L1 for each 32 of K.
TEST(CubeProducts, GiveAHeldOperandWhatIsLeftOfL1) {
  const auto left_queue = [](int l1_bytes) {
    const v1::Plan plan =
        PlanAndReplay(GraphRequest("a float16 40 300; b float16 300 40; y = MatMul a b; -> y",
                                   absl::StrCat("platform { l1_bytes: ", l1_bytes, " }",
                                                Pins({{"block_m", 16},
                                                      {"block_n", 16},
                                                      {"block_k", 32},
                                                      {"copies", 2},
                                                      {"held", 1},
                                                      {"cores", 1}}))));
    const auto& scope = *std::ranges::find(plan.occupancy(), v1::SCOPE_L1,
                                           [](const auto& use) { return use.scope(); });
    return std::pair(scope.buffers(0).copies(), scope.buffers(0).bytes() / 32);
  };
  using Queue = std::pair<int64_t, int64_t>;
  EXPECT_EQ(left_queue(2048 + 2 * 304 * 32), Queue(2, 304));
  EXPECT_EQ(left_queue(2048 + 304 * 32), Queue(1, 304));
  EXPECT_EQ(left_queue(2048 + 303 * 32), Queue(2, 128));
}

TEST(CubeProducts, WorkOnNothing) {
  const std::string graph =
      "a float16 b m k; w float16 k 20; c float32 20; p = MatMul a w | to: 'float32';"
      "y = Add p c; -> y";
  const auto dims = [](int b, int k) {
    return absl::StrCat("dims { key: 'm' value: 5 } dims { key: 'b' value: ", b,
                        " } dims { key: 'k' value: ", k, " }");
  };
  EXPECT_EQ(PlanAndReplay(GraphRequest(graph, dims(0, 8))).block_dim(), 0);
  EXPECT_EQ(PlanAndReplay(GraphRequest(graph, dims(2, 0))).block_dim(), 1);
  for (const char* empty :
       {"a int8 5 0; b int8 0 7; y = MatMul a b; -> y",
        "x float16 5 8; w float16 0 8 7; e int64 0; y = GroupedMatMul x w e; -> y",
        "q float16 1 2 3 8; k float16 1 2 0 8; y = Attention q k k; -> y"}) {
    EXPECT_GT(PlanAndReplay(GraphRequest(empty)).block_dim(), 0) << empty;
  }
}

TEST(CubeAttention, NeedsNoMoreWorkspaceForMoreTokens) {
  const auto workspace = [](int tokens) {
    return Must(SharedEngine().Tile(GraphRequest(
                    "q float16 1 32 n 128; y = Attention q q q; -> y",
                    absl::StrCat("options { pin { key: 'block_keys' value: 512 } pin { key: "
                                 "'block_queries' value: 128 } } dims { key: 'n' value: ",
                                 tokens, " }"))))
        .plan()
        .workspace_bytes();
  };
  EXPECT_EQ(workspace(131072), workspace(8192));
}

TEST(CubeAttention, FoldsTheTransposesOfAModel) {
  EXPECT_EQ(ProgramOf("x float16 2 19 4 24; c float16 2 35 2 24; m bool 2 1 1 35;"
                      "q = Transpose x | perm: [0, 2, 1, 3]; k = Transpose c | perm: [0, 2, 1, 3];"
                      "a = Attention q k k m; t = Transpose a | perm: [0, 2, 1, 3];"
                      "y = Reshape t | shape: [2, 19, 96]; -> y")
                .stages_size(),
            1);
}

TEST(CubeAttention, StacksTheHeadsOfAShortQuery) {
  const v1::Plan plan = PlanAndReplay(
      GraphRequest("q float16 24 8 2 32; k float16 24 1 50 32; y = Attention q k k; -> y"));
  EXPECT_EQ(plan.grids(0).axes(2).name(), "group");
  EXPECT_EQ(plan.grids(0).axes(2).tile(), 8);
}

TEST(CubeOps, RefuseBadInputByNode) {
  struct Case {
    const char* graph;
    absl::StatusCode code;
    const char* cause;
  };
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  constexpr auto kUnimplemented = absl::StatusCode::kUnimplemented;
  for (
      const auto& [graph, code, cause] : std::vector<Case>{
          {"a float16 4 5; b float16 6 7; y = MatMul a b", kInvalid, "are 5 and 6"},
          {"a float16 4 k; b float16 6 7; y = MatMul a b", kInvalid,
           R"(nodes[0]: MatMul "y": the K of a [4, k] must equal the K of b [6, 7], but they are k )"
           "and 6; fix the shapes or the dims (k is 5)"},
          {"q float16 1 k 4 8; v float16 1 2 4 8; y = Attention q v v", kInvalid, "Hkv (k is 5)"},
          {"a float16 2 4 5; b float16 3 5 7; y = MatMul a b", kInvalid, "clash"},
          {"a float16; b float16 6 7; y = MatMul a b", kInvalid, "no scalars"},
          {"a float16 4 5; b float32 5 7; y = MatMul a b", kInvalid, "Cast one"},
          {"a int32 4 5; b int32 5 7; y = MatMul a b", kUnimplemented, "int8, float16"},
          {"a float16 4 5; b float16 5 7; y = MatMul a b | to: 'int32'", kUnimplemented, "a Cast"},
          {"x int8 4 5; w int8 2 5 7; e int64 3; y = GroupedMatMul x w e", kInvalid, "one G"},
          {"x int8 4 5; w int8 2 5 7; e float32 2; y = GroupedMatMul x w e", kInvalid, "int64"},
          {"q float16 1 6 4 8; v float16 1 4 4 8; y = Attention q v v", kInvalid, "do not divide"},
          {"q float16 1 1 4 1025; y = Attention q q q", kUnimplemented, "head size of 1025"},
          {"q float16 6 4 8; y = Attention q q q", kInvalid, "[B, H, Sq, D]"},
          {"q float16 1 1 4 8; m bool 4 3; y = Attention q q q m", kInvalid, "does not broadcast"},
          {"q float16 1 1 4 8; m int8 4 4; y = Attention q q q m", kInvalid, "mask is int8"},
          {"q int8 1 1 4 8; y = Attention q q q", kInvalid, "int8"}}) {
    v1::TileRequest request = GraphRequest(absl::StrCat(graph, "; -> y"));
    if (!request.kernel().graph().inputs(0).dynamic_dims().empty())
      (*request.mutable_dims())["k"] = 5;
    const absl::Status status = SharedEngine().Tile(request).status();
    EXPECT_EQ(status.code(), code) << status;
    EXPECT_THAT(std::string(status.message()), HasSubstr(cause));
    EXPECT_EQ(DetailOf(status).field(), "kernel.graph.nodes[0]") << status;
  }
}

TEST(CubeOps, AreRefusedOnAChipWhoseCubeIsNotPlannedFor) {
  const absl::Status status =
      SharedEngine()
          .Tile(GraphRequest("a float16 16 16; y = MatMul a a; -> y", "platform { soc: '310P3' }"))
          .status();
  EXPECT_TRUE(absl::IsUnimplemented(status)) << status;
}

}  // namespace
}  // namespace tilesmith::test
