// Programs that go through workspace, or that read indices from device memory.
#include <string>

#include "gmock/gmock.h"
#include "tests/core/replay/assemble.h"

namespace tilesmith::test {
namespace {

using testing::StartsWith;

// Four cores each sum 25 tiles of 1000 into the workspace, and core 0 sums the four.
constexpr const char* kSplitSum = R"(
  platform { soc: '910B2' }
  kernel { graph { inputs { name: 'x' dtype: 'float32' shape: [100000] }
    nodes { op: 'Exp' inputs: 'x' output: 'e' }
    nodes { op: 'ReduceSum' inputs: 'e' output: 'z' } outputs: 'z' } }
  ---
  tensors { name: 'x' role: ROLE_INPUT position: 0 dtype: 'float32' elements: '100000' }
  tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: 'float32' elements: '1' }
  tensors { name: 'w' role: ROLE_WORKSPACE dtype: 'float32' elements: '8' offset_bytes: '480' }
  buffers { name: 'in' position: POSITION_VECIN bytes: '4000' copies: '1' }
  buffers { name: 'out' position: POSITION_VECOUT offset_bytes: '4000' bytes: '32' copies: '1' }
  buffers { name: 'tmp' position: POSITION_VECCALC offset_bytes: '4032' bytes: '8192' copies: '1' }
  tiles { name: 'a' dtype: 'float32' buffer: 'in' bytes: '4000' }
  tiles { name: 's' dtype: 'float32' buffer: 'out' bytes: '32' }
  tiles { name: 'call' dtype: 'uint8' buffer: 'tmp' bytes: '8160' }
  stages {
    steps { call { op: 'Duplicate' extents: '1' outputs { tile: 's' strides: '1' } inputs { value: 0 } } }
    steps { loop { index: 'i' begin: 'core * 25' end: 'core * 25 + 25'
      steps { load { tensor: 'x' tensor_offset: 'i * 1000' tile: 'a' rows: '1' row_elements: '1000' } }
      pass(MTE2 V)
      steps { call { op: 'Exp' extents: '1000' outputs { tile: 'a' strides: '1' }
                     inputs { view { tile: 'a' strides: '1' } } } }
      barrier(V)
      steps { call { op: 'ReduceSum' extents: ['1000'] reduced_axes: 0 accumulate: true
                     outputs { tile: 's' strides: '0' } inputs { view { tile: 'a' strides: '1' } }
                     scratch: 'call' } }
      pass(V MTE2) } }
    pass(V MTE3)
    steps { store { tensor: 'w' tensor_offset: 'core' tile: 's' rows: '1' row_elements: '1' } }
  } stages {
    steps { branch { condition: 'core == 0'
      steps { load { tensor: 'w' tile: 'a' rows: '1' row_elements: '8' } }
      pass(MTE2 V)
      steps { call { op: 'ReduceSum' extents: 'cores' reduced_axes: 0 scratch: 'call'
                     outputs { tile: 's' strides: '0' } inputs { view { tile: 'a' strides: '1' } } } }
      pass(V MTE3)
      steps { store { tensor: 'z' tile: 's' rows: '1' row_elements: '1' } } } } })";

TEST(GraphReplay, PassesAReassociatedSumAndPoisonThatReachesNoResult) {
  EXPECT_THAT(Assemble(kSplitSum, 4).Verdict(), StartsWith("ok"));
}

TEST(GraphReplay, CatchesOneTermDroppedOrDoubledAmong100000) {
  const Edits plain = {{"op: 'Exp'", "op: 'Neg'"}};
  const std::string again = R"(
    barrier(V)
    steps { call { op: 'ReduceSum' extents: 'core == 1' reduced_axes: 0 accumulate: true
                   outputs { tile: 's' strides: '0' } inputs { view { tile: 'a' strides: '1' } }
                   scratch: 'call' } } set(V MTE3 1) wait(V MTE3 1)
    steps { store { tensor: 'w')";
  const std::string fault = "on signed inputs: .* output 0 .* but the graph gives";
  ExpectFaults(kSplitSum, 4,
               {{{plain[0], {"['1000']", "['1000 - (i == 7)']"}}, fault},
                {{plain[0], {"steps { store { tensor: 'w'", again}}, fault},
                {{{"['1000']", "['1000 - (i == 7)']"}}, "but the graph gives .* to "}});
}

TEST(GraphReplay, CatchesMisuseOfScratchAndWorkspace) {
  ExpectFaults(kSplitSum, 4,
               {{{{"extents: 'cores'", "extents: '5'"}},
                 "device memory that nothing had written .*byte 496"},
                {{{"'480'", "'484'"}}, "the kernel 516 more"},
                {{{"buffer: 'out'", "buffer: 'tmp'"}}, "scratch call overlaps s"},
                {{{"op: 'Exp' extents", "op: 'Exp' scratch: 's' extents"},
                  {"pass(MTE2 V)", "pass(MTE2 V) barrier(V)"}},
                 "used as scratch by .*Exp into a"},
                {{{"'s' strides: '0'", "'a' strides: '1'"}}, "a place of its own"},
                {{{"inputs { value: 0 }", "inputs { value: 1 }"}}, "but the graph gives"}});
  for (const replay::Effort& effort : {replay::Effort(), kRangesOnly}) {
    ExpectFaults(kSplitSum, 4,
                 {{{{"} stages {", "pass(MTE3 MTE2)"}}, "of the workspace.* the same stage"},
                  {{{"tensor_offset: 'core'", "tensor_offset: 'core / 2'"}},
                   R"(bytes \[480, 484\) of the workspace are written .*by core 0)"},
                  {{{"core == 0", "core < 2"}}, "written twice"}},
                 effort);
  }
}

constexpr const char* kRowGather = R"(
  platform { soc: '910B2' }
  kernel { graph { inputs { name: 'table' dtype: 'float16' shape: [1000000000, 16] }
    inputs { name: 'ids' dtype: 'int32' shape: [40] }
    nodes { op: 'Cast' inputs: 'ids' output: 'wide' to: 'int64' }
    nodes { op: 'Gather' inputs: ['table', 'wide'] output: 'z' } outputs: 'z' } }
  ---
  tensors { name: 'table' role: ROLE_INPUT position: 0 dtype: 'float16' elements: '16000000000' }
  tensors { name: 'ids' role: ROLE_INPUT position: 1 dtype: 'int32' elements: '40' }
  tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: 'float16' elements: '640' }
  buffers { name: 'in' position: POSITION_VECIN bytes: '32' copies: '1' }
  tiles { name: 'a' dtype: 'float16' buffer: 'in' bytes: '32' }
  stages { steps { loop { index: 'i' begin: '0' end: '40'
    steps { read { name: 'id' tensor: 'ids' offset: 'i' } }
    steps { define { name: 'row' value: 'id < 0 ? id + 1000000000 : id' } }
    steps { load { tensor: 'table' tensor_offset: 'max(0, min(row, 999999999)) * 16' tile: 'a'
                   rows: '1' row_elements: '16' } }
    pass(MTE2 MTE3)
    steps { store { tensor: 'z' tensor_offset: 'i * 16' tile: 'a' rows: '1' row_elements: '16' } }
    pass(MTE3 MTE2) } } })";

