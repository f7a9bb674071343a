// Right programs for cube cores alone, with each rule broken in turn.
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "tests/core/replay/assemble.h"

namespace tilesmith::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// z = a b + bias, for [20, 40] by [40, 24]. Two cores take 17 and 3 rows, and K in 32 and 8.
constexpr const char* kLinear = R"(
  platform { soc: '910B2' }
  kernel { graph {
    inputs { name: 'a' dtype: 'float16' shape: [20, 40] }
    inputs { name: 'b' dtype: 'float16' shape: [40, 24] }
    inputs { name: 'bias' dtype: 'SUM' shape: [24] }
    nodes { op: 'MatMul' inputs: ['a', 'b'] to: 'SUM' output: 'y' }
    nodes { op: 'Add' inputs: ['y', 'bias'] output: 'z' } outputs: 'z' } }
  ---
  cores: CORES_CUBE
  tensors { name: 'a' role: ROLE_INPUT position: 0 dtype: 'float16' elements: '800' }
  tensors { name: 'b' role: ROLE_INPUT position: 1 dtype: 'float16' elements: '960' }
  tensors { name: 'bias' role: ROLE_INPUT position: 2 dtype: 'SUM' elements: '24' }
  tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: 'SUM' elements: '480' }
  buffers { name: 'a1' position: POSITION_A1 bytes: '8192' copies: '1' }
  buffers { name: 'b1' position: POSITION_B1 offset_bytes: '8192' bytes: '8192' copies: '1' }
  buffers { name: 'c1' position: POSITION_C1 offset_bytes: '16384' bytes: '128' copies: '1' }
  buffers { name: 'a2' position: POSITION_A2 bytes: '4096' copies: '1' }
  buffers { name: 'b2' position: POSITION_B2 bytes: '4096' copies: '1' }
  buffers { name: 'c2' position: POSITION_C2 bytes: '128' copies: '1' }
  buffers { name: 'co' position: POSITION_CO1 bytes: '4096' copies: '1' }
  tiles { name: 'la' dtype: 'float16' buffer: 'a1' bytes: '8192' matrix { rows: '32' columns: '64' } }
  tiles { name: 'lb' dtype: 'float16' buffer: 'b1' bytes: '8192' matrix { rows: '64' columns: '32' } }
  tiles { name: 'lc' dtype: 'SUM' buffer: 'c1' bytes: '128' matrix { rows: '1' columns: '32' } }
  tiles { name: 'left' dtype: 'float16' buffer: 'a2' bytes: '4096' }
  tiles { name: 'right' dtype: 'float16' buffer: 'b2' bytes: '4096' }
  tiles { name: 'table' dtype: 'SUM' buffer: 'c2' bytes: '128' }
  tiles { name: 'sums' dtype: 'SUM' buffer: 'co' bytes: '4096' }
  stages { cube_steps { branch { condition: '1'
    steps { define { name: 'rows' value: 'core == 0 ? 17 : 3' } }
    steps { matrix_load { tensor: 'a' tensor_offset: 'core * 17 * 40' tensor_pitch: '40' tile: 'la' rows: 'rows' columns: '40' } }
    steps { matrix_load { tensor: 'b' tensor_pitch: '24' tile: 'lb' rows: '40' columns: '24' } }
    steps { matrix_load { tensor: 'bias' tile: 'lc' rows: '1' columns: '24' } }
    pass(MTE2 MTE1)
    steps { matrix_move { source: 'lc' target: 'table' extent: '32' depth: '1' } }
    steps { loop { index: 'i' begin: '0' end: '2'
      steps { define { name: 'k' value: 'min(40 - 32 * i, 32)' } }
      steps { matrix_move { source: 'la' target: 'left' first_depth: '32 * i' extent: '32' depth: 'k' } }
      steps { matrix_move { source: 'lb' target: 'right' first_depth: '32 * i' extent: '32' depth: 'k' transposed: true } }
      pass(MTE1 M)
      steps { multiply { sums: 'sums' left: 'left' right: 'right' m: '32' n: '32' k: 'k' starts: 'i == 0' bias: 'table' } }
      pass(M MTE1) } }
    pass(M FIX)
    steps { matrix_store { tensor: 'z' tensor_offset: 'core * 17 * 24' tensor_pitch: '24' tile: 'sums' tile_rows: '32' rows: 'rows' columns: '24' } }
  } } })";

