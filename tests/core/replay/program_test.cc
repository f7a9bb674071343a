// Each right program here is corrupted in many ways, to show that every check can fail.
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "core/replay/run.h"
#include "gmock/gmock.h"
#include "tests/core/replay/assemble.h"

namespace tilesmith::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

// Two cores take two tiles each, of two padded rows.
constexpr const char* kRowAdd = R"(
  platform { soc: '910B2' }
  kernel { graph {
    inputs { name: 'x' dtype: 'float32' shape: [7, 20] }
    inputs { name: 'y' dtype: 'float32' shape: [7, 20] }
    nodes { op: 'Add' inputs: ['x', 'y'] output: 'z' } outputs: 'z' } }
  ---
  definitions { name: 'pitch' value: 'align(20, 8)' }
  tensors { name: 'x' role: ROLE_INPUT position: 0 dtype: 'float32' elements: '140' }
  tensors { name: 'y' role: ROLE_INPUT position: 1 dtype: 'float32' elements: '7 * 20' }
  tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: 'float32' elements: '140' }
  buffers { name: 'in' position: POSITION_VECIN offset_bytes: '0' bytes: '384' copies: '2' }
  buffers { name: 'out' position: POSITION_VECOUT offset_bytes: '768' bytes: '192' copies: '1' }
  tiles { name: 'a' dtype: 'float32' buffer: 'in' offset_bytes: '0' bytes: '192' }
  tiles { name: 'b' dtype: 'float32' buffer: 'in' offset_bytes: '192' bytes: '192' }
  tiles { name: 'c' dtype: 'float32' buffer: 'out' bytes: '192' }
  stages { steps { loop { index: 'i' begin: 'core * 2' end: 'core * 2 + 2'
    steps { define { name: 'rows' value: 'min(two, 7 - i * two)' } }
    steps { load { tensor: 'x' tensor_offset: 'i * 40' tensor_pitch: '20' tile: 'a'
                   tile_pitch: 'pitch' rows: 'rows' row_elements: '20' } }
    barrier(MTE2)
    steps { load { tile: 'b' tensor: 'y' tensor_offset: '40 * i' tensor_pitch: '20'
                   tile_pitch: '24' row_elements: '20' rows: 'rows' } }
    pass(MTE2 V)
    #before
    steps { call { op: 'Add' extents: ['rows', '24']
                   outputs { tile: 'c' strides: ['24', '1'] }
                   inputs { view { tile: 'a' strides: ['24', '1'] } }
                   inputs { view { tile: 'b' strides: ['24', '1'] } } } }
    pass(V MTE3)
    steps { store { tensor: 'z' tensor_offset: 'i * 20 * 2' tile: 'c' tensor_pitch: '20'
                    rows: 'rows' tile_pitch: '24' row_elements: '4 * 5' } }
    pass(MTE3 MTE2)
    steps { advance: 'in' } } } })";

TEST(GraphReplay, PassesARightProgram) {
  const Handmade made = Assemble(kRowAdd, 2);
  EXPECT_EQ(made.Verdict(),
            "ok: ran 12 transfers and 4 calls on 2 cores with 3 sets of inputs: 420 results match "
            "the reference");
  EXPECT_THAT(made.Verdict(kRangesOnly), StartsWith("by ranges: too large to run"));
}

