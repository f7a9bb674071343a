// Each right program here is corrupted in many ways, to show that every check can fail.
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "core/replay/run.h"
#include "gmock/gmock.h"
#include "tests/core/replay/handmade.h"

namespace tilesmith::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;
using Edits = std::vector<std::pair<std::string, std::string>>;

// A request, "---", and a program whose buffers have plain numbers.
Handmade Assemble(std::string text, int64_t cores, const Edits& edits = {}) {
  for (const auto& [from, to] : edits) {
    if (absl::StrReplaceAll({{from, to}}, &text) == 0) throw std::runtime_error("no " + from);
  }
  const size_t cut = text.find("---");
  Handmade made(text.substr(0, cut));
  MergeText(text.substr(cut + 3), *made.variant.mutable_program());
  made.variant.mutable_program()->set_core_index("core");
  made.AddField("cores", 32, false, cores);
  made.AddField("two", 64, true, 2);
  made.plan.set_block_dim(cores);
  made.plan.set_workspace_bytes(made.chip.library_workspace_bytes + 512);
  int64_t bytes = 0;
  for (const v1::LocalBuffer& buffer : made.variant.program().buffers()) {
    bytes += std::stoll(buffer.bytes()) * std::stoll(buffer.copies());
  }
  made.Occupy(v1::SCOPE_UB, bytes);
  return made;
}

struct Corruption {
  Edits edits;
  // A regular expression.
  std::string fault;
};

void ExpectFaults(const std::string& text, int64_t cores,
                  const std::vector<Corruption>& corruptions, const replay::Effort& effort = {}) {
  for (const auto& [edits, fault] : corruptions) {
    EXPECT_THAT(Assemble(text, cores, edits).Verdict(effort),
                AllOf(StartsWith("DATA_LOSS"), ContainsRegex(fault)));
  }
}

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
    steps { load { tile: 'b' tensor: 'y' tensor_offset: '40 * i' tensor_pitch: '20'
                   tile_pitch: '24' row_elements: '20' rows: 'rows' } }
    #before
    steps { call { op: 'Add' extents: ['rows', '20']
                   outputs { tile: 'c' strides: ['24', '1'] }
                   inputs { view { tile: 'a' strides: ['24', '1'] } }
                   inputs { view { tile: 'b' strides: ['24', '1'] } } } }
    steps { store { tensor: 'z' tensor_offset: 'i * 20 * 2' tile: 'c' tensor_pitch: '20'
                    rows: 'rows' tile_pitch: '24' row_elements: '4 * 5' } }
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
       {with_buffer("position: POSITION_VECIN ", "copies: '7'"), "9 queue buffers at VECIN"},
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
         {{{"name: 'a' dtype: 'float32'", "name: 'a' dtype: 'int16'"}},
          "between float32 and int16"},
         {{{"name: 'b' dtype: 'float32'", "name: 'b' dtype: 'int32'"}}, "dtypes do not agree"},
         {{{"'c' strides: ['24'", "'c' strides: ['32'"}}, "view of c .* leaves the tile's 192 B"},
         {{{"'b' strides: ['24'", "'b' strides: ['20'"}}, "view of b .* start inside a block"},
         {{{"'b' strides: ['24', '1'", "'b' strides: ['24', '0'"}}, "rows that are not dense"},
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
       {{{"['rows', '20']", "['rows', '19']"}}, "row padding left by .*Add into c"},
       {{{"['rows', '20']", "['1', '20']"}}, R"(poison at UB byte 864 reaches bytes \[80, 84\))"}});
}