std::string Linear(const std::string& dtype = "float16") {
  return absl::StrReplaceAll(kLinear,
                             {{"float16", dtype}, {"SUM", dtype == "int8" ? "int32" : "float32"}});
}

// The graph's input is A's transpose.
Edits TransposingA() {
  return {{"name: 'a' dtype: 'float32' shape: [20, 40] }",
           "name: 'at' dtype: 'float32' shape: [40, 20] } "
           "nodes { op: 'Transpose' inputs: 'at' output: 'a' }"},
          {"'core * 17 * 40' tensor_pitch: '40' tile: 'la' rows: 'rows' columns: '40'",
           "'core * 17' tensor_pitch: '20' tile: 'la' rows: '40' columns: 'rows'"},
          {"rows: '32' columns: '64'", "rows: '64' columns: '32'"},
          {"depth: 'k' }", "depth: 'k' transposed: true }"}};
}

TEST(CubePrograms, RunOnEveryDTypeAndBothLayoutsOfL0A) {
  for (const char* soc : {"910B2", "950PR_9579"}) {
    for (const char* dtype : {"float16", "bfloat16", "int8", "float32"}) {
      const Edits edits = {{"910B2", soc}};
      EXPECT_THAT(Assemble(Linear(dtype), 2, edits).Verdict(),
                  StartsWith("ok: ran 8 transfers and 14 calls on 2 cube cores with 3 sets"))
          << soc << " " << dtype;
    }
  }
  EXPECT_THAT(Assemble(Linear(), 2).Verdict(kRangesOnly), StartsWith("by ranges"));
}

TEST(CubePrograms, StoreWithReluAndRounding) {
  const Edits edits = {{"outputs: 'z'",
                        "nodes { op: 'Relu' inputs: 'z' output: 'r' } "
                        "nodes { op: 'Cast' inputs: 'r' to: 'bfloat16' output: 'w' } outputs: 'w'"},
                       {"'float32' elements: '480'", "'bfloat16' elements: '480'"}};
  ExpectFaults(Linear(), 2, {{edits, "but the graph gives"}});
  Edits with_relu = edits;
  with_relu.emplace_back("tile_rows:", "relu: true tile_rows:");
  EXPECT_THAT(Assemble(Linear(), 2, with_relu).Verdict(), StartsWith("ok"));
}

TEST(CubePrograms, ATransposedFloat32NeedsAPaddedDepth) {
  Edits padded = TransposingA();
  padded.emplace_back("starts:", "pads_depth: true starts:");
  EXPECT_THAT(Assemble(Linear("float32"), 2, padded).Verdict(), StartsWith("ok"));
  Edits on_950 = padded;
  on_950.emplace_back("910B2", "950PR_9579");
  ExpectFaults(Linear("float32"), 2,
               {{TransposingA(), "poison reaches|but the graph gives"},
                {on_950, "the chip has no padsDepth"}});
}

TEST(CubePrograms, WrongSumsAndGarbageAreSeen) {
  ExpectFaults(
      Linear(), 2,
      {{{{"k: 'k'", "k: 'k - i'"}}, R"(store sums to z\) on cube core 0: .* but the graph gives)"},
       {{{"'i == 0'", "'1'"}}, "but the graph gives"},
       {{{" bias: 'table'", ""}}, "but the graph gives"},
       {{{"'i == 0'", "'0'"}}, "poison reaches .* read sums where this stage had written nothing"},
       // A's last block is padded with zeros, but B has no more rows.
       {{{"k: 'k'", "k: 'k + i'"}}, "poison reaches .*move lb to right.* read lb where"},
       {{{"tile: 'la' rows: 'rows'", "tile: 'la' rows: 'rows - 1'"}}, "poison reaches bytes .1536"},
       {{{"tile_rows: '32' rows: 'rows'", "tile_rows: 'core == 0 ? 32 : 16' rows: 'rows'"}},
        "poison reaches|but the graph gives"},
       {{{"pass(MTE2 MTE1)", "pass(MTE2 MTE1) steps { advance: 'b1' }"}}, "given up by"}});
}

