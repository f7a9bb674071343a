// A right double-buffered program, with each part of its synchronisation broken in turn.
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "tests/core/replay/assemble.h"

namespace tilesmith::test {
namespace {

using testing::StartsWith;

// z = -|x|, in two stages of three tiles for each core. The queues are primed before the first
// stage and drained after the last, and each stage leaves them at the other copy.
std::string Pipelined() {
  const auto nest = [](const std::string& first) {
    return "steps { loop { index: 'i' begin: '" + first + "' end: '" + first + R"( + 3'
      wait(V MTE2 0 in)
      steps { load { tensor: 'x' tensor_offset: 'core * 384 + i * 64' tile: 'a' rows: '1' row_elements: '64' } }
      set(MTE2 V 0 in) wait(MTE2 V 0 in)
      steps { call { op: 'Abs' extents: '64' outputs { tile: 't' strides: '1' }
                     inputs { view { tile: 'a' strides: '1' } } } }
      set(V MTE2 0 in) barrier(V) wait(MTE3 V 0 out)
      steps { call { op: 'Neg' extents: '64' outputs { tile: 'b' strides: '1' }
                     inputs { view { tile: 't' strides: '1' } } } }
      set(V MTE3 0 out) wait(V MTE3 0 out)
      steps { store { tensor: 'z' tensor_offset: 'core * 384 + i * 64' tile: 'b' rows: '1' row_elements: '64' } }
      set(MTE3 V 0 out) barrier(V) steps { advance: 'in' } steps { advance: 'out' } } })";
  };
  const auto for_each_copy = [](const std::string& steps) {
    return "steps { loop { index: 'copy' begin: '0' end: '2' " + steps +
           " steps { advance: 'out' } steps { advance: 'in' } } }";
  };
  return R"(
    platform { soc: '910B2' }
    kernel { graph { inputs { name: 'x' dtype: 'float32' shape: [768] }
      nodes { op: 'Abs' inputs: 'x' output: 'y' } nodes { op: 'Neg' inputs: 'y' output: 'z' }
      outputs: 'z' } }
    ---
    tensors { name: 'x' role: ROLE_INPUT position: 0 dtype: 'float32' elements: '768' }
    tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: 'float32' elements: '768' }
    buffers { name: 'in' position: POSITION_VECIN bytes: '256' copies: '2' }
    buffers { name: 'out' position: POSITION_VECOUT offset_bytes: '512' bytes: '256' copies: '2' }
    buffers { name: 'calc' position: POSITION_VECCALC offset_bytes: '1024' bytes: '256' copies: '1' }
    tiles { name: 'a' dtype: 'float32' buffer: 'in' bytes: '256' }
    tiles { name: 'b' dtype: 'float32' buffer: 'out' bytes: '256' }
    tiles { name: 't' dtype: 'float32' buffer: 'calc' bytes: '256' }
    stages { )" +
         for_each_copy("set(V MTE2 0 in) set(MTE3 V 0 out)") + nest("0") + " } stages { " +
         nest("3") + for_each_copy("wait(V MTE2 0 in) wait(MTE3 V 0 out)") + " }";
}

TEST(Synchronisation, PassesAPipelineWhoseFlagsOutlastAStage) {
  EXPECT_THAT(Assemble(Pipelined(), 2).Verdict(), StartsWith("ok"));
  EXPECT_THAT(Assemble(Pipelined(), 2, {{"copies: '2'", "copies: '1'"}, {"end: '2'", "end: '1'"}})
                  .Verdict(),
              StartsWith("ok"));
  EXPECT_THAT(Assemble(Pipelined(), 2, {{"'910B2'", "'950PR_9579'"}, {"barrier(V)", ""}}).Verdict(),
              StartsWith("ok"));
}