TEST(GraphReplay, AllowsAnOutputOnItsInputOnlyForOpsThatWorkInPlace) {
  const Edits in_place = {{"buffer: 'out'", "buffer: 'in'"}};
  EXPECT_THAT(Assemble(kRowAdd, 2, in_place).Verdict(), StartsWith("ok"));
  ExpectFaults(
      kRowAdd, 2,
      {{{{"buffer: 'out'", "buffer: 'in' offset_bytes: '32'"}}, "without lying exactly on it"},
       {{in_place[0], {"'910B2'", "'950PR_9579'"}, {"float32", "int32"}, {"'Add'", "'Pow'"}},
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
  tiles { name: 'call' dtype: 'uint8' buffer: 'tmp' bytes: '4032' }
  tiles { name: 'loop' dtype: 'uint8' buffer: 'tmp' offset_bytes: '4096' bytes: '32' }
  stages {
    steps { call { op: 'Duplicate' extents: '1' outputs { tile: 's' strides: '1' } inputs { value: 0 } } }
    steps { loop { index: 'i' begin: 'core * 25' end: 'core * 25 + 25'
      steps { load { tensor: 'x' tensor_offset: 'i * 1000' tile: 'a' rows: '1' row_elements: '1000' } }
      steps { call { op: 'Exp' extents: '1000' outputs { tile: 'a' strides: '1' }
                     inputs { view { tile: 'a' strides: '1' } } } }
      steps { call { op: 'ReduceSum' extents: ['1000'] reduced_axes: 0 accumulate: true
                     outputs { tile: 's' strides: '0' } inputs { view { tile: 'a' strides: '1' } }
                     scratch: ['call', 'loop'] } } } }
    steps { store { tensor: 'w' tensor_offset: 'core' tile: 's' rows: '1' row_elements: '1' } }
  } stages {
    steps { branch { condition: 'core == 0'
      steps { load { tensor: 'w' tile: 'a' rows: '1' row_elements: '8' } }
      steps { call { op: 'ReduceSum' extents: 'cores' reduced_axes: 0 scratch: 'call' scratch: 'loop'
                     outputs { tile: 's' strides: '0' } inputs { view { tile: 'a' strides: '1' } } } }
      steps { store { tensor: 'z' tile: 's' rows: '1' row_elements: '1' } } } } })";

TEST(GraphReplay, PassesAReassociatedSumAndPoisonThatReachesNoResult) {
  EXPECT_THAT(Assemble(kSplitSum, 4).Verdict(), StartsWith("ok"));
}

TEST(GraphReplay, CatchesOneTermDroppedOrDoubledAmong100000) {
  const Edits plain = {{"op: 'Exp'", "op: 'Neg'"}};
  const std::string again = R"(
    steps { call { op: 'ReduceSum' extents: 'core == 1' reduced_axes: 0 accumulate: true
                   outputs { tile: 's' strides: '0' } inputs { view { tile: 'a' strides: '1' } }
                   scratch: ['call', 'loop'] } } steps { store { tensor: 'w')";
  const std::string fault = "on signed inputs: .* output 0 .* but the graph gives";
  ExpectFaults(kSplitSum, 4,
               {{{plain[0], {"['1000']", "['1000 - (i == 7)']"}}, fault},
                {{plain[0], {"steps { store { tensor: 'w'", again}}, fault},
                {{{"['1000']", "['1000 - (i == 7)']"}}, "but the graph gives .* to "}});
}

TEST(GraphReplay, CatchesMisuseOfScratchAndWorkspace) {
  ExpectFaults(
      kSplitSum, 4,
      {{{{"extents: 'cores'", "extents: '5'"}},
        "device memory that nothing had written .*byte 496"},
       {{{"'480'", "'484'"}}, "the kernel 516 more"},
       {{{"'tmp' bytes: '4032'", "'tmp' bytes: '4000'"}}, "call has 4000 B, and needs 4032"},
       {{{"['call', 'loop']", "'call'"}}, "lacks scratch 1, of 32 B"},
       {{{"bytes: '8192'", "bytes: '8160'"}}, "at least 8192 B"},
       {{{"'4096'", "'4000'"}}, "scratch call overlaps loop"},
       {{{"buffer: 'out'", "buffer: 'tmp'"}}, "scratch call overlaps s"},
       {{{"buffer: 'out'", "buffer: 'tmp' offset_bytes: '8160'"},
         {"op: 'Exp' extents", "op: 'Exp' scratch: 's' extents"}},
        "used as scratch by .*Exp into a"},
       {{{"'s' strides: '0'", "'a' strides: '1'"}}, "a place of its own"},
       {{{"inputs { value: 0 }", "inputs { value: 1 }"}}, "but the graph gives"}});
  for (const replay::Effort& effort : {replay::Effort(), kRangesOnly}) {
    ExpectFaults(kSplitSum, 4,
                 {{{{"} stages {", ""}}, "of the workspace.* the same stage"},
                  {{{"tensor_offset: 'core'", "tensor_offset: 'core / 2'"}},
                   R"(bytes \[480, 484\) of the workspace are written .*by core 0)"},
                  {{{"core == 0", "core < 2"}}, "written twice"}},
                 effort);
  }
}

TEST(GraphReplay, The950MayReduceInItsInputButNotReadItAgain) {
  const Edits on_950 = {{"'910B2'", "'950PR_9579'"}, {"['call', 'loop']", "'loop'"}};
  EXPECT_THAT(Assemble(kSplitSum, 4, on_950).Verdict(), StartsWith("ok"));
  ExpectFaults(
      kSplitSum, 4,
      {{{on_950[0], on_950[1], {"'core' tile: 's'", "'core' tile: 'a'"}}, "used as scratch"}});
}

// One call of $0 from a tile of $1 to one of $2, in a graph that only copies.
constexpr const char* kOneCall = R"(
  platform { soc: '910B2' }
  kernel { graph { inputs { name: 'x' dtype: 'int32' shape: [8] } outputs: 'x' } }
  ---
  tensors { name: 'x' role: ROLE_INPUT position: 0 dtype: 'int32' elements: '8' }
  tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: 'int32' elements: '8' }
  buffers { name: 'all' position: POSITION_VECCALC bytes: '188160' copies: '1' }
  buffers { name: 'top' position: POSITION_RESERVED offset_bytes: '188160' bytes: '8192' copies: '1' }
  tiles { name: 'io' dtype: 'int32' buffer: 'all' bytes: '32' }
  tiles { name: 'a' dtype: '$1' buffer: 'all' offset_bytes: '32' bytes: '65536' }
  tiles { name: 'b' dtype: '$2' buffer: 'all' offset_bytes: '65568' bytes: '65536' }
  tiles { name: 'tmp' dtype: 'uint8' buffer: 'all' offset_bytes: '131104' bytes: '$4' }
  stages {
    steps { load { tensor: 'x' tile: 'io' rows: '1' row_elements: '8' } }
    steps { call { op: '$0' extents: '$3' scratch: 'tmp' outputs { tile: 'b' strides: '1' }
                   inputs { view { tile: 'a' strides: '1' } } $5 } }
    steps { store { tensor: 'z' tile: 'io' rows: '1' row_elements: '8' } } })";

std::string OneCall(const std::string& op, const std::string& from, const std::string& to,
                    int64_t elements, int64_t scratch, const std::string& more = "") {
  return absl::Substitute(kOneCall, op, from, to, elements, scratch, more);
}

TEST(CallRules, ScratchMustReachTheVendorsSize) {
  const std::string scalar = "inputs { value: 1 }";
  struct Need {
    std::string op;
    std::string from;
    std::string to;
    int64_t bytes;
    std::string more;
  };
  // For 1000 elements.
  const std::vector<Need> needs = {{"Erf", "float32", "float32", 12'000},
                                   {"Erf", "float16", "float16", 16'000},
                                   {"Gelu", "float32", "float32", 4000},
                                   {"Tanh", "float16", "float16", 8192},
                                   {"Sigmoid", "float32", "float32", 256},
                                   {"Abs", "int32", "int32", 4000},
                                   {"Not", "bool", "bool", 2032},
                                   {"IsNaN", "float32", "bool", 8192},
                                   {"Cast", "uint8", "float32", 2016},
                                   {"Cast", "float16", "int64", 4000},
                                   {"Cast", "int64", "float32", 8192},
                                   {"Transpose", "int16", "int16", 8192},
                                   {"Broadcast", "int32", "int32", 8192, "form: FORM_ONE_RUN"},
                                   {"Sub", "float32", "float32", 8192, scalar},
                                   {"Less", "float16", "bool", 2000, scalar},
                                   {"Equal", "int64", "bool", 40'000, scalar},
                                   {"Where", "bool", "float32", 9000, scalar + scalar}};
  for (const auto& [op, from, to, bytes, more] : needs) {
    EXPECT_THAT(Assemble(OneCall(op, from, to, 1000, bytes, more), 1).Verdict(), StartsWith("ok"))
        << op;
    EXPECT_THAT(Assemble(OneCall(op, from, to, 1000, bytes - 1, more), 1).Verdict(),
                HasSubstr(absl::StrCat("and needs ", bytes)));
  }
}

TEST(CallRules, TheChipsOwnLimitsHold) {
  const Edits on_950 = {{"'910B2'", "'950PR_9579'"}};
  EXPECT_THAT(Assemble(OneCall("Exp", "float32", "float32", 16'320, 0), 1).Verdict(),
              StartsWith("ok"));
  EXPECT_THAT(Assemble(OneCall("Exp", "float32", "float32", 16'321, 0), 1).Verdict(),
              HasSubstr("spans 65284 B"));
  for (const std::string& text :
       {OneCall("Exp", "bfloat16", "bfloat16", 8, 0), OneCall("Cast", "float32", "int8", 8, 0),
        OneCall("Less", "int64", "bool", 8, 0, "inputs { int_value: 'two' }")}) {
    EXPECT_THAT(Assemble(text, 1).Verdict(), HasSubstr("the chip has no"));
    EXPECT_THAT(Assemble(text, 1, on_950).Verdict(), StartsWith("ok"));
  }
  const std::string compare = OneCall("Less", "float32", "bool", 8, 32, "inputs { value: 1 }");
  const Edits unreserved = {{"POSITION_RESERVED", "POSITION_VECCALC"}};
  ExpectFaults(compare, 1, {{unreserved, "the top 8192 B of UB"}});
  EXPECT_THAT(Assemble(compare, 1, {unreserved[0], on_950[0]}).Verdict(), StartsWith("ok"));
  ExpectFaults(OneCall("Broadcast", "int32", "int32", 8, 0, "form: FORM_FILL"), 1,
               {{{}, "FORM_FILL cannot expand"}});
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
    steps { load { tensor: 'table' tensor_offset: '(id < 0 ? id + 1000000000 : id) * 16' tile: 'a'
                   rows: '1' row_elements: '16' } }
    steps { store { tensor: 'z' tensor_offset: 'i * 16' tile: 'a' rows: '1' row_elements: '16' } } } } })";

TEST(GraphReplay, GathersFromATableLargerThanMemoryWithNegativeIndices) {
  EXPECT_THAT(Assemble(kRowGather, 1).Verdict(), StartsWith("ok"));
  for (const replay::Effort& effort : {replay::Effort(), kRangesOnly}) {
    ExpectFaults(
        kRowGather, 1,
        {{{{"id < 0 ? id + 1000000000 : id", "id"}}, "leave the tensor"},
         {{{"offset: 'i' ", "offset: 'i + 1' "}}, "element 40 is not among the 40 of ids"}},
        effort);
  }
  ExpectFaults(kRowGather, 1, {{{{"offset: 'i' ", "offset: '39 - i' "}}, "but the graph gives"}});
}

// 2^32 elements, in 2^16 tiles that are 2048 rows high and 32 wide.
constexpr const char* kHugeCopy = R"(
  platform { soc: '910B2' }
  kernel { graph { inputs { name: 'x' dtype: 'int16' shape: [65536, 65536] } outputs: 'x' } }
  ---
  definitions { name: 'pitch' value: '65536' }
  tensors { name: 'x' role: ROLE_INPUT position: 0 dtype: 'int16' elements: '65536 * 65536' }
  tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: 'int16' elements: '65536 * 65536' }
  buffers { name: 'in' position: POSITION_VECIN bytes: '131072' copies: '1' }
  tiles { name: 'a' dtype: 'int16' buffer: 'in' bytes: '131072' }
  stages { steps { loop { index: 'i' begin: '0' end: '2048'
    steps { define { name: 'at' value: 'core * 2048 * 65536 + i * 32' } }
    steps { load { tensor: 'x' tensor_offset: 'at' tensor_pitch: 'pitch' tile: 'a' tile_pitch: '32'
                   rows: '2048' row_elements: '32' } }
    steps { store { tensor: 'z' tensor_offset: 'at' tensor_pitch: 'pitch' tile: 'a' tile_pitch: '32'
                    rows: '2048' row_elements: '32' } } } } })";

TEST(RangeReplay, FindsOneMisplacedTileAmongBillionsOfElements) {
  EXPECT_THAT(Assemble(kHugeCopy, 32).Verdict(), StartsWith("by ranges: too large to run"));
  ExpectFaults(
      kHugeCopy, 32,
      {{{{"i * 32'", "i * 32 + (core == 31 && i == 9)'"}}, "byte 8321499712 .* is never written"},
       {{{"i * 32'", "i * 32 - (core == 31 && i == 9)'"}},
        "byte 8321499710 .* twice, by cores 31 and 31"},
       {{{"'core * 2048 * 65536 + i * 32'", "'(core * 2048 * 65536 + i * 32) % 2147483648'"}},
        "byte 0 .* twice, by cores 0 and 16"},
       {{{"tile_pitch: '32'", "tile_pitch: '16'"},
         {"'2048' row_elements: '32'", "'4096' row_elements: '16'"}},
        "at most 4095 rows"},
       {{{"value: '65536'", "value: '2147483680'"}, {"rows: '2048'", "rows: '2'"}},
        "too long for DataCopyPad"},
       {{{"value: '65536'", "value: '1048608'"}, {"rows: '2048'", "whole_blocks: true rows: '2'"}},
        "at most 65535 blocks"}});
}

TEST(RangeReplay, SaysWhatItSampledAndStillChecksTheLastTile) {
  constexpr replay::Effort kLittle = {.operations = 20'000};
  EXPECT_THAT(Assemble(kHugeCopy, 32).Verdict(kLittle),
              AllOf(StartsWith("by ranges: too long"), HasSubstr("256 transfers"),
                    HasSubstr("coverage and values were not checked")));
  ExpectFaults(kHugeCopy, 32, {{{{"end: '2048'", "end: '2049'"}}, "core 31, i = 2048: .* leave"}},
               kLittle);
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