TEST(CubePrograms, AClearedTileHoldsZerosOnceItsFillHasEnded) {
  const auto clearing = [](const std::string& then) {
    return Edits{{"k: 'k'", "k: 'k + 8 * i'"},
                 {"steps { matrix_load { tensor: 'b'",
                  "steps { matrix_clear: 'lb' } " + then + " steps { matrix_load { tensor: 'b'"}};
  };
  EXPECT_THAT(Assemble(Linear(), 2, clearing("barrier(MTE2)")).Verdict(), StartsWith("ok"));
  ExpectFaults(Linear(), 2, {{clearing(""), "race: it writes L1 bytes .* while .*clear lb"}});
}

TEST(CubePrograms, EveryScopeHasItsBounds) {
  const auto on = [](const std::string& sizes) { return Edits{{"'910B2'", "'910B2' " + sizes}}; };
  ExpectFaults(
      Linear(), 2,
      {{on("l1_bytes: 16384"), "buffer c1: .* overflow the 16384 B of L1"},
       {on("l0a_bytes: 2048"), "overflow the 2048 B of L0A"},
       {on("l0b_bytes: 2048"), "overflow the 2048 B of L0B"},
       {on("l0c_bytes: 2048"), "overflow the 2048 B of L0C"},
       {on("bt_bytes: 64"), "overflow the 64 B of BT"},
       {on("cube_cores: 1"), "beyond the 1 cores allowed"},
       {{{"offset_bytes: '8192'", "offset_bytes: '8160'"}}, "overlaps a1 in L1 bytes"},
       {{{"CO1 bytes: '4096'", "CO1 bytes: '4608'"}}, "not whole blocks of 1024 B"},
       {{{"'a2' bytes: '4096'", "'a2' bytes: '1536'"}}, "writes 2048 B of left in L0A, which has"},
       {{{"'b2' bytes: '4096'", "'b2' bytes: '1536'"}}, "writes 2048 B of right in L0B"},
       {{{"'co' bytes: '4096'", "'co' bytes: '3072'"}}, "writes 4096 B of sums in L0C"},
       {{{"'c2' bytes: '128'", "'c2' bytes: '64'"}}, "writes 128 B of table in BT"},
       {{{"k: 'k'", "k: '80'"}}, "reads 5120 B of left"},
       {{{"tile_rows: '32'", "tile_rows: '48'"}}, "reads 6144 B of sums"},
       {{{"tile: 'lb' rows", "tile: 'lb' tile_row: '25' rows"}}, "leave the 64 x 32 of lb in L1"},
       {{{"rows: '64' columns: '32'", "rows: '144' columns: '32'"}}, "leave its 8192 B"},
       {{{"rows: '32' columns: '64'", "rows: '32' columns: '32'"}}, "leave the 32 x 32 of la"},
       {{{"'32 * i' extent", "'64 * i' extent"}},
        R"(i = 1: 32 x 16 elements from \(0, 64\) leave)"},
       {{{"tensor_pitch: '40'", "tensor_pitch: '41'"}}, "cube core 1: .* leave the tensor's 800"}},
      kRangesOnly);
}