TEST(Synchronisation, CatchesRacesAndMisusedFlagsWithOrWithoutData) {
  const auto without = [](const std::string& flag) {
    return Edits{{"set(" + flag + ")", ""}, {"wait(" + flag + ")", ""}};
  };
  for (const replay::Effort& effort : {replay::Effort(), kRangesOnly}) {
    ExpectFaults(
        Pipelined(), 2,
        {{without("MTE2 V 0 in"),
          R"(Abs into t\) on core 0, i = 0: race: it reads UB bytes \[0, 256\) on V while .*load a from x\) may still write them on MTE2)"},
         {without("V MTE2 0 in"), "i = 2: race: it writes .* on MTE2 while .*Abs.* may still read"},
         {without("V MTE3 0 out"), "race: it reads .* on MTE3 while .*Neg.* may still write"},
         {without("MTE3 V 0 out"), "i = 2: race: it writes .* on V while .*store.* still read"},
         {{{"barrier(V) wait", "wait"}}, "race: it reads .* on V while .*Abs.* write them on V"},
         {{{"barrier(V) steps", "steps"}}, "i = 1: race: it writes .* while .*Neg.* them on V"},
         {{{"set(V MTE2 0 in) set(MTE3", "set(MTE3"}},
          "it hangs: nothing has set flag 0 of V_MTE2"},
         {{{"wait(V MTE2 0 in) wait(MTE3", "wait(MTE3"}},
          "at the end on core 0: flag 0 of V_MTE2 is left set"},
         {{{"wait(MTE2 V 0 in)", "set(MTE2 V 0 in)"}}, "set again, with no wait since"},
         {{{"MTE2 V 0 in", "MTE2 V 0"}}, "i = 1: flag 0 of MTE2_V may be set again before"},
         {{{"MTE2 V 0 in", "MTE2 V 7 in"}}, "no flag 8 of MTE2_V: the chip has 8"},
         {{{"MTE2 V 0 in", "V V 0 in"}}, "must join two pipes"}},
        effort);
  }
}

TEST(Synchronisation, OrdersTwoLoadsOnlyIfTheyShareABlock) {
  const auto split = [](const std::string& first, const std::string& between) {
    return Edits{{"tile: 'a' rows: '1' row_elements: '64' } }",
                  "tile: 'a' rows: '1' row_elements: '" + first + "' } } " + between +
                      " steps { load { tensor: 'x' tensor_offset: 'core * 384 + i * 64 + 32' "
                      "tile: 'a' tile_offset: '32' rows: '1' row_elements: '32' } }"}};
  };
  EXPECT_THAT(Assemble(Pipelined(), 2, split("32", "")).Verdict(), StartsWith("ok"));
  EXPECT_THAT(Assemble(Pipelined(), 2, split("33", "barrier(MTE2)")).Verdict(), StartsWith("ok"));
  ExpectFaults(Pipelined(), 2, {{split("33", ""), R"(race: it writes UB bytes \[128, 160\))"}});
}

TEST(Synchronisation, ABarrierAcrossCoresMustBeOneThatTheChipHas) {
  const auto on = [](const std::string& soc, const std::string& barrier) {
    return Edits{{"'910B2'", soc},
                 {"row_elements:", "whole_blocks: true row_elements:"},
                 {"---", "--- " + barrier}};
  };
  const auto software = [](const std::string& elements) {
    return "software_barrier { tensor: 'gate' tile: 't' } tensors { name: 'gate' "
           "role: ROLE_WORKSPACE dtype: 'int32' elements: '" +
           elements + "' }";
  };
  const std::string overlapping =
      "tensors { name: 'w' role: ROLE_WORKSPACE dtype: 'int8' elements: '1' offset_bytes: '63' }";
  EXPECT_THAT(Assemble(Pipelined(), 2, on("'310P3'", software("16"))).Verdict(), StartsWith("ok"));
  ExpectFaults(Pipelined(), 2,
               {{on("'310P3'", ""), "the chip needs a software barrier"},
                {on("'310P3'", software("15")), "it needs 64 B of workspace"},
                {on("'310P3'", software("16") + overlapping), "it overlaps w"},
                {on("'310B1' vector_cores: 2", ""), "hangs on 2 cores"}});
  ExpectFaults(Pipelined(), 49, {{on("'910B2' vector_cores: 64", ""), "hangs on 49 cores"}});
}

}  // namespace
}  // namespace tilesmith::test