TEST(GraphReplay, CatchesAWrongLayout) {
  const auto with_buffer = [](const std::string& position, const std::string& copies) {
    return Edits{{"tiles { name: 'a'", "buffers { name: 'more' offset_bytes: '960' bytes: '32' " +
                                           position + copies + "} tiles { name: 'a'"}};
  };
  ExpectFaults(
      kRowAdd, 2,
      {{{{"'768'", "'196320'"}}, "buffer out: .* overflow the 196352 B of UB"},
       {{{"'768'", "'736'"}}, R"(overlaps in in UB bytes \[736, 768\))"},
       {{{"'768'", "'776'"}}, "not whole blocks"},
       {{{"offset_bytes: '192'", "offset_bytes: '224'"}},
        R"(tile b: its bytes \[224, 416\) leave)"},
       {{{"offset_bytes: '192'", "offset_bytes: '188'"}}, "tile b: it starts inside a block"},
       {{{"POSITION_VECOUT", "POSITION_RESERVED"}}, "tile c: it lies in a reserve"},
       {with_buffer("position: POSITION_VECCALC ", "copies: '62'"), "more than 64 buffers"},
       {{{"kernel {", "options { buffer_copies: 1 } kernel {"}}, "bufferCopies is 1"},
       {{{"'7 * 20'", "'7 * 24'"}}, "tensor y: it has 168 elements"},
       {{{"position: 1", "position: 2"}}, "name nothing in the graph"},
       {{{"tiles { name: 'b'", "tiles { name: 'a'"}}, "declared twice"},
       {{{"POSITION_VECIN", "POSITION_VECCALC"}}, "no queue"},
       {{{"tile: 'b' tensor", "tile: 'd' tensor"}}, "no tile named \"d\""},
       {{{"'align(20, 8)'", "'core'"}}, "uses core, which is not in scope"},
       {{{"advance: 'in' } } }", "advance: 'in' } } } steps { branch { condition: 'rows' } }"}},
        "uses rows, which is not in scope"},
       {{{"'align(20, 8)'", "'1 / (two - 2)'"}}, "definition pitch: .* divides by zero"}});
}

TEST(GraphReplay, CatchesABrokenRuleWithOrWithoutData) {
  for (const replay::Effort& effort : {replay::Effort(), kRangesOnly}) {
    ExpectFaults(
        kRowAdd, 2,
        {{{{"'min(two, 7 - i * two)'", "'two'"}},
          R"(stages\[0\].steps\[0\].steps\[1\] \(load a from x\) on core 1, i = 3: .* leave the tensor)"},
         {{{"'min(two, 7 - i * two)'", "'1 - i'"}}, "an extent of -1"},
         {{{"'i * 40'", "'i * 40 + 0 * (i * 9223372036854775807)'"}}, "i = 2: .* overflows"},
         {{{"'align(20, 8)'", "'32'"}}, "leave the tile's 192 B"},
         {{{"'align(20, 8)'", "'20'"}}, "a gap cannot be negative"},
         {{{"tile_pitch: '24' row_elements: '20'", "tile_pitch: '12' row_elements: '8'"}},
          "a row starts inside a block"},
         {{{"tensor_pitch: '20' tile: 'a'", "tensor_pitch: '0' tile: 'a'"}},
          "gap cannot be negative"},
         {{{"'910B2'", "'310P3'"}}, "no DataCopyPad"},
         {{{"tile: 'b' tensor", "whole_blocks: true tile: 'b' tensor"}}, "only whole blocks"},
         {{{"store { tensor: 'z'", "store { tensor: 'x'"}}, "writes to an input"},
         {{{"'float32' buffer", "'int16' buffer"}}, "between float32 and int16"},
         {{{"name: 'b' dtype: 'float32'", "name: 'b' dtype: 'int32'"}}, "dtypes do not agree"},
         {{{"'c' strides: ['24'", "'c' strides: ['32'"}}, "view of c .* leaves the tile's 192 B"},
         {{{"'b' strides: ['24'", "'b' strides: ['20'"}}, "view of b .* start inside a block"},
         {{{"'b' strides: ['24', '1'", "'b' strides: ['24', '0'"}}, "rows that are not dense"},
         {{{"['rows', '24']", "['rows', '20']"}}, "view of c .* is not dense"},
         {{{"POSITION_VECOUT", "POSITION_VECCALC"}}, "only VECIN and VECOUT, and out is neither"},
         {{{"'b' strides: ['24'", "'b' offset: '1' strides: ['0'"}}, "starts inside a block"},
         {{{"'c' strides: ['24'", "'c' strides: ['0'"}}, "a place of its own"},
         {{{"call { op: 'Add'", "call { op: 'Exp'"}}, "it has 2 inputs"},
         {{{"call { op: 'Add'", "call { op: 'Reshape'"}}, "no call has that op"},
         {{{"call { op: 'Add'", "call { accumulate: true op: 'Add'"}},
          "cannot reduce or accumulate"},
         {{{"'4 * 5'", "'19'"}}, "bytes? .?76.* of output 0 .* never written"},
         {{{"core * 2 + 2", "core * 2 + 2 - core"}}, "bytes? .?480.* never written"},
         {{{"begin: 'core * 2'", "begin: 'core'"}}, "bytes? .?160.* written twice.* cores? 0"}},
        effort);
  }
}

