// A right program for groups of a cube core and two vector cores, with each flag between them
// broken in turn.
#include <string>

#include "gmock/gmock.h"
#include "tests/core/replay/assemble.h"

namespace tilesmith::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// z = |a b|. Each of two groups takes 20 blocks of 16 x 16, through a ring of two slots. Core flag
// 0 says that a slot is full, and 1 that it is free.
constexpr const char* kRing = R"(
  platform { soc: '910B2' }
  kernel { graph {
    inputs { name: 'a' dtype: 'float16' shape: [640, 16] }
    inputs { name: 'b' dtype: 'float16' shape: [16, 16] }
    nodes { op: 'MatMul' inputs: ['a', 'b'] to: 'float32' output: 'y' }
    nodes { op: 'Abs' inputs: 'y' output: 'z' } outputs: 'z' } }
  ---
  cores: CORES_MIXED
  definitions { name: 'slots' value: '2' }
  tensors { name: 'a' role: ROLE_INPUT position: 0 dtype: 'float16' elements: '10240' }
  tensors { name: 'b' role: ROLE_INPUT position: 1 dtype: 'float16' elements: '256' }
  tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: 'float32' elements: '10240' }
  tensors { name: 'ring' role: ROLE_WORKSPACE dtype: 'float32' elements: '2 * slots * 256' }
  buffers { name: 'l1' position: POSITION_A1 bytes: '1024' copies: '1' }
  buffers { name: 'a2' position: POSITION_A2 bytes: '512' copies: '1' }
  buffers { name: 'b2' position: POSITION_B2 bytes: '512' copies: '1' }
  buffers { name: 'co' position: POSITION_CO1 bytes: '1024' copies: '1' }
  buffers { name: 'in' position: POSITION_VECIN bytes: '512' copies: '1' }
  tiles { name: 'la' dtype: 'float16' buffer: 'l1' bytes: '512' matrix { rows: '16' columns: '16' } }
  tiles { name: 'lb' dtype: 'float16' buffer: 'l1' offset_bytes: '512' bytes: '512' matrix { rows: '16' columns: '16' } }
  tiles { name: 'left' dtype: 'float16' buffer: 'a2' bytes: '512' }
  tiles { name: 'right' dtype: 'float16' buffer: 'b2' bytes: '512' }
  tiles { name: 'sums' dtype: 'float32' buffer: 'co' bytes: '1024' }
  tiles { name: 't' dtype: 'float32' buffer: 'in' bytes: '512' }
  stages {
    cube_steps { loop { index: 'i' begin: '0' end: '20'
      steps { matrix_load { tensor: 'a' tensor_offset: '(core * 20 + i) * 256' tensor_pitch: '16' tile: 'la' rows: '16' columns: '16' } }
      steps { matrix_load { tensor: 'b' tensor_pitch: '16' tile: 'lb' rows: '16' columns: '16' } }
      pass(MTE2 MTE1)
      steps { matrix_move { source: 'la' target: 'left' extent: '16' depth: '16' } }
      steps { matrix_move { source: 'lb' target: 'right' extent: '16' depth: '16' transposed: true } }
      pass(MTE1 M)
      steps { multiply { sums: 'sums' left: 'left' right: 'right' m: '16' n: '16' k: '16' starts: '1' } }
      pass(M FIX)
      steps { branch { condition: 'i >= slots' await(1) } }
      steps { matrix_store { tensor: 'ring' tensor_offset: '(core * slots + i % slots) * 256' tensor_pitch: '16' tile: 'sums' tile_rows: '16' rows: '16' columns: '16' } }
      signal(FIX 0) pass(FIX MTE2) } }
    steps { loop { index: 'j' begin: '0' end: '20'
      await(0)
      steps { load { tensor: 'ring' tensor_offset: '(core / 2 * slots + j % slots) * 256 + core % 2 * 128' tile: 't' rows: '1' row_elements: '128' } }
      steps { branch { condition: 'j + slots < 20' signal(MTE2 1) } }
      pass(MTE2 V)
      steps { call { op: 'Abs' extents: '128' outputs { tile: 't' strides: '1' } inputs { view { tile: 't' strides: '1' } } } }
      pass(V MTE3)
      steps { store { tensor: 'z' tensor_offset: '(core / 2 * 20 + j) * 256 + core % 2 * 128' tile: 't' rows: '1' row_elements: '128' } }
      pass(MTE3 MTE2) } } })";

Edits Slots(const std::string& count) { return {{"value: '2'", "value: '" + count + "'"}}; }

