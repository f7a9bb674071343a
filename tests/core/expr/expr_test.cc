#include "core/expr/expr.h"

#include <algorithm>
#include <array>
#include <limits>
#include <random>

#include "absl/strings/str_cat.h"
#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/expr/flat.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

using test::Must;
using testing::HasSubstr;

constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

Expr Parse(const std::string& text) { return Must(ParseExpr(text, "field")); }

std::optional<int64_t> At(const Expr& expr, int64_t a, int64_t b) {
  return Substitute(expr, {{"a", a}, {"b", b}}).constant();
}

Expr RandomExpr(std::mt19937_64& random, int depth) {
  if (depth == 0 || random() % 6 == 0) {
    if (random() % 3 != 0) return Expr::Symbol(random() % 2 == 0 ? "a" : "b");
    const std::array<int64_t, 10> constants = {0, 1, 2, 3, 8, 32, -1, -5, kHuge / 4, -kHuge - 1};
    return constants[random() % constants.size()];
  }
  const int first = static_cast<int>(ExprOp::kAdd);
  const auto op =
      static_cast<ExprOp>(first + random() % (static_cast<int>(ExprOp::kSelect) - first + 1));
  const Expr left = RandomExpr(random, depth - 1);
  const Expr right = RandomExpr(random, depth - 1);
  return op == ExprOp::kSelect ? Select(RandomExpr(random, depth - 1), left, right)
                               : Expr::Binary(op, left, right);
}

TEST(Expr, EvaluatesWithFloorsAndShortCircuits) {
  const std::vector<std::pair<std::string, std::optional<int64_t>>> cases = {
      {"2 + 3 * 4", 14},
      {"10 - 3 - 2", 5},
      {"-7 / 2", -4},
      {"-7 % 2", 1},
      {"7 % -2", -1},
      {"ceildiv(-7, 2)", -3},
      {"ceildiv(7, 2)", 4},
      {"align(33, 32)", 64},
      {"min(4, 2, 3)", 2},
      {"3 > 2 && 2 >= 2", 1},
      {"!5 || 0", 0},
      {"0 ? 1 : 0 ? 2 : 3", 3},
      {"1 ? 4 : 1 / 0", 4},
      {"0 && 1 / 0", 0},
      {"0 * (1 / 0)", std::nullopt},
      {"9223372036854775807 + 1", std::nullopt},
      {"(-9223372036854775807 - 1) / -1", std::nullopt},
      {"align(9223372036854775807, 2)", std::nullopt}};
  for (const auto& [text, value] : cases) EXPECT_EQ(Parse(text).constant(), value) << text;
}

TEST(Expr, NamesWhatItCannotRead) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a +", "column 4"},
      {"a b", "expected an operator"},
      {"(a", "expected ')'"},
      {"1.5", "column 2"},
      {"0x10", "decimal"},
      {"pow(a, 2)", "\"pow\" is not"},
      {"align(a)", "expected ','"},
      {"99999999999999999999", "64 bits"},
      {"1 < a < 3", "chained"},
      {std::string(65, '(') + "1" + std::string(65, ')'), "depth limit of 64"},
      {std::string(4097, '1'), "limit of 4096"}};
  for (const auto& [text, message] : cases) {
    const absl::Status status = ParseExpr(text, "field").status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << text;
    EXPECT_THAT(std::string(status.message()), HasSubstr(message));
  }
}

TEST(Expr, Simplifies) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"b * 2 + a + 3 + a * 1 - 3", "2 * a + 2 * b"},
      {"(a + 1) * 8", "8 * a + 8"},
      {"(b + 1) * a - a * b", "a"},
      {"max(max(a - 1, 0) - 1, 0)", "max(a - 2, 0)"},
      {"min(min(a + 1, 9) + 1, 9)", "min(a + 2, 9)"},
      {"max(min(max(min(a, 99) - 1, 0), 99) - 1, 0)", "min(max(a - 2, 0), 97)"},
      {"max(min(a, 9) - min(a, 1), 0) + min(a, 1)", "min(a, 9)"},
      {"max(a - 3, 0) + min(a, 3)", "a"},
      {"max(8, b, a)", "max(a, b, 8)"},
      {"align(a * 64, 32)", "64 * a"},
      {"align(2 * align(a, 16), 32)", "2 * align(a, 16)"},
      {"(a * 8 + 4) / 4", "2 * a + 1"},
      {"max(a * 4, a * 2)", "4 * a"},
      {"max(max(a, 8192), 8192)", "max(a, 8192)"},
      {"a ? b : b", "b"}};
  for (const auto& [text, simple] : cases) EXPECT_EQ(ToString(Simplify(Parse(text))), simple);
  EXPECT_EQ(ToString(Simplify(Parse("max(a * 4, a * 2)"), Symbols::kAnySign)), "max(2 * a, 4 * a)");
}