TEST(GraphReplay, CatchesWrongValuesAndPoison) {
  ExpectFaults(
      kRowAdd, 2,
      {{{{"call { op: 'Add'", "call { op: 'Max'"}},
        R"(output 0 \(z\) at \[0, 0\], bytes \[0, 4\), is )"},
       {{{"'40 * i'", "'40 * min(i, 2)'"}}, R"(store c to z\) on core 1, i = 3: .* at \[6, 0\])"},
       {{{"offset_bytes: '192'", "offset_bytes: '0'"}}, "poison .* read a where b wrote last"},
       {{{"#before", "steps { advance: 'in' }"}}, "read a where this stage had written nothing"},
       {{{"#before", "steps { advance: 'in' } steps { advance: 'in' }"}},
        "a queue's copy given up"},
       {{{"row_elements: '20' rows", "row_elements: '19' rows"}}, "row padding left by .*load b"},
       {{{"['rows', '24']", "['1', '19']"}}, "row padding left by .*Add into c"},
       {{{"['rows', '24']", "['1', '24']"}}, R"(poison reaches bytes \[80, 84\).*UB byte 864)"}});
}

TEST(GraphReplay, AllowsAnOutputOnItsInputOnlyForOpsThatWorkInPlace) {
  const Edits in_place = {{"buffer: 'out'", "buffer: 'in'"}};
  EXPECT_THAT(Assemble(kRowAdd, 2, in_place).Verdict(), StartsWith("ok"));
  ExpectFaults(
      kRowAdd, 2,
      {{{{"buffer: 'out'", "buffer: 'in' offset_bytes: '32'"}}, "without lying exactly on it"},
       {{in_place[0],
         {"call { op: 'Add'", "call { op: 'Transpose'"},
         {"inputs { view { tile: 'b' strides: ['24', '1'] } }", "scratch: 'tmp'"},
         {"tiles { name: 'a'",
          "buffers { name: 'tmp' position: POSITION_VECCALC offset_bytes: '960' bytes: '8192' "
          "copies: '1' } tiles { name: 'tmp' dtype: 'uint8' buffer: 'tmp' bytes: '8192' } "
          "tiles { name: 'a'"}},
        "does not work in place"}});
}

