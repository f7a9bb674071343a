// The replayer's own arithmetic, against values worked out from the definitions.
#include "core/replay/reference.h"

#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/replay/coverage.h"
#include "core/replay/formula.h"
#include "core/replay/reductions.h"
#include "core/target/op_table.h"
#include "gmock/gmock.h"
#include "tests/core/replay/device_library.h"
#include "tests/support/data.h"

namespace tilesmith::replay {
namespace {

using test::Must;

TEST(ReplayFormulas, FloorShortCircuitAndFault) {
  Formulas formulas;
  const Formulas::Names names = {{"seven", formulas.Variable()}, {"zero", formulas.Variable()}};
  formulas.Set(names.at("seven"), 7);
  const std::vector<std::pair<std::string, int64_t>> values = {
      {"-seven / 2", -4},          {"-seven % 2", 1},        {"seven % -2", -1},
      {"ceildiv(-seven, 2)", -3},  {"align(seven, 4)", 8},   {"min(seven, 9, 8)", 7},
      {"zero && 1 / zero", 0},     {"seven || 1 / zero", 1}, {"zero ? 1 / zero : seven", 7},
      {"(seven >= 7) + !seven", 1}};
  for (const auto& [text, value] : values)
    EXPECT_EQ(Must(formulas.ValueOf(text, names)), value) << text;
  for (const char* text :
       {"seven / zero", "seven + 9223372036854775801", "seven * 2305843009213693952",
        "align(9223372036854775807 + zero, 2)", "eight", "1 +"}) {
    EXPECT_TRUE(absl::IsDataLoss(formulas.ValueOf(text, names).status())) << text;
  }
}

TEST(ReplayNumbers, ShortFloatsRoundToNearestEvenBetweenEveryPair) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16}) {
    const auto value = [&](int bits) {
      const std::array bytes = {static_cast<uint8_t>(bits), static_cast<uint8_t>(bits >> 8)};
      return AsReal(Decode(dtype, bytes.data()));
    };
    int bits = 0;
    for (; std::isfinite(value(bits + 1)); ++bits) {
      const double middle = (value(bits) + value(bits + 1)) / 2;
      ASSERT_EQ(RoundTo(dtype, middle), value(bits + bits % 2));
      ASSERT_EQ(RoundTo(dtype, std::nextafter(middle, 0)), value(bits));
      ASSERT_EQ(RoundTo(dtype, -std::nextafter(middle, 1e300)), value(0x8000 + bits + 1));
      std::array<uint8_t, 2> bytes = {};
      Encode(dtype, AsWord(-value(bits)), bytes.data());
      ASSERT_EQ(bytes[0] + 256 * bytes[1], 0x8000 + bits);
    }
    EXPECT_EQ(value(bits), dtype == DType::kFloat16 ? 65504 : 0x1.fep127);
  }
  EXPECT_TRUE(std::isinf(RoundTo(DType::kFloat16, 65520)));
}

// The result of `nodes`, which end in z, as "dtype[shape] values". x is [2, 3].
std::string Evaluated(const std::string& dtype, const std::vector<double>& x,
                      const std::string& nodes) {
  const Model model = Must(InferModel(test::FromText<v1::TileRequest>(
      "kernel { graph { outputs: 'z' inputs { name: 'x' shape: [2, 3] dtype: '" + dtype + "' } " +
      nodes + " } }")));
  const Source source = [&](int64_t i) {
    return Convert(AsWord(x[i]), DType::kFloat64, model.values[0].dtype);
  };
  const auto outputs = EvaluateGraph(model, {source}, {2});
  const Value& z = model.values[model.outputs[0]];
  std::string text = absl::StrCat(NameOf(z.dtype), "[", absl::StrJoin(z.shape, ","), "]");
  for (const Interval each : (*outputs)[0]) {
    absl::StrAppend(&text, " ", each.unspecified() ? "?" : Print(z.dtype, each.low));
    if (!each.unspecified() && !each.exact())
      absl::StrAppend(&text, "..", Print(z.dtype, each.high));
  }
  return text;
}

std::string OnX(const std::string& op, const std::string& more = "") {
  return "nodes { output: 'z' inputs: 'x' op: '" + op + "' " + more + " }";
}

std::string Scalar(const std::string& attributes) {
  return "nodes { output: 'c' op: 'Constant' " + attributes + " }";
}