TEST(Expr, PrintingAndSimplifyingKeepTheValue) {
  std::mt19937_64 random(1);
  int compared = 0;
  for (int i = 0; i < 3000; ++i) {
    const Expr expr = RandomExpr(random, 4);
    const auto a = static_cast<int64_t>(random() % 40);
    const auto b = static_cast<int64_t>(random() % 40);
    ASSERT_EQ(At(Parse(ToString(expr)), a - 9, b), At(expr, a - 9, b)) << ToString(expr);
    for (const auto& [symbols, shift] :
         {std::pair(Symbols::kNonNegative, 0), {Symbols::kAnySign, 20}}) {
      const auto before = At(expr, a - shift, b);
      const auto after = At(Simplify(expr, symbols), a - shift, b);
      if (!before || !after) continue;
      ASSERT_EQ(before, after) << ToString(expr);
      ++compared;
    }
  }
  EXPECT_GT(compared, 3000);
}

TEST(Expr, SimplifyingKeepsTheValueOfClampsAndProducts) {
  constexpr std::array<ExprOp, 7> kOps = {ExprOp::kAdd,      ExprOp::kSub, ExprOp::kMul,
                                          ExprOp::kMin,      ExprOp::kMax, ExprOp::kMax,
                                          ExprOp::kLessEqual};
  std::mt19937_64 random(3);
  for (int i = 0; i < 1500; ++i) {
    std::vector<Expr> parts = {Expr::Symbol("a"), Expr::Symbol("b")};
    for (int step = 0; step < 8; ++step) {
      const Expr other = random() % 2 == 0 ? parts[random() % parts.size()]
                                           : static_cast<int64_t>(random() % 9) - 2;
      parts.push_back(Expr::Binary(kOps[random() % kOps.size()], parts.back(), other));
    }
    for (const auto& [symbols, shift] :
         {std::pair(Symbols::kNonNegative, 0), {Symbols::kAnySign, 5}}) {
      const Expr simple = Simplify(parts.back(), symbols);
      for (int trial = 0; trial < 4; ++trial) {
        const auto a = static_cast<int64_t>(random() % 10) - shift;
        const auto b = static_cast<int64_t>(random() % 10) - shift;
        const auto before = At(parts.back(), a, b);
        ASSERT_TRUE(!before || before == At(simple, a, b)) << ToString(parts.back());
      }
    }
  }
}

TEST(Expr, AProductIsTheSameInEveryOrder) {
  std::vector<std::string> factors = {"(2 * a + 2)", "(a * b + a)", "(b - 3)", "8", "c"};
  const Expr expected = Simplify(Parse("16 * a * c * ((a + 1) * (b + 1)) * (b - 3)"));
  do {
    Expr product = 1;
    for (const std::string& factor : factors) product = Simplify(product * Parse(factor));
    ASSERT_EQ(ToString(product), ToString(expected));
  } while (std::ranges::next_permutation(factors).found);
}

TEST(Expr, NeverExpandsAProductOfSums) {
  Expr product = 1;
  for (int i = 0; i < 40; ++i) {
    product *= Expr::Symbol(absl::StrCat("t", i)) + Expr::Symbol(absl::StrCat("t", i + 1)) + 1;
  }
  EXPECT_EQ(Simplify(product).size(), product.size());
}

// `levels` deep, and with a text of 2^levels terms.
Expr Doubling(int levels) {
  Expr expr = Expr::Symbol("a");
  for (int i = 0; i < levels; ++i) expr = (expr + Expr::Symbol("b")) % (expr + 7);
  return expr;
}