TEST(GraphReplay, GathersFromATableLargerThanMemoryWithNegativeIndices) {
  EXPECT_THAT(Assemble(kRowGather, 1).Verdict(), StartsWith("ok"));
  for (const replay::Effort& effort : {replay::Effort(), kRangesOnly}) {
    ExpectFaults(
        kRowGather, 1,
        {{{{"max(0, min(row, 999999999))", "row"}}, "leave the tensor"},
         {{{"ROLE_INPUT position: 1", "ROLE_WORKSPACE"}}, "without a refresh it may be stale"},
         {{{"offset: 'i' ", "offset: 'i + 1' "}}, "element 40 is not among the 40 of ids"}},
        effort);
  }
  ExpectFaults(kRowGather, 1,
               {{{{"offset: 'i' ", "offset: '39 - i' "}}, "but the graph gives"},
                {{{"id < 0 ? id + 1000000000 : id", "id"}}, "but the graph gives"}});
}

// Two cores each take twenty rows to a cache of eight, so that indices repeat.
constexpr const char* kCacheUpdate = R"(
  platform { soc: '910B2' }
  kernel { graph { inputs { name: 'cache' dtype: 'int16' shape: [8, 16] }
    inputs { name: 'slots' dtype: 'int64' shape: [40, 1] }
    inputs { name: 'rows' dtype: 'int16' shape: [40, 16] strides: ['20', '1'] }
    nodes { op: 'ScatterND' inputs: ['cache', 'slots', 'rows'] output: 'z' }
    outputs: 'z' in_place { key: 'z' value: 'cache' } } }
  ---
  tensors { name: 'slots' role: ROLE_INPUT position: 1 dtype: 'int64' elements: '40' }
  tensors { name: 'rows' role: ROLE_INPUT position: 2 dtype: 'int16' elements: '39 * 20 + 16' }
  tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: 'int16' elements: '128' }
  buffers { name: 'in' position: POSITION_VECIN bytes: '32' copies: '1' }
  tiles { name: 'a' dtype: 'int16' buffer: 'in' bytes: '32' }
  stages { steps { loop { index: 'i' begin: 'core * 20' end: 'core * 20 + 20'
    steps { load { tensor: 'rows' tensor_offset: 'i * 20' tile: 'a' rows: '1' row_elements: '16' } }
    pass(MTE2 MTE3)
    steps { read { name: 'slot' tensor: 'slots' offset: 'i' } }
    steps { branch { condition: '-8 <= slot && slot < 8'
      steps { define { name: 'row' value: 'slot % 8' } }
      steps { store { tensor: 'z' tensor_offset: 'row * 16' tile: 'a' rows: '1' row_elements: '16' } } } }
    pass(MTE3 MTE2) } } })";

TEST(GraphReplay, ScattersInPlaceAndSkipsAnIndexOutOfRange) {
  const Edits roomy = {{"[8, 16]", "[100, 16]"},
                       {"'128'", "'1600'"},
                       {"-8 <=", "-100 <="},
                       {"< 8'", "< 100'"},
                       {"% 8", "% 100"}};
  const auto roomy_and = [&](const std::string& from, const std::string& to) {
    Edits edits = roomy;
    edits.emplace_back(from, to);
    return edits;
  };
  EXPECT_THAT(Assemble(kCacheUpdate, 2).Verdict(), StartsWith("ok"));
  EXPECT_THAT(Assemble(kCacheUpdate, 2, roomy).Verdict(), StartsWith("ok"));
  ExpectFaults(kCacheUpdate, 2,
               {{roomy_and("-100 <= slot && slot < 100", "1"), "extreme .* the graph gives"},
                {roomy_and("'i * 20'", "'i * 16'"), "but the graph gives"},
                {roomy_and("in_place { key: 'z' value: 'cache' }", ""), "never written"},
                {{{"'slot % 8'", "'i % 8'"}}, "written twice"}});
}

}  // namespace
}  // namespace tilesmith::test
