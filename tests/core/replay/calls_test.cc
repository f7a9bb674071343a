// Single calls: their meaning in each form, and what the chip and the device library demand.
#include <cstdint>
#include <string>

#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "tests/core/replay/assemble.h"
#include "tests/core/replay/device_library.h"

namespace tilesmith::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// A graph from x, of $0 and shape $1, to z of the same dtype, whose node is $2. The program loads x
// into `a` with $3, runs the calls $4, and stores `b` with $5.
constexpr const char* kOneTile = R"(
  platform { soc: '910B2' }
  kernel { graph { inputs { name: 'x' dtype: '$0' shape: $1 }
    nodes { inputs: 'x' output: 'z' $2 } outputs: 'z' } }
  ---
  tensors { name: 'x' role: ROLE_INPUT position: 0 dtype: '$0' elements: '$6' }
  tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: '$0' elements: '$7' }
  buffers { name: 'io' position: POSITION_VECIN bytes: '131072' copies: '1' }
  buffers { name: 'calc' position: POSITION_VECCALC offset_bytes: '131072' bytes: '49152' copies: '1' }
  buffers { name: 'top' position: POSITION_RESERVED offset_bytes: '188160' bytes: '8192' copies: '1' }
  tiles { name: 'a' dtype: '$0' buffer: 'io' bytes: '65536' }
  tiles { name: 'b' dtype: '$0' buffer: 'io' offset_bytes: '65536' bytes: '65536' }
  tiles { name: 'tmp' dtype: 'uint8' buffer: 'calc' bytes: '32768' }
  tiles { name: 'mask' dtype: 'bool' buffer: 'calc' offset_bytes: '32768' bytes: '8192' }
  tiles { name: 'places' dtype: 'int64' buffer: 'calc' offset_bytes: '40960' bytes: '4096' }
  tiles { name: 'picks' dtype: 'int32' buffer: 'calc' offset_bytes: '45056' bytes: '4096' }
  stages {
    steps { load { tensor: 'x' tile: 'a' $3 } }
    pass(MTE2 V) $4 pass(V MTE3)
    steps { store { tensor: 'z' tile: 'b' $5 } } })";

struct Rows {
  int64_t count = 1;
  int64_t length = 0;

  // Of 4-byte elements.
  std::string Padded() const {
    return absl::Substitute("rows: '$0' row_elements: '$1' tensor_pitch: '$1' tile_pitch: '$2'",
                            count, length, (length + 7) / 8 * 8);
  }
};

std::string OneTile(const std::string& dtype, Rows x, const std::string& node,
                    const std::string& calls, Rows z) {
  return absl::Substitute(kOneTile, dtype, absl::Substitute("[$0, $1]", x.count, x.length), node,
                          x.Padded(), calls, z.Padded(), x.count * x.length, z.count * z.length);
}

std::string CallOf(const std::string& fields) {
  return "steps { call { scratch: 'tmp' " + fields + " } } barrier(V) ";
}

std::string Unary(const std::string& op, const std::string& dtype, int64_t elements) {
  return OneTile(
      dtype, {1, elements}, "op: '" + op + "'",
      CallOf(absl::Substitute("op: '$0' extents: '$1' outputs { tile: 'b' strides: '1' } "
                              "inputs { view { tile: 'a' strides: '1' } }",
                              op, elements)),
      {1, elements});
}

std::string WithLibrary(const Handmade& made) {
  return VerifyWithLibrary(made.request, made.chip, made.variant, made.plan).status().ToString();
}

auto IsFault(const std::string& pattern) {
  return testing::AllOf(StartsWith("DATA_LOSS"), testing::ContainsRegex(pattern));
}