TEST(ReplayReference, GivesEachOpItsMeaning) {
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  const std::vector<double> count = {0, 1, 2, 3, 4, 5};
  const std::vector<double> mixed = {-128, -7, 0, 2, 100, 127};
  const std::vector<double> odd = {1, kNaN, 9, 4, 4, -300.7};
  const std::vector<double> halves = {-2.5, -1.5, -0.5, 0.5, 1.5, 2.5};
  const std::string top = "nodes { op: 'TopK' inputs: 'x' axis: -1 k: 2 ";
  // Each row of x is an index and then its update.
  const std::string scatter =
      "nodes { op: 'Slice' inputs: 'x' output: 'i' axes: 1 starts: 0 ends: 2 }"
      "nodes { op: 'Gather' inputs: ['x', 'c'] output: 'u' axis: 1 }" +
      Scalar("int_value: 2") + OnX("ScatterND", "inputs: ['i', 'u']");
  struct Row {
    std::string dtype;
    std::vector<double> x;
    std::string nodes;
    std::string result;
  };
  const std::vector<Row> rows = {
      {"int8", mixed, OnX("Add", "inputs: 'x'"), "int8[2,3] 0 -14 0 4 -56 -2"},
      {"int8", mixed, OnX("Div", "inputs: 'c'") + Scalar("int_value: 2"),
       "int8[2,3] -64 -3 0 1 50 63"},
      {"int8", mixed, OnX("Div", "inputs: 'x'"), "int8[2,3] 1 1 ? 1 1 1"},
      {"int8", mixed, OnX("Sign"), "int8[2,3] -1 -1 0 1 1 1"},
      {"int8", mixed, OnX("Cast", "to: 'uint8'"), "uint8[2,3] 128 249 0 2 100 127"},
      {"int8", mixed, OnX("Cast", "to: 'bool'"), "bool[2,3] 1 1 0 1 1 1"},
      {"int8", mixed, OnX("ReduceMean", "axes: 1"), "int8[2] -45 76"},
      {"int8", mixed, OnX("Clip", "inputs: ['', 'c']") + Scalar("value: 1"),
       "int8[2,3] -128 -7 0 1 1 1"},
      {"int32", count, OnX("Pow", "inputs: 'c'") + Scalar("value: 0.5 to: 'float32'"),
       "int32[2,3] 0 1 1 1 2 2"},
      {"int32", count, OnX("Pow", "inputs: 'x'"), "int32[2,3] 1 1 4 27 256 3125"},
      {"float16", count, OnX("Add", "inputs: 'c'") + Scalar("value: 2048"),
       "float16[2,3] 2048 2048 2050 2052 2052 2052"},
      {"float32", odd, OnX("Cast", "to: 'int8'"), "int8[2,3] 1 0 9 4 4 -128"},
      {"float32", odd, OnX("ReduceMax", "axes: -1 keep_dims: true"), "float32[2,1] nan 4"},
      {"float32", odd, OnX("ArgMax", "axes: 1"), "int64[2] 1 0"},
      {"float32", odd, OnX("Less", "inputs: 'c'") + Scalar("value: 4"), "bool[2,3] 1 0 0 0 0 1"},
      {"float32", count, OnX("ReduceSum", "axes: 0"), "float32[3] 3 5 7"},
      {"float32", count, OnX("ReduceMean"), "float32[] 2.5"},
      {"int32", count, OnX("ReduceProd", "axes: 1"), "int32[2] 0 60"},
      {"bool", count, OnX("ReduceAll", "axes: 1"), "bool[2] 0 1"},
      {"int32", count, OnX("Transpose"), "int32[3,2] 0 3 1 4 2 5"},
      {"int32", count, OnX("Slice", "axes: -1 starts: -9 ends: 9 steps: 2"), "int32[2,2] 0 2 3 5"},
      {"int32", count, OnX("Concat", "inputs: 'x' axis: 1"), "int32[2,6] 0 1 2 0 1 2 3 4 5 3 4 5"},
      {"int32", count, OnX("Expand", "shape: [2, 1, 1]"), "int32[2,2,3] 0 1 2 3 4 5 0 1 2 3 4 5"},
      {"int32", count, OnX("Gather", "inputs: 'c' axis: 1") + Scalar("int_value: -1"),
       "int32[2] 2 5"},
      {"float32", halves, OnX("Round"), "float32[2,3] -2 -2 -0 0 2 2"},
      {"float32", halves, OnX("Floor"), "float32[2,3] -3 -2 -1 0 1 2"},
      {"float32", halves, OnX("Ceil"), "float32[2,3] -2 -1 -0 1 2 3"},
      {"float16", {0, 1, 2, 0, 0, 0}, OnX("Sin"), "float16[2,3] 0 0.841308594 0.909179688 0 0 0"},
      {"float16", {0, 1, 0, 0, 0, 0}, OnX("Cos"), "float16[2,3] 1 0.540527344 1 1 1 1"},
      {"int8", mixed, OnX("Mod", "inputs: 'c'") + Scalar("int_value: -3"),
       "int8[2,3] -2 -1 0 -1 -2 -2"},
      {"int8", mixed, OnX("Mod", "inputs: 'c' fmod: true") + Scalar("int_value: -3"),
       "int8[2,3] -2 -1 0 2 1 1"},
      {"int8", mixed, OnX("Mod", "inputs: 'x'"), "int8[2,3] 0 0 ? 0 0 0"},
      {"int8", mixed, OnX("BitShift", "inputs: 'c' direction: 'RIGHT'") + Scalar("int_value: 1"),
       "int8[2,3] -64 -4 0 1 50 63"},
      {"int8", mixed, OnX("BitShift", "inputs: 'x' direction: 'LEFT'"), "int8[2,3] 0 0 0 8 0 0"},
      {"int32", count, OnX("BitwiseXor", "inputs: 'c'") + Scalar("int_value: 3"),
       "int32[2,3] 3 2 1 0 7 6"},
      {"int32", count, OnX("BitwiseOr", "inputs: 'c'") + Scalar("int_value: 3"),
       "int32[2,3] 3 3 3 3 7 7"},
      {"int32", count, "nodes { op: 'Iota' output: 'z' shape: [2, 2] axis: 0 to: 'int8' }",
       "int8[2,2] 0 0 1 1"},
      {"float32", count, OnX("CumSum", "axis: 0"), "float32[2,3] -0..0 1 2 3 5 7"},
      {"int32", count, OnX("CumSum", "axis: 1 exclusive: true reverse: true"),
       "int32[2,3] 3 2 0 9 5 0"},
      {"float32", odd, top + "outputs: ['z', 'i'] }", "float32[2,2] nan 9 4 4"},
      {"float32", odd, top + "outputs: ['v', 'z'] }", "int64[2,2] 1 2 0 1"},
      {"float32", odd, top + "outputs: ['v', 'z'] smallest: true }", "int64[2,2] 0 2 2 0"},
      {"int32", count, OnX("Slice", "axes: 1 starts: 9 ends: -9 steps: -2"), "int32[2,2] 2 0 5 3"},
      {"int32", count, OnX("Slice", "axes: 1 starts: -1 ends: 0 steps: -1"), "int32[2,2] 2 1 5 4"},
      {"int32", count, OnX("Slice", "axes: 1 starts: 1 ends: 1 steps: -2"), "int32[2,0]"},
      {"int32",
       {2, -3, 7, -1, 1, -9},
       OnX("GatherElements", "inputs: 'x' axis: 1"),
       "int32[2,3] 7 2 7 -9 1 -1"},
      {"int32", {1, 0, 7, 0, -1, 8}, scatter, "int32[2,3] 1 0 8 7 -1 8"},
      {"int32", {1, 0, 7, -1, 0, 8}, scatter, "int32[2,3] 1 0 7 7..8 0 8"},
      {"int32", {2, 0, 7, 0, -4, 8}, scatter, "int32[2,3] 2 0 7 0 -4 8"},
      {"int32", count, OnX("Gather", "inputs: 'c'") + Scalar("int_value: 2"), "int32[3] 3 4 5"}};
  for (const auto& [dtype, x, nodes, result] : rows)
    EXPECT_EQ(Evaluated(dtype, x, nodes), result) << nodes;
}

