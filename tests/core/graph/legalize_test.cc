// Evaluates legalized graphs element by element, with the replayer's meaning of each call.
#include "core/graph/legalize.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/limits.h"
#include "core/base/work.h"
#include "core/graph/graph.h"
#include "core/graph/legalizer.h"
#include "core/platform/catalogue.h"
#include "core/replay/meaning.h"
#include "core/replay/number.h"
#include "core/target/op_table.h"
#include "core/target/target.h"
#include "tests/core/codegen/call_runner.h"
#include "tests/core/codegen/operands.h"
#include "tests/core/replay/device_library.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

using replay::Operation;
using replay::Word;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// One node, whose second input may be a constant.
class Lowered {
 public:
  Lowered(const Target& target, const Operation& operation, std::optional<Word> constant = {},
          std::optional<DType> second = {}) {
    Legalizer legalizer(target);
    Value value = {.op = test::PlannerOp(operation.op),
                   .type = {operation.result, {7}},
                   .alpha = operation.alpha,
                   .approximate = operation.approximate,
                   .fmod = operation.fmod,
                   .shifts_left = !operation.shift_right};
    for (size_t i = 0; i < InputCountOf(operation); ++i) {
      const DType dtype = i == 1 && second ? *second : DTypeOfInput(operation, i);
      const bool is_constant = constant && i + 1 == InputCountOf(operation);
      value.inputs.push_back(
          legalizer.graph().Add(is_constant ? Value{.op = Op::kConstant,
                                                    .type = {dtype, {}},
                                                    .scalar = ScalarHolding(dtype, *constant)}
                                            : Value{.type = {dtype, {7}}}));
    }
    result_ = legalizer.Lower(value);
    graph_ = std::move(legalizer.graph());
    for (const Value& each : graph_.values) {
      const DType dtype =
          each.inputs.empty() ? each.type.dtype : graph_[each.inputs.back()].type.dtype;
      operations_.push_back({test::ReplayOp(each.op), dtype, each.type.dtype, each.alpha,
                             each.approximate, each.fmod, !each.shifts_left});
      if (!result_ || each.inputs.empty()) continue;
      EXPECT_TRUE(ImplementDense(target, each, dtype, each.type.dtype))
          << Describe(operation) << " leaves " << Describe(operations_.back());
    }
    if (result_) {
      EXPECT_EQ(graph_[*result_].type.dtype, operation.result) << Describe(operation);
    }
  }

  bool ok() const { return result_.has_value(); }

  // Each result of the op `inexact` is moved by `ulps` places, as a chip's may be.
  Word Evaluate(const Operands& inputs, Op inexact = Op::kInput, int ulps = 0) const {
    std::vector<Word> words(graph_.values.size());
    for (size_t id = 0; id < words.size(); ++id) {
      const Value& value = graph_.values[id];
      const auto& [real, integer] = value.scalar;
      if (value.op == Op::kInput) {
        words[id] = inputs.at(id);
      } else if (value.op == Op::kConstant) {
        words[id] = integer
                        ? replay::Convert(ValueOf(*integer, {}), DType::kInt64, value.type.dtype)
                        : replay::AsWord(real);
      } else {
        const auto input = [&](size_t i) {
          return i < value.inputs.size() ? words[value.inputs[i]] : 0;
        };
        words[id] = replay::Compute(operations_[id], input(0), input(1), input(2));
        // A float32's last place is 29 bits up in a double.
        if (value.op == inexact && std::isnormal(replay::AsReal(words[id])))
          words[id] += ulps * (Word{1} << 29);
      }
    }
    return words[result_.value()];
  }

 private:
  Graph graph_;
  std::vector<Operation> operations_;
  std::optional<ValueId> result_;
};

bool DividesIntegers(const Operation& operation) {
  return IsInteger(operation.operands) &&
         (operation.op == replay::Op::kDiv || operation.op == replay::Op::kMod);
}

void ExpectSameMeaning(const Lowered& lowered, const Operation& operation,
                       std::vector<Operands> drawn, std::optional<Word> constant = {}) {
  int ulps = 0;
  for (Operands& operands : drawn) {
    if (constant) operands.at(InputCountOf(operation) - 1) = *constant;
    if (DividesIntegers(operation)) ulps = (ulps + 2) % 3 - 1;
    const auto mismatch = Mismatch(operation, operands, lowered.Evaluate(operands, Op::kDiv, ulps));
    if (mismatch) FAIL() << *mismatch << (constant ? ", with a constant" : "");
  }
}

class Legalized : public testing::TestWithParam<const char*> {};

TEST_P(Legalized, ElementwiseOpsKeepTheirMeaning) {
  const Target& target = TargetNamed(GetParam());
  for (const Operation& untyped : ElementwiseOperations()) {
    if (untyped.op == replay::Op::kClip) continue;
    for (const Operation& operation : OnEveryDType(untyped)) {
      const Lowered lowered(target, operation);
      const bool is_wide_power =
          operation.op == replay::Op::kPow &&
          (BytesOf(operation.operands) == 8 || operation.operands == DType::kUint32);
      EXPECT_TRUE(lowered.ok() || is_wide_power || !target.has_generator) << Describe(operation);
      const bool is_thorough = target.has_generator && DividesIntegers(operation);
      if (lowered.ok())
        ExpectSameMeaning(lowered, operation, DrawOperands(operation, is_thorough ? 8000 : 500));
      if (!target.has_generator) continue;
      const std::vector<Operands> few = DrawOperands(operation, is_thorough                    ? 100
                                                                : InputCountOf(operation) == 1 ? 1
                                                                                               : 8);
      for (const Word constant : EdgeValues(operation.operands)) {
        const Lowered with_constant(target, operation, constant);
        EXPECT_TRUE(with_constant.ok() || !lowered.ok()) << Describe(operation);
        if (with_constant.ok()) ExpectSameMeaning(with_constant, operation, few, constant);
      }
    }
  }
}

