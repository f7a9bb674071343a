#include "core/range/bounds.h"

#include <array>
#include <random>
#include <string>
#include <vector>

#include "core/expr/text.h"
#include "gtest/gtest.h"
#include "tests/support/data.h"

namespace tilesmith::range {
namespace {

bool Proves(const std::string& claim) {
  const FlatCode code({"n", "t"}, {}, {test::Must(ParseExpr(claim, "claim"))});
  BoxBounds bounds;
  bounds.Reset(code, {Interval{1, int64_t{1} << 31}, Interval{1, 4096}});
  return bounds.Holds(code.output(0));
}

TEST(BoxBounds, ProvesWhatIntervalsAloneCannot) {
  for (const char* claim :
       {"min(t, n) <= n", "n - (ceildiv(n, t) - 1) * t > 0", "n - (ceildiv(n, t) - 1) * t <= t",
        "n - n / t * t >= 0", "ceildiv(n, ceildiv(n, 48)) <= 48", "align(n, 8) - n < 8",
        "ceildiv(n, min(align(ceildiv(n, 24 / t + 1), 16), n)) <= 24 / t + 1", "n * 64 % 32 == 0",
        "min(align(n, 16), 256) * 2 % 32 == 0", "n % t < t"}) {
    EXPECT_TRUE(Proves(claim)) << claim;
  }
  for (const char* claim :
       {"min(t, n) < n", "n - (ceildiv(n, t) - 1) * t < t", "n / (t - 1) >= 0",
        "ceildiv(n, ceildiv(n, 48)) <= 47", "n * n * n > 0", "n * 16 % 32 == 0"}) {
    EXPECT_FALSE(Proves(claim)) << claim;
  }
}

// Parts are reused, since only related values have anything to prove.
std::vector<Expr> RelatedExprs(std::mt19937_64& random) {
  std::vector<Expr> parts = {Expr::Symbol("a"), Expr::Symbol("b")};
  const auto any = [&]() -> Expr {
    if (random() % 4 == 0) return static_cast<int64_t>(random() % 6) - (random() % 8 == 0 ? 3 : 0);
    return parts[random() % parts.size()];
  };
  for (int step = 0; step < 6; ++step) {
    const Expr x = any();
    const Expr y = any();
    const Expr z = any();
    const auto op = static_cast<ExprOp>(static_cast<int>(ExprOp::kAdd) + random() % 15);
    const std::array<Expr, 9> forms = {Expr::Binary(op, x, y),
                                       Expr::Binary(op, x, y),
                                       Expr::Binary(op, y, x),
                                       Select(Less(x, z), y, z),
                                       (CeilDiv(x, y) - 1) * y,
                                       x / y * y,
                                       CeilDiv(x, Min(Align(CeilDiv(x, y), z), x)),
                                       CeilDiv(x, Max(CeilDiv(x, y), z)) * (z / y),
                                       x * (int64_t{1} << 60)};
    parts.push_back(forms[random() % forms.size()]);
  }
  for (int claim = 0; claim < 12; ++claim) {
    const Expr x = parts[random() % 8] + static_cast<int64_t>(random() % 3 - 1);
    const auto op = static_cast<ExprOp>(static_cast<int>(ExprOp::kLess) + random() % 4);
    parts.push_back(Expr::Binary(op, x, parts[random() % 8]));
  }
  return parts;
}

TEST(BoxBounds, EveryFactHoldsAtEveryPoint) {
  std::mt19937_64 random(5);
  int beyond_intervals = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const std::vector<Expr> exprs = RelatedExprs(random);
    const FlatCode code({"a", "b"}, {}, exprs);
    const auto low = static_cast<int64_t>(random() % 12) - 2;
    const std::array<Interval, 2> box = {{{low, low + 7}, {trial % 3, trial % 3 + trial % 5}}};
    std::vector<std::vector<std::optional<int64_t>>> points;
    for (int64_t a = box[0].low; a <= box[0].high; ++a) {
      for (int64_t b = box[1].low; b <= box[1].high; ++b) points.push_back(code.Evaluate({a, b}));
    }
    BoxBounds bounds;
    bounds.Reset(code, box);
    for (size_t i = 0; i < exprs.size(); ++i) {
      const bool holds = bounds.Holds(code.output(i));
      const Fact& fact = bounds.FactOf(code.output(i));
      beyond_intervals += holds && fact.range.may_be_false() ? 1 : 0;
      for (const auto& values : points) {
        const std::optional<int64_t> value = values[i];
        const bool is_sound =
            value ? fact.range.low <= *value && *value <= fact.range.high &&
                        (fact.divisor == 0 ? *value == 0 : *value % fact.divisor == 0) &&
                        (!holds || *value != 0)
                  : fact.may_fault && !holds;
        ASSERT_TRUE(is_sound) << "trial " << trial << ": " << ToString(exprs[i]);
      }
    }
  }
  EXPECT_GT(beyond_intervals, 1000);
}

}  // namespace
}  // namespace tilesmith::range