TEST(Expr, WalksDeepAndSharedGraphsOnce) {
  constexpr int kLevels = 40'000;
  int64_t value = 3;
  for (int i = 0; i < kLevels; ++i) value = (value + 9) % (value + 7);
  const Expr expr = Doubling(kLevels);
  EXPECT_TRUE(expr == Doubling(kLevels));
  EXPECT_FALSE(expr == Doubling(kLevels - 1));
  EXPECT_TRUE(IsNonNegative(expr));
  EXPECT_THAT(SymbolsOf({expr}), testing::ElementsAre("a", "b"));
  EXPECT_EQ(At(expr, 3, 9), value);
  EXPECT_EQ(At(Simplify(Align(expr * 4, 4)), 3, 9), 4 * value);
  EXPECT_EQ(FlatCode({"a", "b"}, {}, {expr}).Evaluate({3, 9})[0], value);
  EXPECT_THAT(ToString(expr), testing::EndsWith("..."));
  const absl::Status status = FormulaWriter("field").Write(expr).status();
  EXPECT_EQ(DetailOf(status).reason(), v1::REASON_LIMIT);
  EXPECT_THAT(std::string(status.message()), HasSubstr("formulas pass the limit"));
}

TEST(Expr, FreesALongChainOfSquares) {
  Expr chain = Expr::Symbol("a");
  const Expr first = chain * chain;
  chain = first;
  for (int i = 0; i < 300'000; ++i) chain = chain * chain;
  chain = 0;
  EXPECT_EQ(ToString(first), "a * a");
}

TEST(Expr, FormulasSpellNamesThatWouldHideAFunction) {
  EXPECT_EQ(Must(FormulaWriter("field").Write(Parse("min(min, min_) + align(minimum, ceildiv)"))),
            "min(min_, min__) + align(minimum, ceildiv_)");
}

TEST(FlatCode, BoundsEveryValueInABoxAndIsExactOnPoints) {
  std::mt19937_64 random(2);
  for (int i = 0; i < 3000; ++i) {
    const Expr expr = RandomExpr(random, 3);
    const FlatCode code({}, {"a", "b"}, {expr});
    const auto bound = [&](Interval a, Interval b) {
      std::vector<Interval> registers = code.Bind({});
      registers[0] = a;
      registers[1] = b;
      tilesmith::Run(code.body(), registers.data());
      return registers[code.output(0)];
    };
    const auto a_low = static_cast<int64_t>(random() % 12) - 4;
    const auto b_low = static_cast<int64_t>(random() % 12) - 4;
    const Interval whole = bound({a_low, a_low + 3}, {b_low, b_low + i % 3});
    for (int64_t a = a_low; a <= a_low + 3; ++a) {
      for (int64_t b = b_low; b <= b_low + i % 3; ++b) {
        const auto value = At(expr, a, b);
        const Interval point = bound(Interval::Point(a), Interval::Point(b));
        ASSERT_TRUE(value ? point == Interval::Point(*value) : point.empty()) << ToString(expr);
        ASSERT_TRUE(!value || (whole.low <= *value && *value <= whole.high)) << ToString(expr);
      }
    }
  }
}

TEST(DType, ReadsTheSpellingsThatUsersHave) {
  for (const char* text : {"float16", "fp16", "half", "DT_FLOAT16", "torch.half", " Float16 "}) {
    EXPECT_EQ(Must(ParseDType(text, "dtype")), DType::kFloat16) << text;
  }
  EXPECT_EQ(Must(ParseDType("DT_FLOAT", "dtype")), DType::kFloat32);
  EXPECT_EQ(Must(ParseDType("DT_BF16", "dtype")), DType::kBfloat16);
  EXPECT_EQ(Must(ParseDType("uint32_t", "dtype")), DType::kUint32);
  for (const char* text : {"", "int", "float8"})
    EXPECT_FALSE(ParseDType(text, "dtype").ok()) << text;
}

TEST(Errors, KeepCallersTextOnOneShortLineAndSurviveTheWire) {
  EXPECT_EQ(Quote("a\n\"é\""), R"("a\n\"é\"")");
  EXPECT_EQ(Shorten("aé", 2), "a...");
  const absl::Status status = Refuse(v1::REASON_BUSY, "field", std::string(9000, 'x'));
  EXPECT_EQ(status.code(), absl::StatusCode::kUnavailable);
  EXPECT_LT(status.message().size(), 2000);
  EXPECT_EQ(DetailOf(FromProto(ToProto(status))).reason(), v1::REASON_BUSY);
}

}  // namespace
}  // namespace tilesmith
