#include "core/search/lane_code.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "core/expr/text.h"
#include "core/search/lane_steps.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tilesmith {
namespace {

// Of every op, with parts reused. A few constants are near the end of a double's exact range.
std::array<Expr, 3> RandomOutputs(std::mt19937_64& random) {
  std::vector<Expr> parts = {Expr::Symbol("a"), Expr::Symbol("b"), Expr::Symbol("n")};
  const auto any = [&]() -> Expr {
    if (random() % 4 != 0) return parts[random() % parts.size()];
    if (random() % 6 == 0)
      return (int64_t{1} << (44 + random() % 19)) - static_cast<int64_t>(random() % 3);
    return static_cast<int64_t>(random() % 12) - 2;
  };
  for (int step = 0; step < 7; ++step) {
    const auto op = static_cast<ExprOp>(static_cast<int>(ExprOp::kAdd) +
                                        random() % (random() % 2 == 0 ? 16 : 7));
    const std::array<Expr, 3> args = {any(), any(), any()};
    parts.push_back(op == ExprOp::kSelect ? Select(args[0], args[1], args[2])
                                          : Expr::Binary(op, args[0], args[1]));
  }
  return {parts[7], parts[8], parts[9]};
}

TEST(LaneCode, BoundsEveryBoxAndIsExactOnPoints) {
  std::mt19937_64 random(9);
  int trusted = 0;
  int failed = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const std::array<Expr, 3> outputs = RandomOutputs(random);
    SCOPED_TRACE(testing::Message() << "trial " << trial);
    const int64_t min = trial % 3 * 2 - 3;
    const std::vector<std::string> parameters = {"n"};
    const Problem problem(parameters,
                          {{.name = "a", .min = min, .max = 20}, {.name = "b", .max = 20}},
                          {outputs[0]}, outputs[1], outputs[2]);
    const FlatCode exact({"a", "b", "n"}, {}, outputs);
    const int64_t n = trial % 11 - 1;
    std::vector<Interval> registers = problem.code().Bind({n});
    registers[0] = {min, 20};
    registers[1] = {1, 20};
    const LaneCode& code = problem.lane_code();
    const LaneSlots slots(code.slots());
    const bool bound = code.Bind(registers, slots);
    if (!bound) continue;
    const size_t lanes = 1 + trial % kLanes;
    std::vector<std::array<Interval, 2>> boxes(lanes);
    for (size_t lane = 0; lane < lanes; ++lane) {
      for (size_t i = 0; i < 2; ++i) {
        const int64_t low = registers[i].low + static_cast<int64_t>(random() % 12);
        boxes[lane][i] = {low, low + static_cast<int64_t>(lane % 2 * (random() % 4))};
        slots[2 * i].lane[lane] = static_cast<double>(low);
        slots[2 * i + 1].lane[lane] = static_cast<double>(boxes[lane][i].high);
      }
    }
    const uint32_t failures = code.Run(slots);
    for (size_t lane = 0; lane < lanes; ++lane) {
      const bool has_failed = (failures >> lane & 1U) != 0;
      ++(has_failed ? failed : trusted);
      if (has_failed) continue;
      const auto read = [&](LaneCode::Slot slot) {
        return static_cast<int64_t>(slots[slot].lane[lane]);
      };
      const auto [as, bs] = boxes[lane];
      for (int64_t a = as.low; a <= as.high; ++a) {
        for (int64_t b = bs.low; b <= bs.high; ++b) {
          const auto values = exact.Evaluate({a, b, n});
          const std::vector<std::optional<int64_t>> bounds = {
              read(code.first_broken()), read(code.objective()), read(code.tiebreak())};
          const bool is_point = as.is_point() && bs.is_point();
          for (size_t i = 0; i < 3; ++i) {
            const auto value =
                i == 0 && values[0] ? std::optional<int64_t>(*values[0] != 0) : values[i];
            const bool is_sound =
                is_point ? bounds[i] == value
                         : !value || (i == 0 ? bounds[i] >= value : bounds[i] <= value);
            ASSERT_TRUE(is_sound) << ToString(outputs[i]) << " at " << a << ", " << b << ", " << n;
          }
        }
      }
    }
  }
  EXPECT_GT(trusted, 5000);
  EXPECT_GT(failed, 500);
}

TEST(LaneCode, DividesExactlyUpToItsLargestNumber) {
  const Expr a = Expr::Symbol("a");
  const Expr b = Expr::Symbol("b");
  const Problem problem(
      {}, {{.name = "a", .max = kLargestInLane}, {.name = "b", .max = kLargestInLane}}, {}, a / b,
      CeilDiv(a, b));
  std::vector<Interval> registers = problem.code().Bind({});
  registers[0] = registers[1] = {1, kLargestInLane};
  const LaneSlots slots(problem.lane_code().slots());
  ASSERT_TRUE(problem.lane_code().Bind(registers, slots));
  std::mt19937_64 random(2);
  for (int trial = 0; trial < 20'000; ++trial) {
    const auto divisor = 1 + static_cast<int64_t>(random() >> (14 + trial % 50));
    const int64_t dividend =
        std::min(kLargestInLane / divisor * divisor + trial % 3 - 1, kLargestInLane);
    for (const size_t slot : {0, 1, 2, 3})
      slots[slot].lane[0] = static_cast<double>(slot < 2 ? dividend : divisor);
    ASSERT_EQ(problem.lane_code().Run(slots) & 1U, 0);
    ASSERT_EQ(static_cast<int64_t>(slots[problem.lane_code().objective()].lane[0]),
              dividend / divisor);
    ASSERT_EQ(static_cast<int64_t>(slots[problem.lane_code().tiebreak()].lane[0]),
              (dividend + divisor - 1) / divisor);
  }
}

// Tests are built without optimisation, as a user's build may be, so nothing here is inlined.
TEST(LaneCode, EveryWidthRoundsQuotientsWhenUnoptimised) {
  std::vector runs = {&RunTwoWide};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) runs.push_back(&RunWithAvx2);
#endif
  constexpr LaneCode::Offset kSlot = sizeof(Lanes);
  const std::array<LaneCode::Step, 3> steps = {{
      {.op = LaneCode::Op::kDiv, .b = kSlot, .result = 2 * kSlot},
      {.op = LaneCode::Op::kCeilDiv, .b = kSlot, .result = 3 * kSlot},
      {},
  }};
  for (const auto run : runs) {
    std::array<Lanes, 4> slots = {{{{-7, -6, -1, 0, 1, 6, 7, 100}}, {{3, 3, 3, 3, 3, 3, 3, 7}}}};
    EXPECT_EQ(run(steps.data(), slots.data()), 0);
    EXPECT_THAT(slots[2].lane, testing::ElementsAre(-3, -2, -1, 0, 0, 2, 2, 14));
    EXPECT_THAT(slots[3].lane, testing::ElementsAre(-2, -2, 0, 0, 1, 2, 3, 15));
  }
}

}  // namespace
}  // namespace tilesmith