TEST(Calls, SpanAtMost255Repeats) {
  EXPECT_THAT(Assemble(Unary("Exp", "float32", 16'320), 1).Verdict(), StartsWith("ok"));
  EXPECT_THAT(Assemble(Unary("Exp", "float32", 16'321), 1).Verdict(), HasSubstr("spans 65284 B"));
}

TEST(Calls, HaveOnlyTheReductionsThatTheContractLists) {
  for (const std::string op : {"ReduceMean", "ReduceAny", "ReduceAll"}) {
    ExpectFaults(Unary("Exp", "float32", 8), 1,
                 {{{{"'Exp' extents", "'" + op + "' extents"}}, "no call has that op"}});
  }
}

TEST(Calls, NeedWhatTheDeviceLibrarySays) {
  const Edits no_scratch = {{"scratch: 'tmp'", ""}};
  EXPECT_EQ(WithLibrary(Assemble(Unary("Exp", "float32", 16'320), 1, no_scratch)), "OK");
  EXPECT_THAT(WithLibrary(Assemble(Unary("Exp", "bfloat16", 8), 1)),
              IsFault("the chip has no Exp"));
  const std::string erf = Unary("Erf", "float32", 100);
  EXPECT_EQ(WithLibrary(Assemble(erf, 1)), "OK");
  EXPECT_THAT(WithLibrary(Assemble(erf, 1, no_scratch)), IsFault("it lacks scratch"));
  EXPECT_THAT(WithLibrary(Assemble(erf, 1, {{"'calc' bytes: '32768'", "'calc' bytes: '32'"}})),
              IsFault("tmp has 32 B, and needs"));
  EXPECT_THAT(WithLibrary(Assemble(erf, 1, {{"'910B2'", "'310B1'"}})),
              IsFault("the chip has no Erf"));
}

TEST(Calls, AComparisonTouchesWholeRepeatsAndTheLibrarysUb) {
  const std::string relu =
      OneTile("float32", {1, 20}, "op: 'Neg'",
              CallOf("op: 'Less' extents: '20' outputs { tile: 'mask' strides: '1' } "
                     "inputs { view { tile: 'a' strides: '1' } } inputs { value: 0 }") +
                  CallOf("op: 'Neg' extents: '20' outputs { tile: 'b' strides: '1' } "
                         "inputs { view { tile: 'a' strides: '1' } }"),
              {1, 20});
  const Edits unreserved = {{"POSITION_RESERVED", "POSITION_VECCALC"}};
  EXPECT_THAT(Assemble(relu, 1).Verdict(), StartsWith("ok"));
  EXPECT_THAT(Assemble(relu, 1, {unreserved[0], {"'910B2'", "'950PR_9579'"}}).Verdict(),
              StartsWith("ok"));
  ExpectFaults(relu, 1, {{unreserved, "the top 8192 B of UB"}});
  EXPECT_EQ(WithLibrary(Assemble(relu, 1)), "OK");
  EXPECT_THAT(WithLibrary(Assemble(relu, 1, {{"'io' bytes: '65536'", "'io' bytes: '96'"}})),
              IsFault("view of a .* leaves the tile"));
}

TEST(Calls, CopyFromAViewThatRunsBackwardsAndSpoilEachRowsPadding) {
  const std::string flip =
      OneTile("int32", {3, 5}, "op: 'Slice' axes: 1 starts: -1 ends: -9 steps: -1",
              CallOf("op: 'Copy' extents: ['3', '5'] outputs { tile: 'b' strides: ['8', '1'] } "
                     "inputs { view { tile: 'a' offset: '4' strides: ['8', '-1'] } }"),
              {3, 5});
  EXPECT_THAT(Assemble(flip, 1).Verdict(), StartsWith("ok"));
  ExpectFaults(flip, 1,
               {{{{"offset: '4'", "offset: '3'"}}, "view of a .* leaves the tile"},
                {{{"['3', '5']", "['3', '4']"}}, "row padding left by .*Copy into b"},
                {{{"['8', '1']", "['6', '1']"}}, "rows that are not dense or start inside a block"},
                {{{"op: 'Copy'", "op: 'Broadcast' form: FORM_FILL"}}, "FORM_FILL cannot expand"}});
}

TEST(Calls, AnElementwiseInputMayRepeatAlongRowsOrColumns) {
  const std::string centre = OneTile(
      "float32", {3, 16},
      "op: 'Sub' inputs: 'top' } nodes { op: 'ReduceMax' inputs: 'x' "
      "output: 'top' axes: 1 keep_dims: true",
      CallOf("op: 'ReduceMax' extents: ['3', '16'] reduced_axes: 1 "
             "outputs { tile: 'b' offset: '64' strides: ['1', '0'] } "
             "inputs { view { tile: 'a' strides: ['16', '1'] } }") +
          CallOf("op: 'Sub' extents: ['3', '16'] outputs { tile: 'b' strides: ['16', '1'] } "
                 "inputs { view { tile: 'a' strides: ['16', '1'] } } "
                 "inputs { view { tile: 'b' offset: '64' strides: ['1', '0'] } }"),
      {3, 16});
  const Edits along_columns = {{"axes: 1", "axes: 0"}, {"['1', '0']", "['0', '1']"}};
  EXPECT_THAT(Assemble(centre, 1).Verdict(), StartsWith("ok"));
  EXPECT_THAT(Assemble(centre, 1, along_columns).Verdict(), StartsWith("ok"));
  ExpectFaults(centre, 1, {{{{"['1', '0'] } }", "['2', '0'] } }"}}, "rows that are not dense"}});
}

TEST(Calls, GatherClampsAnIndexThatIsOutOfRange) {
  const std::string gather = OneTile(
      "int32", {1, 24}, "op: 'GatherElements' inputs: 'x' axis: 1",
      CallOf(
          "op: 'Gather' extents: '24' table_extent: '24' outputs { tile: 'b' strides: '1' } "
          "inputs { view { tile: 'a' strides: '0' } } inputs { view { tile: 'a' strides: '1' } }"),
      {1, 24});
  EXPECT_THAT(Assemble(gather, 1).Verdict(), StartsWith("ok"));
  ExpectFaults(
      gather, 1,
      {{{{"table_extent: '24'", "table_extent: '23'"}}, "but the graph gives"},
       {{{"table_extent: '24'", "table_extent: '24' table_stride: '1000'"}}, "leaves the tile"}});
}

TEST(Calls, CumSumCarriesItsTotalFromOneTileToTheNext) {
  const auto half = [](const std::string& offset, const std::string& more) {
    return CallOf(absl::Substitute(
        "op: 'CumSum' extents: '16' reduced_axes: 0 exclusive: true $1 "
        "outputs { tile: 'b' offset: '$0' strides: '1' } outputs { tile: 'picks' strides: '0' } "
        "inputs { view { tile: 'a' offset: '$0' strides: '1' } }",
        offset, more));
  };
  const std::string scan = OneTile("int32", {1, 32}, "axis: 1 exclusive: true op: 'CumSum'",
                                   half("0", "") + half("16", "accumulate: true"), {1, 32});
  EXPECT_THAT(Assemble(scan, 1).Verdict(), StartsWith("ok"));
  ExpectFaults(scan, 1,
               {{{{"accumulate: true", ""}}, R"(at \[0, 16\])"},
                {{{"0 exclusive: true", "0"}}, R"(at \[0, 0\])"},
                {{{"'picks' strides: '0'", "'picks' strides: '1'"}}, "a place of its own"}});
}

TEST(Calls, TopKMergesATileWithWhatItHolds) {
  const auto half = [](const std::string& offset, const std::string& more) {
    return CallOf(absl::Substitute(
        "op: 'TopK' extents: ['2', '16'] reduced_axes: 1 k: '5' index_base: '$0' $1 "
        "outputs { tile: 'b' strides: ['8', '1'] } outputs { tile: 'places' strides: ['8', '1'] } "
        "inputs { view { tile: 'a' offset: '$0' strides: ['32', '1'] } }",
        offset, more));
  };
  const std::string values =
      OneTile("int32", {2, 32}, "op: 'TopK' axis: 1 k: 5 outputs: ['z', 'i']",
              half("0", "") + half("16", "accumulate: true held: '5'"), {2, 5});
  const Edits as_values = {{"output: 'z'", ""}};
  const Edits as_indices = {
      as_values[0],
      {"['z', 'i']", "['v', 'z']"},
      {"'z' tile: 'b'", "'z' tile: 'places'"},
      {"ROLE_OUTPUT position: 0 dtype: 'int32'", "ROLE_OUTPUT position: 0 dtype: 'int64'"},
      {"'calc' position: POSITION_VECCALC", "'calc' position: POSITION_VECOUT"}};
  EXPECT_THAT(Assemble(values, 1, as_values).Verdict(), StartsWith("ok"));
  EXPECT_THAT(Assemble(values, 1, as_indices).Verdict(), StartsWith("ok"));
  ExpectFaults(values, 1,
               {{{as_values[0], {"held: '5'", "held: '1'"}}, "but the graph gives"},
                {{as_values[0], {"held: '5'", "held: '6'"}}, "cannot keep 5 of 6 held"}});
}

}  // namespace
}  // namespace tilesmith::test