TEST(CubePrograms, StepsHaveOnlyTheFormsOfTheInstructions) {
  ExpectFaults(
      Linear(), 2,
      {{{{"rows: '64' columns: '32'", "rows: '40' columns: '32'"}}, "not whole fractals"},
       {{{" matrix { rows: '64' columns: '32' }", ""}}, "a tile in L1 has a matrix layout"},
       {{{"'32 * i' extent", "'24 * i' extent"}}, "firstDepth is 24, which is no multiple of 16"},
       {{{"extent: '32' depth: 'k'", "extent: '24' depth: 'k'"}}, "extent is 24"},
       {{{"m: '32'", "m: 'rows'"}}, "its m is 17"},
       {{{"k: 'k'", "k: '4096'"}}, "the instruction takes 4095"},
       {{{"k: 'k'", "k: '0'"}}, "an extent of 0"},
       {{{"depth: '1'", "depth: '2'"}}, "the bias table takes only"},
       {{{"'sums' dtype: 'float32'", "'sums' dtype: 'int32'"}}, "cannot multiply float16 by"},
       {{{"'left' dtype: 'float16'", "'left' dtype: 'bfloat16'"}}, "turn float16 into bfloat16"},
       {{{"left: 'left'", "left: 'right'"}}, "cannot use right there, which is in L0B"},
       {{{"tile_rows: '32'", "tile_rows: '16'"}}, "stores 17 rows of a tile that has 16"},
       {{{"tensor_pitch: '24' tile: 'sums'", "tensor_pitch: '23' tile: 'sums'"}}, "23 apart"},
       {{{"'core * 17 * 24'", "'core * 16 * 24'"}}, "written twice"},
       {{{"pass(M FIX)", "pass(M V)"}}, "no pipe of a cube core"},
       {{{"pass(M FIX)", "signal(FIX 0)"}}, "only a mixed kernel"},
       {{{"CORES_CUBE", "CORES_VECTOR"}}, "in L1, which the kernel's cores lack"},
       {{{"CORES_CUBE", "CORES_CUBE stages {}"}}, "has one stage"},
       {{{"stages { cube_steps", "stages { steps"}}, "a kind of core that the kernel lacks"},
       {{{"stages { cube_steps", "stages { steps"}, {"CORES_CUBE", "CORES_MIXED"}},
        "for the other kind of core"}},
      kRangesOnly);
  ExpectFaults(
      Linear("int8"), 2,
      {{{{"'32 * i' extent", "'16 * i' extent"}}, "multiple of 32"},
       {{{"'32' depth: 'k' transposed", "'16' depth: 'k' transposed"}}, "less than a square of 32"},
       {{{"'32' depth: 'k' transposed", "'48' depth: 'k' transposed"}},
        "32 x 64 elements from .* leave the 64 x 32"}});
}

TEST(CubePrograms, EveryPairOfPipesNeedsItsFlag) {
  for (const replay::Effort& effort : {replay::Effort(), kRangesOnly}) {
    ExpectFaults(Linear(), 2,
                 {{{{"pass(MTE2 MTE1)", ""}}, "race: it reads L1 .* on MTE1 while .* on MTE2"},
                  {{{"pass(MTE1 M)", ""}}, "race: it reads L0A .* on M while .* on MTE1"},
                  {{{"pass(M MTE1)", ""}}, "i = 1: race: it writes L0A .* still read them on M"},
                  {{{"pass(M FIX)", ""}}, "race: it reads L0C .* on FIX while .* on M"},
                  {{{"pass(M MTE1)", "set(M MTE1 5)"}}, "no flag 5 of M_MTE1: the chip has 5"},
                  {{{"pass(M MTE1)", "set(M MTE1 5)"}, {"910B2", "950PR_9579"}}, "the chip has 5"},
                  {{{"pass(M FIX)", "pass(M FIX) set(FIX M 0)"}}, "cube core 0: .* left set"}},
                 effort);
  }
}