TEST(Legalize, DividesInt64BySmallConstantsExactly) {
  const Target& target = TargetNamed("Ascend910B2");
  for (Operation operation : {Operation{replay::Op::kDiv}, Operation{replay::Op::kMod},
                              Operation{.op = replay::Op::kMod, .fmod = true}}) {
    operation.operands = operation.result = DType::kInt64;
    for (const Word divisor : {3, 48, -48, 1000003, -(1 << 30), (1 << 30) - 1, (1 << 30) + 1}) {
      std::vector<Operands> drawn = DrawOperands(operation, 1500);
      // Multiples of the divisor and their neighbours, of every size.
      for (size_t i = 0; i < 1500; ++i) {
        const Word near = drawn[i][0] / 2 / divisor * divisor + static_cast<Word>(i % 3) - 1;
        drawn.push_back({near, 0, 0});
      }
      ExpectSameMeaning(Lowered(target, operation, divisor), operation, drawn, divisor);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Chips, Legalized,
                         testing::Values("Ascend910B2", "Ascend950PR_9599", "Ascend310P3",
                                         "Ascend310B1", "Ascend910A"));

TEST(Legalize, WholePowersOfIntegersSurviveAnInexactPow) {
  const Operation power = {replay::Op::kPow, DType::kInt16, DType::kInt16};
  const Lowered lowered(TargetNamed("Ascend910B2"), power, {}, DType::kFloat32);
  for (const int ulps : {-8, 0, 8}) {
    EXPECT_EQ(lowered.Evaluate({3, replay::AsWord(2)}, Op::kPow, ulps), 9);
    EXPECT_EQ(lowered.Evaluate({-31, replay::AsWord(3)}, Op::kPow, ulps), -29791);
    EXPECT_EQ(lowered.Evaluate({2, replay::AsWord(-1)}, Op::kPow, ulps), 0);
    EXPECT_EQ(lowered.Evaluate({10, replay::AsWord(0.5)}, Op::kPow, ulps), 3);
  }
}

Chip ChipNamed(const std::string& soc) {
  v1::Platform platform;
  platform.set_soc(soc);
  return test::Must(Catalogue().Resolve(platform));
}

std::string RefusalOf(const std::string& soc, const Operation& operation) {
  Graph graph;
  const ValueId x = graph.Add({.type = {operation.operands, {4}}});
  Value value = {.op = test::PlannerOp(operation.op), .type = {operation.result, {4}}};
  value.inputs.assign(InputCountOf(operation), x);
  graph.outputs = {graph.Add(value)};
  v1::Graph message;
  message.add_nodes()->set_op(std::string(replay::RowOf(operation.op).name));
  WorkBudget budget(kCompileWork);
  return std::string(Legalize(graph, message, ChipNamed(soc), budget).status().message());
}

TEST(ListOps, OffersOnlyWhatAnOlderChipsApiHas) {
  const auto dtypes = [](const std::string& soc, const std::string& name) {
    const v1::ListOpsResponse ops = ListOps(ChipNamed(soc));
    const auto& names = std::ranges::find(ops.ops(), name, &v1::OpDescription::name)->dtypes();
    return std::vector<std::string>(names.begin(), names.end());
  };
  EXPECT_THAT(dtypes("Ascend310P3", "Less"), ElementsAre("int8", "uint8", "float16", "float32"));
  EXPECT_THAT(dtypes("Ascend310B1", "Erf"), IsEmpty());
  EXPECT_THAT(dtypes("Ascend910A", "Relu"), Contains("float32"));
  EXPECT_THAT(dtypes("Ascend910A", "GatherElements"), IsEmpty());
  EXPECT_THAT(dtypes("Ascend910B2", "GatherElements"), Contains("int64"));
}

TEST(Legalize, ARefusalSaysWhatWouldWork) {
  using enum DType;
  EXPECT_THAT(
      RefusalOf("Ascend910B2", {replay::Op::kPow, kInt64, kInt64}),
      HasSubstr(
          "on int64; use one of int8, uint8, int16, uint16, int32, float16, bfloat16, float32"));
  EXPECT_THAT(RefusalOf("Ascend910B2", {replay::Op::kCast, kInt32, kFloat64}),
              HasSubstr("use float32"));
  EXPECT_THAT(RefusalOf("Ascend310P3", {replay::Op::kCast, kInt64, kFloat32}),
              HasSubstr("it can give "));
  EXPECT_THAT(RefusalOf("Ascend310B1", {replay::Op::kTanh, kFloat32, kFloat32}),
              HasSubstr("use a chip for which ListOps gives the op"));
}

}  // namespace
}  // namespace tilesmith