TEST(MixedPrograms, PassBlocksThroughARing) {
  EXPECT_THAT(Assemble(kRing, 2).Verdict(),
              StartsWith("ok: ran 280 transfers and 200 calls on 2 cube cores and 4 vector cores"));
  EXPECT_THAT(Assemble(kRing, 2, Slots("1")).Verdict(), StartsWith("ok"));
  EXPECT_THAT(Assemble(kRing, 2, Slots("15")).Verdict(), StartsWith("ok"));
  EXPECT_THAT(Assemble(kRing, 2).Verdict(kRangesOnly), HasSubstr("once; values were not checked"));
  EXPECT_THAT(Assemble(kRing, 2).Verdict({.operations = 6000}), StartsWith("by ranges: too long"));
}

TEST(MixedPrograms, RacesThroughWorkspaceAreCaughtWithOrWithoutData) {
  for (const replay::Effort& effort : {replay::Effort(), kRangesOnly}) {
    ExpectFaults(
        kRing, 2,
        {{{{"signal(FIX 0)", "signal(M 0)"}},
          R"(load t from ring\) on vector core 0, j = 0: race: it reads workspace bytes \[0, 512\) on MTE2 while .*cubeSteps.* may still write them on FIX of the group's cube core)"},
         {{{"signal(MTE2 1)", "signal(V 1)"}},
          "cube core 0, i = 2: race: it writes workspace .* still read them on MTE2 of the group's "
          "first vector core"},
         {{{"i >= slots", "i > slots"}, {"j + slots < 20", "j + slots < 19"}},
          "race: it reads workspace .* may still write"},
         {{{"core * slots + i", "i"}, {"core / 2 * slots + j", "j"}},
          "written by group . and .* by group . in the same stage|twice, first by group 0"},
         {{{"core / 2 * slots + j", "j"}},
          "by group 0 and read by group 1|which group 0 writes in the same stage"}},
        effort);
  }
}

TEST(MixedPrograms, FlagsBetweenCoresMustPairAndStayWithinTheirLimits) {
  for (const replay::Effort& effort : {replay::Effort(), kRangesOnly}) {
    ExpectFaults(
        kRing, 2,
        {{{{"i >= slots", "1"}},
          R"(deadlock: .*wait core flag 1\) on cube core 0, i = 0 waits; .*wait core flag 0\) on vector core 0, j = 0 waits)"},
         // One vector core's set is not enough.
         {{{"j + slots < 20", "j + slots < 20 && (core != 3 || j < 17)"}},
          "deadlock: .* cube core 1, i = 19 waits; .* vector core 2, j = 19 waits"},
         {{{"index: 'j' begin: '0' end: '20'", "index: 'j' begin: '0' end: '21'"}},
          "deadlock: cube core 0 has ended the stage; .* j = 20 waits"},
         {{{"j + slots < 20", "1"}}, R"(end of stages\[0\] on group 0: core flag 1 is left at 2)"},
         {Slots("16"), "i = 15: core flag 0 may count past 15"},
         {{{"signal(MTE2 1)", "signal(MTE2 0)"}}, "both kinds of core set core flag 0"},
         {{{"signal(FIX 0)", "signal(FIX 0) signal(M 0)"}}, "two pipes set core flag 0"},
         {{{"signal(FIX 0)", "signal(FIX 8)"}}, "only the core flags 0 to 7"},
         {{{"signal(FIX 0)", "signal(MTE3 0)"}}, "no pipe of a cube core"},
         {{{"await(0)", "await(0) steps { advance: 'l1' }"}}, "l1 is no queue of this core"},
         {{{"'910B2'", "'910B2' vector_cores: 3"}}, "2 groups need more than the chip's 3"}},
        effort);
  }
}

// The vector cores set flag 2 on MTE2, and the cube core takes each count before its next store.
TEST(MixedPrograms, ACounterIsJudgedByWhatIsKnownAndNotByOneTiming) {
  const Edits paced = {{"pass(MTE2 V)", "signal(MTE2 2) pass(MTE2 V)"},
                       {"pass(FIX MTE2)", "await(2) pass(FIX MTE2)"}};
  EXPECT_THAT(Assemble(kRing, 2, paced).Verdict(), StartsWith("ok"));
  // Here the cube core signals 20 times on flag 2. The vector cores do take each count in step, but
  // after their last set that the cube core waits for, so it cannot know.
  const Edits unknown = {{"signal(FIX 0)", "signal(FIX 0) signal(FIX 2)"},
                         {"value: '2'", "value: '15'"},
                         {"pass(MTE2 V)", "await(2) pass(MTE2 V)"}};
  ExpectFaults(kRing, 2, {{unknown, "cube core 0, i = 15: core flag 2 may count past 15"}});
}

}  // namespace
}  // namespace tilesmith::test