// One core walks five groups, and then a sixth that zeroes the rest.
constexpr const char* kExperts = R"(
  platform { soc: '910B2' }
  kernel { graph {
    inputs { name: 'x' dtype: 'float16' shape: [16, 16] }
    inputs { name: 'w' dtype: 'float16' shape: [5, 16, 16] }
    inputs { name: 'ends' dtype: 'int64' shape: [5] }
    nodes { op: 'GroupedMatMul' inputs: ['x', 'w', 'ends'] output: 'z' } outputs: 'z' } }
  ---
  cores: CORES_CUBE
  tensors { name: 'x' role: ROLE_INPUT position: 0 dtype: 'float16' elements: '256' }
  tensors { name: 'w' role: ROLE_INPUT position: 1 dtype: 'float16' elements: '1280' }
  tensors { name: 'ends' role: ROLE_INPUT position: 2 dtype: 'int64' elements: '5' }
  tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: 'float16' elements: '256' }
  buffers { name: 'l1' position: POSITION_A1 bytes: '1024' copies: '1' }
  buffers { name: 'a2' position: POSITION_A2 bytes: '512' copies: '1' }
  buffers { name: 'b2' position: POSITION_B2 bytes: '512' copies: '1' }
  buffers { name: 'co' position: POSITION_CO1 bytes: '1024' copies: '1' }
  tiles { name: 'la' dtype: 'float16' buffer: 'l1' bytes: '512' matrix { rows: '16' columns: '16' } }
  tiles { name: 'lb' dtype: 'float16' buffer: 'l1' offset_bytes: '512' bytes: '512' matrix { rows: '16' columns: '16' } }
  tiles { name: 'left' dtype: 'float16' buffer: 'a2' bytes: '512' }
  tiles { name: 'right' dtype: 'float16' buffer: 'b2' bytes: '512' }
  tiles { name: 'sums' dtype: 'float32' buffer: 'co' bytes: '1024' }
  stages { cube_steps { loop { index: 'g' begin: '0' end: '6'
    carried { name: 'first' initial: '0' next: 'end' }
    steps { read { name: 'given' tensor: 'ends' offset: 'g' condition: 'g < 5' } }
    steps { define { name: 'end' value: 'g < 5 ? min(max(given, first), 16) : 16' } }
    steps { branch { condition: 'end > first'
      steps { matrix_clear: 'la' } steps { matrix_clear: 'lb' } barrier(MTE2)
      steps { branch { condition: 'g < 5'
        steps { matrix_load { tensor: 'x' tensor_offset: 'first * 16' tensor_pitch: '16' tile: 'la' rows: 'end - first' columns: '16' } }
        steps { matrix_load { tensor: 'w' tensor_offset: 'g * 256' tensor_pitch: '16' tile: 'lb' rows: '16' columns: '16' } } } }
      pass(MTE2 MTE1)
      steps { matrix_move { source: 'la' target: 'left' extent: '16' depth: '16' } }
      steps { matrix_move { source: 'lb' target: 'right' extent: '16' depth: '16' transposed: true } }
      pass(MTE1 M)
      steps { multiply { sums: 'sums' left: 'left' right: 'right' m: '16' n: '16' k: '16' starts: '1' } }
      pass(M FIX)
      steps { matrix_store { tensor: 'z' tensor_offset: 'first * 16' tensor_pitch: '16' tile: 'sums' tile_rows: '16' rows: 'end - first' columns: '16' } }
      pass(FIX MTE2) } } } } })";

TEST(CubePrograms, ExpertsMustSurviveAnyEnds) {
  EXPECT_THAT(Assemble(kExperts, 1).Verdict(), StartsWith("ok"));
  EXPECT_THAT(Assemble(kExperts, 1).Verdict(kRangesOnly), HasSubstr("written once"));
  ExpectFaults(
      kExperts, 1,
      {{{{"min(max(given, first), 16)", "max(given, first)"}}, "extreme inputs: .* leave"},
       {{{"max(given, first)", "max(given, 0)"}}, "extreme inputs: .* written twice"},
       {{{"end: '6'", "end: '5'"}}, "positive inputs: .* never written"},
       {{{"'g * 256'", "'min(g, 3) * 256'"}}, "but the graph gives"},
       {{{" condition: 'g < 5' }", " }"}}, "element 5 is not among the 5 of ends"},
       {{{"next: 'end' }", "next: 'end' } carried { name: 'b' initial: '0' next: 'first' }"}},
        "the next b names another carried number"}});
  ExpectFaults(kExperts, 1, {{{{"next: 'end'", "next: '0'"}}, "written twice"}}, kRangesOnly);
}

}  // namespace
}  // namespace tilesmith::test
