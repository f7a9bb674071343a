// Where a chip differs from the plain meaning of a graph. tests/core/kernels runs the same requests
// on the emulator; these are the traps that show in a plan or a refusal.
#include <algorithm>
#include <string>

#include "core/base/error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

using testing::HasSubstr;
using testing::Not;

v1::TileRequest Trap(const std::string& name) { return RequestsIn("chip_traps").at(name); }

// The program of the plan's variant, as JSON.
std::string ProgramOf(const v1::TileRequest& request) {
  const v1::Plan plan = PlanAndReplay(request);
  const std::vector<v1::Variant> variants = VariantsOf(request);
  return ToJson(
      std::ranges::find(variants, plan.tiling_key(), &v1::Variant::tiling_key)->program());
}

TEST(ChipTraps, AllButTwoPlanAndReplayOnTheirOwnChips) {
  for (const auto& [name, request] : RequestsIn("chip_traps")) {
    if (name != "310p_equal_int32" && name != "96_cores_two_stages") PlanAndReplay(request);
  }
}

TEST(ChipTraps, The310BGetsTheWorkspaceThatItsKernelsSkip) {
  EXPECT_GT(PlanAndReplay(Trap("310b_workspace")).workspace_bytes(), 16 << 20);
}

TEST(ChipTraps, OlderChipsRefuseWhatTheirApiLacks) {
  const absl::Status status = SharedEngine().Tile(Trap("310p_equal_int32")).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kUnimplemented);
  EXPECT_TRUE(DetailOf(status).has_node());
  EXPECT_THAT(status.message(), HasSubstr("float32"));
  for (const char* op : {"Tanh", "Erf", "Gelu"}) {
    const auto request = GraphRequest(std::string("x float32 64; y = ") + op + " x; -> y",
                                      "platform { soc: 'Ascend310B1' }");
    EXPECT_EQ(SharedEngine().Tile(request).status().code(), absl::StatusCode::kUnimplemented) << op;
  }
}

TEST(ChipTraps, OlderChipsGetAnotherRouteWhereOneIsExact) {
  // The 310P rounds float16 to int16, and the first 910s have Relu only on float16.
  EXPECT_THAT(ProgramOf(Trap("310p_half_to_int16")), HasSubstr("int32"));
  EXPECT_THAT(ProgramOf(Trap("910a_relu_float32")), Not(HasSubstr("Relu")));
}

TEST(ChipTraps, OnlyChipsWithoutAHardwareBarrierAllotASoftwareOne) {
  EXPECT_THAT(ProgramOf(Trap("310p_two_stages")), HasSubstr("softwareBarrier"));
  EXPECT_THAT(ProgramOf(Trap("910b_two_stages")), Not(HasSubstr("softwareBarrier")));
}

TEST(ChipTraps, PartialResultsNeedWholeBlocksOnlyInThePlansThatHaveThem) {
  const v1::TileRequest request = GraphRequest(
      "x int32 a b 64; c = Concat x x | axis: 2; t = Transpose c | perm: [2, 1, 0];"
      "y = ReduceSum t | axes: 2; -> y",
      "platform { soc: '310P3' } dims { key: 'a' value: 1 } dims { key: 'b' value: 1 }");
  EXPECT_GT(PlanAndReplay(request).block_dim(), 0);
}

TEST(ChipTraps, ABarrierNeverSpansMoreThanThePhysicalCores) {
  v1::TileRequest request = Trap("96_cores_two_stages");
  EXPECT_THAT(SharedEngine().Tile(request).status().message(), HasSubstr("would hang"));
  request.clear_options();
  const v1::Plan plan = PlanAndReplay(request);
  EXPECT_EQ(plan.variant(), "reduce_split");
  EXPECT_LE(plan.block_dim(), 48);
}

TEST(ChipTraps, IndicesThatTheLaunchWroteAreReadPastTheCache) {
  EXPECT_THAT(ProgramOf(Trap("index_read_from_workspace")), HasSubstr("\"refresh\":true"));
}

}  // namespace
}  // namespace tilesmith::test