TEST(ReplayReference, LeavesOpenOnlyWhatTheOrderOfASumDecides) {
  // In float32 the first row sums to 0 or to 1, by the order.
  const std::vector<double> x = {0x1p25, 1, -0x1p25, 1, 2, 3};
  const std::string sum = "nodes { op: 'ReduceSum' inputs: 'x' output: 's' axes: 1 }";
  const auto then = [&](const std::string& rest) {
    return Evaluated("float32", x, sum + "nodes { output: 'z' inputs: 's' " + rest + " }");
  };
  EXPECT_EQ(then("op: 'Sign'"), "float32[2] -1..1 1");
  EXPECT_EQ(then("op: 'Cast' to: 'int32'"), "int32[2] -7..9 6");
  EXPECT_EQ(then("op: 'Reciprocal'"), "float32[2] -inf..inf 0.166666672");
  EXPECT_EQ(then("op: 'Sqrt'"), "float32[2] ? 2.44948983");
  EXPECT_EQ(then("op: 'ArgMax' axes: 0"), "int64[] 0..1");
}

TEST(ReplayReference, TopKsBoundsHoldTheRankingOfEveryValueInItsTerms) {
  std::mt19937_64 random(3);
  int sure = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const Operation top = {
        .op = Op::kTopK, .operands = DType::kInt32, .smallest = random() % 2 == 0};
    std::vector<Interval> terms;
    std::vector<Interval> inside;
    for (int i = 0; i < 5; ++i) {
      const auto value = static_cast<Word>(random() % 9);
      inside.push_back(Interval::Exactly(value));
      terms.push_back({value - (random() % 5 == 0 ? 2 : 0), value + (random() % 5 == 0 ? 1 : 0)});
    }
    for (const auto bound : {BoundTopValues, BoundTopIndices}) {
      const std::vector<Interval> wide = bound(top, terms, 4);
      const std::vector<Interval> exact = bound(top, inside, 4);
      for (int rank = 0; rank < 4; ++rank) {
        ASSERT_TRUE(exact[rank].exact() && Contains(DType::kInt32, wide[rank], exact[rank].low));
        if (bound == BoundTopIndices && wide[rank].exact()) ++sure;
      }
    }
  }
  EXPECT_GT(sure, 4000);
}

