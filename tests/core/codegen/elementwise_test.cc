// Runs the elementwise calls on the emulator, and holds their results to the replayer's meaning,
// their price to the emulator's count, and their scratch to what they ask for.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/replay/meaning.h"
#include "core/replay/number.h"
#include "core/target/call.h"
#include "core/target/op_table.h"
#include "core/target/target.h"
#include "tests/core/codegen/call_runner.h"
#include "tests/core/codegen/operands.h"
#include "tests/core/replay/device_library.h"

namespace tilesmith {
namespace {

using replay::Operation;
using replay::Word;

Word ElementAt(const std::string& tile, DType dtype, int64_t offset) {
  return replay::Decode(dtype,
                        reinterpret_cast<const uint8_t*>(tile.data()) + offset * BytesOf(dtype));
}

std::string TileOf(DType dtype, const std::vector<Operands>& operands, size_t input) {
  std::string tile(operands.size() * BytesOf(dtype), '\0');
  for (size_t i = 0; i < operands.size(); ++i)
    replay::Encode(dtype, operands[i].at(input),
                   reinterpret_cast<uint8_t*>(tile.data()) + i * BytesOf(dtype));
  return tile;
}

// Input i is in tile i, and the output in the tile after the last.
CallCase DenseCase(const Operation& operation, int64_t count) {
  // All tiles and the scratch must fit UB.
  count =
      std::min(count, 34'008 / std::max(BytesOf(operation.operands), BytesOf(operation.result)));
  CallCase test = {.call = {.op = test::PlannerOp(operation.op),
                            .extents = {Expr::Symbol("n")},
                            .alpha = operation.alpha,
                            .approximate = operation.approximate,
                            .fmod = operation.fmod,
                            .shifts_left = !operation.shift_right},
                   .symbols = {{"n", count}}};
  const std::vector<Operands> operands = DrawOperands(operation, count);
  for (size_t i = 0; i < InputCountOf(operation); ++i) {
    const DType dtype = DTypeOfInput(operation, i);
    test.call.inputs.emplace_back(
        View{.tile = static_cast<TileId>(i), .dtype = dtype, .strides = {1}});
    test.tiles.push_back(TileOf(dtype, operands, i));
  }
  test.call.outputs = {View{
      .tile = static_cast<TileId>(test.tiles.size()), .dtype = operation.result, .strides = {1}}};
  test.tiles.emplace_back(count * BytesOf(operation.result), '\x55');
  return test;
}

void SetLiteral(CallCase& test, size_t input, DType dtype, Word value) {
  test.call.inputs[input] = Literal{dtype, ScalarHolding(dtype, value)};
}

class Elementwise : public testing::TestWithParam<const char*> {
 protected:
  void Add(const Operation& operation, CallCase test) {
    operations_.push_back(operation);
    cases_.push_back(std::move(test));
  }
  void AddIfImplemented(const Operation& operation, CallCase test) {
    if (Implement(target_, test.call)) Add(operation, std::move(test));
  }

  std::vector<Operation> NativeOperations() const {
    std::vector<Operation> native;
    for (const Operation& untyped : ElementwiseOperations()) {
      for (const Operation& operation : OnEveryDType(untyped)) {
        if (Implement(target_, DenseCase(operation, 1).call)) native.push_back(operation);
      }
    }
    return native;
  }

  void RunAndCheck(size_t least_cases) const {
    EXPECT_GE(cases_.size(), least_cases);
    const std::vector<CallResult> results = RunCalls(target_, cases_);
    std::set<std::string> faults;
    for (size_t i = 0; i < results.size(); ++i) {
      const CallResult& result = results[i];
      if (result.fault) {
        if (faults.insert(*result.fault).second) ADD_FAILURE() << result.text << *result.fault;
        continue;
      }
      const auto counted = static_cast<double>(result.vector_cycles);
      EXPECT_NEAR(result.priced_cycles, counted, 0.2 * counted) << result.text;
      CheckValues(operations_[i], cases_[i], result);
    }
  }

  const Target& target_ = TargetNamed(GetParam());

 private:
  static void CheckValues(const Operation& operation, const CallCase& test,
                          const CallResult& result) {
    const Call& call = test.call;
    const View& output = call.outputs[0];
    const std::vector<int64_t> places = OffsetsIn(output, call.extents, test.symbols);
    std::vector<Operands> operands(places.size());
    for (size_t input = 0; input < call.inputs.size(); ++input) {
      if (const auto* literal = std::get_if<Literal>(&call.inputs[input])) {
        const auto& [real, integer] = literal->value;
        const Word value = integer ? replay::Convert(ValueOf(*integer, test.symbols), DType::kInt64,
                                                     literal->dtype)
                                   : replay::AsWord(real);
        for (Operands& each : operands) each.at(input) = value;
        continue;
      }
      const View& view = std::get<View>(call.inputs[input]);
      const std::vector<int64_t> offsets = OffsetsIn(view, call.extents, test.symbols);
      for (size_t i = 0; i < offsets.size(); ++i)
        operands[i].at(input) = ElementAt(test.tiles[view.tile], view.dtype, offsets[i]);
    }
    // All but the output's elements must be as they were.
    std::vector<std::string> expected = test.tiles;
    const int64_t bytes = BytesOf(output.dtype);
    const std::string& written = result.tiles[output.tile];
    for (size_t i = 0; i < places.size(); ++i) {
      const Word word = ElementAt(written, output.dtype, places[i]);
      if ((call.op == Op::kSin || call.op == Op::kCos) &&
          std::abs(replay::AsReal(operands[i][0])) >= 0x1p31) {
        ASSERT_TRUE(replay::IsNan(output.dtype, word)) << result.text << " at " << i;
      }
      const auto mismatch = Mismatch(operation, operands[i], word);
      if (mismatch) FAIL() << result.text << " at " << i << ": " << *mismatch;
      expected[output.tile].replace(places[i] * bytes, bytes, written, places[i] * bytes, bytes);
    }
    EXPECT_TRUE(result.tiles == expected) << result.text << " writes outside its output";
  }

  std::vector<Operation> operations_;
  std::vector<CallCase> cases_;
};

TEST_P(Elementwise, EveryOpAndDTypeOnDenseTiles) {
  for (const Operation& operation : NativeOperations()) {
    for (const int64_t count : {1, 203, 8501}) Add(operation, DenseCase(operation, count));
  }
  RunAndCheck(700);
}

// The replayer allows some of these an absolute error, which would hide a result that cancels.
TEST_P(Elementwise, ActivationsKeepTheirRelativeAccuracyNearZero) {
  constexpr DType kFloat = DType::kFloat32;
  // From 2^-40 to 1, with both signs.
  std::vector<Operands> operands;
  for (int step = 0; step <= 4000; ++step) {
    const float size = std::exp2(static_cast<float>(-step) / 100);
    for (const float x : {size, -size}) operands.push_back({replay::AsWord(x), 0, 0});
  }
  const std::vector<Operation> operations = {
      {replay::Op::kTanh, kFloat, kFloat},
      {replay::Op::kSigmoid, kFloat, kFloat},
      {replay::Op::kErf, kFloat, kFloat},
      {replay::Op::kGelu, kFloat, kFloat},
      {replay::Op::kGelu, kFloat, kFloat, 0, /*approximate=*/true}};
  std::vector<CallCase> cases;
  for (const Operation& operation : operations) {
    cases.push_back(DenseCase(operation, std::ssize(operands)));
    cases.back().tiles[0] = TileOf(kFloat, operands, 0);
  }
  const std::vector<CallResult> results = RunCalls(target_, cases);
  for (size_t i = 0; i < results.size(); ++i) {
    ASSERT_EQ(results[i].fault, std::nullopt);
    for (int64_t at = 0; at < std::ssize(operands); ++at) {
      const double exact = replay::AsReal(replay::Compute(operations[i], operands[at][0], 0, 0));
      ASSERT_NEAR(replay::AsReal(ElementAt(results[i].tiles[1], kFloat, at)) / exact, 1, 0x1p-20)
          << results[i].text << " of " << replay::AsReal(operands[at][0]);
    }
  }
}

TEST_P(Elementwise, InPlaceOnEachInput) {
  for (const Operation& operation : NativeOperations()) {
    for (size_t input = 0; input < InputCountOf(operation); ++input) {
      CallCase test = DenseCase(operation, 333);
      const bool fits = BytesOf(DTypeOfInput(operation, input)) == BytesOf(operation.result);
      if (!fits || !Implement(target_, test.call).value().works_in_place) continue;
      test.call.outputs[0].tile = static_cast<TileId>(input);
      Add(operation, std::move(test));
    }
  }
  RunAndCheck(200);
}

TEST_P(Elementwise, WithLiterals) {
  size_t turn = 0;
  for (const Operation& operation : NativeOperations()) {
    const size_t inputs = InputCountOf(operation);
    if (inputs == 1) continue;
    const DType dtype = operation.operands;
    const std::vector<Word> edges = EdgeValues(dtype);
    const CallCase dense = DenseCase(operation, 301);
    for (size_t input = inputs - 2; input < inputs; ++input) {
      // These have shortcuts for particular values.
      const bool tries_all =
          input == 1 && (operation.op == replay::Op::kPow || operation.op == replay::Op::kDiv ||
                         operation.op == replay::Op::kBitShift);
      for (size_t i = 0; i < (tries_all ? edges.size() : 3); ++i) {
        CallCase test = dense;
        SetLiteral(test, input, dtype, edges[(tries_all ? i : turn += 7) % edges.size()]);
        AddIfImplemented(operation, test);
        if (i > 0) continue;
        SetLiteral(test, 2 * inputs - 3 - input, dtype, edges[++turn % edges.size()]);
        AddIfImplemented(operation, test);
      }
      CallCase of_dims = dense;
      of_dims.call.inputs[input] = Literal{dtype, {.integer = Expr::Symbol("n") - 300}};
      AddIfImplemented(operation, of_dims);
    }
  }
  RunAndCheck(1000);
}

TEST_P(Elementwise, ArithmeticOnBroadcastOperands) {
  struct Box {
    std::vector<int64_t> extents;
    int64_t pitch_blocks = 0;
  };
  // Short rows, one row, more than 255 rows, a pitch past 255 blocks, and tails of wide tiles.
  const std::vector<Box> boxes = {
      {{5}, 1},          {{3001}, 376},    {{2040, 7}, 1},  {{300, 21}, 3},    {{1, 9}, 2},
      {{3, 30}, 4},      {{400, 37}, 5},   {{50, 70}, 9},   {{60, 250}, 32},   {{20, 11}, 40},
      {{3, 1500}, 190},  {{7, 2100}, 270}, {{2, 90, 8}, 1}, {{100, 3, 15}, 2}, {{30, 2, 130}, 17},
      {{4, 5, 600}, 75}, {{6, 5, 60}, 8}};
  constexpr std::array kOps = {replay::Op::kAdd, replay::Op::kSub, replay::Op::kMul,
                               replay::Op::kDiv, replay::Op::kMin, replay::Op::kMax};
  constexpr std::array kDTypes = {DType::kFloat32, DType::kFloat16, DType::kInt32, DType::kFloat32,
                                  DType::kInt16};
  size_t turn = 0;
  for (const auto& [extents, pitch_blocks] : boxes) {
    const size_t rank = extents.size();
    // A bit for each axis along which the operand varies.
    for (unsigned varies = 0; varies < 1U << rank; ++varies) {
      for (const size_t input : {0, 1}) {
        const replay::Op op = kOps.at(++turn % kOps.size());
        const DType dtype =
            op == replay::Op::kDiv ? DType::kFloat32 : kDTypes.at(turn % kDTypes.size());
        const Operation operation = {op, dtype, dtype};
        const int64_t pitch = pitch_blocks * kBlockBytes / BytesOf(dtype);
        const auto layout = [&](unsigned axes) {
          ExprList strides(rank, 0);
          int64_t size = 1;
          for (size_t axis = rank; axis-- > 0;) {
            if ((axes >> axis & 1) == 0) continue;
            strides[axis] = size;
            size *= axis + 1 == rank ? pitch : extents[axis];
          }
          return std::pair(strides, size);
        };
        const auto [strides, size] = layout(~0U);
        const auto [own_strides, own_size] = layout(varies);
        const std::vector<Operands> operands = DrawOperands(operation, size);
        CallCase test = DenseCase(operation, 1);
        test.call.extents.assign(extents.begin(), extents.end());
        test.tiles = {TileOf(dtype, operands, 0), TileOf(dtype, operands, 1),
                      TileOf(dtype, operands, 2)};
        test.tiles[input].resize(own_size * BytesOf(dtype));
        test.junk_padded = {0, 1};
        std::get<View>(test.call.inputs[input]).strides = own_strides;
        std::get<View>(test.call.inputs[1 - input]).strides = strides;
        test.call.outputs[0].strides = strides;
        if (turn % 3 == 0 || size * BytesOf(dtype) == kMaxTileBytes) {
          test.call.outputs[0].tile = static_cast<TileId>(1 - input);
          test.tiles.pop_back();
        }
        Add(operation, std::move(test));
      }
    }
  }
  RunAndCheck(150);
}

TEST_P(Elementwise, IotaCountsFromItsBase) {
  std::vector<CallCase> cases;
  for (const int64_t count : {1, 2, 3, 5, 8, 9, 33, 64, 65, 130, 700, 1025, 4096, 16320}) {
    cases.push_back({.call = {.op = Op::kIota,
                              .extents = {count},
                              .outputs = {View{.dtype = DType::kInt32, .strides = {1}}},
                              .index_base = HighestOf(DType::kInt32) - count},
                     .tiles = {std::string(4 * count, '\0')}});
  }
  for (const CallResult& result : RunCalls(target_, cases)) {
    ASSERT_FALSE(result.fault) << result.text << result.fault.value_or("");
    const int64_t count = std::ssize(result.tiles[0]) / 4;
    for (int64_t i = 0; i < count; ++i)
      ASSERT_EQ(ElementAt(result.tiles[0], DType::kInt32, i), HighestOf(DType::kInt32) - count + i);
    const auto counted = static_cast<double>(result.vector_cycles);
    EXPECT_NEAR(result.priced_cycles, counted, 0.2 * counted) << result.text;
  }
}

INSTANTIATE_TEST_SUITE_P(Chips, Elementwise, testing::Values("Ascend910B2", "Ascend950PR_9599"));

TEST(ElementwiseOnOlderChips, IsRefusedWhereTheApiLacksAnInstruction) {
  const auto has = [](const char* soc, replay::Op op, DType operands, DType result) {
    return Implement(TargetNamed(soc), DenseCase({op, operands, result}, 1).call).has_value();
  };
  using enum DType;
  EXPECT_TRUE(has("Ascend310P3", replay::Op::kEqual, kFloat32, kBool));
  EXPECT_FALSE(has("Ascend310P3", replay::Op::kEqual, kInt32, kBool));
  EXPECT_FALSE(has("Ascend310P3", replay::Op::kLess, kInt32, kBool));
  EXPECT_TRUE(has("Ascend310P3", replay::Op::kTanh, kFloat16, kFloat16));
  EXPECT_FALSE(has("Ascend310B1", replay::Op::kTanh, kFloat16, kFloat16));
  EXPECT_TRUE(has("Ascend910A", replay::Op::kRelu, kFloat16, kFloat16));
  EXPECT_FALSE(has("Ascend910A", replay::Op::kRelu, kFloat32, kFloat32));
  EXPECT_FALSE(has("Ascend910A", replay::Op::kAdd, kInt16, kInt16));
  EXPECT_FALSE(has("Ascend910A", replay::Op::kWhere, kFloat32, kFloat32));
}

}  // namespace
}  // namespace tilesmith