TEST(PlanChecks, CatchAPlanThatDisagreesWithItsVariantChipOrOptions) {
  using Edit = std::function<void(Handmade&)>;
  const auto merge = [](const std::string& text) -> Edit {
    return [=](Handmade& made) { MergeText(text, made.plan); };
  };
  const auto ask = [](const std::string& text) -> Edit {
    return [=](Handmade& made) { MergeText(text, *made.request.mutable_options()); };
  };
  const auto in_ub = [](const std::string& text) -> Edit {
    return [=](Handmade& made) { MergeText(text, *made.plan.mutable_occupancy(0)); };
  };
  const std::vector<std::pair<Edit, std::string>> cases = {
      {merge("tiling_key: 1"), "tilingKey 1"},
      {ask("tiling_key: 1"), "tilingKey 0"},
      {merge("fingerprint: 'beef'"), "fingerprint beef"},
      {ask("fingerprints: 'beef'"), "not among those"},
      {[](Handmade& made) { made.variant.set_guard("1 > 2"); }, "guard"},
      {merge("tiling_data: 'abc'"), "tilingData has 3 B"},
      {[](Handmade& made) { (*made.plan.mutable_tiling_data())[5] = 1; }, "padding byte 5"},
      {[](Handmade& made) { made.variant.mutable_fields(1)->set_offset(4); }, "natural place"},
      {[](Handmade& made) { (*made.plan.mutable_fields())["two"] = 3; }, "2 in tilingData, but 3"},
      {merge("fields { key: 'three' value: 3 }"), "more than the struct has"},
      {ask("pin { key: 'two' value: 3 }"), "pinned to 3"},
      {merge("block_dim: 49"), "beyond the 48 cores"},
      {ask("max_cores: 1"), "beyond the 1 cores"},
      {merge("block_dim: 0"), "blockDim is 0, but output z has 140 elements"},
      {merge("workspace_bytes: 16777215"), "the library needs 16777216 B"},
      {merge("occupancy { scope: SCOPE_UB }"), "a scope twice"},
      {in_ub("capacity_bytes: 196608"), "the chip has 196352"},
      {in_ub("used_bytes: 196353"), "overflow"},
      {in_ub("used_bytes: 992"), "add up to 960 B, not 992"},
      {in_ub("used_bytes: 928"), "leaves the 928 B used"},
      {in_ub("used_bytes: 992 buffers { offset: 928 bytes: 32 copies: 1 }"), "overlaps another"},
      {in_ub("used_bytes: 992 buffers { offset: 960 bytes: 32 copies: 1 }"), "occupancy says 992"}};
  for (const auto& [edit, fault] : cases) {
    Handmade made = Assemble(kRowAdd, 2);
    edit(made);
    EXPECT_THAT(made.Verdict(), AllOf(StartsWith("DATA_LOSS"), HasSubstr(fault)));
  }
}

TEST(GraphReplay, AnOutputInPlaceMayOverwriteOnlyWhatItsCoreHasRead) {
  const std::pair<std::string, std::string> in_place = {
      "outputs: 'z'", "outputs: 'z' in_place { key: 'z' value: 'x' }"};
  EXPECT_THAT(Assemble(kRowAdd, 2, {in_place}).Verdict(), StartsWith("ok"));
  ExpectFaults(kRowAdd, 2,
               {{{in_place, {"'i * 40'", "'0'"}}, "it reads byte 0 .* writes in the same stage"},
                {{in_place, {"'i * 40'", "'max(i, 2) * 40'"}}, "which the same stage reads"}});
}

TEST(RunPlan, ComputesOnTheCallersData) {
  const auto filled = [](float step) {
    replay::HostTensor tensor = {DType::kFloat32, {7, 20}, std::string(560, 0)};
    for (size_t i = 0; i < 140; ++i) {
      const float value = step * static_cast<float>(i);
      std::memcpy(&tensor.bytes[4 * i], &value, 4);
    }
    return tensor;
  };
  const Handmade made = Assemble(kRowAdd, 2);
  const auto run = [&](const std::vector<replay::HostTensor>& inputs) {
    return replay::Run(made.request, made.chip, made.variant, made.plan, inputs);
  };
  const std::vector<replay::HostTensor> outputs = Must(run({filled(1), filled(0.5)}));
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_THAT(outputs[0].shape, testing::ElementsAre(7, 20));
  EXPECT_EQ(outputs[0].bytes, filled(1.5).bytes);
  EXPECT_THAT(run({filled(1)}).status().ToString(), HasSubstr("takes 2 tensors, not 1"));
  EXPECT_THAT(run({filled(1), {DType::kFloat32, {7, 20}, "short"}}).status().ToString(),
              HasSubstr("inputs[1]: is float32 [7, 20] in 5 B"));
}

}  // namespace
}  // namespace tilesmith::test