TEST(ReplayReference, ReadsAnInputThroughItsStrides) {
  const Model model = Must(InferModel(test::FromText<v1::TileRequest>(R"(
    dims { key: 'n' value: 1 }
    kernel { graph { outputs: 'x' inputs { name: 'x' dtype: 'int32' shape: [-1, 2]
                                           dynamic_dims: '2 * n' strides: ['5 * n', '2'] } } })")));
  EXPECT_EQ(model.values[0].elements, 8);
  const auto outputs = EvaluateGraph(model, {[](int64_t place) { return place; }}, {});
  std::vector<Word> places;
  for (const Interval each : outputs->front()) places.push_back(each.low);
  EXPECT_THAT(places, testing::ElementsAre(0, 2, 5, 7));
}

TEST(ReplayReference, AnIntervalHoldsTheResultOfEveryValueInItsOperands) {
  std::mt19937_64 random(1);
  const auto any = [&] { return static_cast<double>(random() % 49) / 8 - 3; };
  for (int trial = 0; trial < 30'000; ++trial) {
    const OpInfo& info = GraphOps()[random() % GraphOps().size()];
    const Op op = test::ReplayOp(info.op);
    if (FamilyOf(op) != Family::kElementwise || op == Op::kWhere ||
        !info.meaningful.Has(DType::kFloat32)) {
      continue;
    }
    const DType result = GivesBool(op)     ? DType::kBool
                         : op == Op::kCast ? DType::kUint8
                                           : DType::kFloat32;
    const Operation operation = {op, DType::kFloat32, result, -0.5};
    std::array<Interval, 3> intervals;
    std::array<Word, 3> inside = {};
    for (int i = 0; i < std::min(info.max_inputs, op == Op::kClip ? 3 : 2); ++i) {
      std::array<double, 3> values = {any(), any(), any()};
      std::ranges::sort(values);
      inside[i] = AsWord(values[1]);
      intervals[i] = random() % 3 == 0 ? Interval::Exactly(inside[i])
                                       : Interval{AsWord(values[0]), AsWord(values[2])};
    }
    ASSERT_TRUE(Contains(result, Bound(operation, intervals[0], intervals[1], intervals[2]),
                         Compute(operation, inside[0], inside[1], inside[2])))
        << info.name << " in trial " << trial;
  }
}

TEST(ReplayCoverage, NamesTheSameFirstWrongByteAsCounting) {
  std::mt19937_64 random(2);
  for (int trial = 0; trial < 500; ++trial) {
    const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    const int64_t length = 1 + below(5);
    const int64_t columns = 1 + below(5);
    const int64_t rows = 1 + below(5);
    std::vector<int> writes(3 * rows * columns * length);
    Coverage coverage;
    for (int64_t tile = 0; tile < 3 * columns; ++tile) {
      Stripes stripes = {(tile / columns * rows * columns + tile % columns) * length, length, rows,
                         columns * length};
      if (below(25) == 0) stripes.begin -= below(stripes.begin + 1);
      if (below(25) == 0) stripes.length = 1 + below(length);
      coverage.Add(stripes);
      for (int64_t i = 0; i < rows * stripes.length; ++i) {
        ++writes[stripes.begin + i / stripes.length * stripes.pitch + i % stripes.length];
      }
    }
    const auto wrong = std::ranges::find_if(writes, [](int count) { return count != 1; });
    EXPECT_THAT(coverage.Check(std::ssize(writes), "z").ToString(),
                testing::HasSubstr(wrong == writes.end()
                                       ? "OK"
                                       : absl::StrCat("byte ", wrong - writes.begin(), " of z is ",
                                                      *wrong == 0 ? "never" : "written twice")));
  }
}

}  // namespace
}  // namespace tilesmith::replay
