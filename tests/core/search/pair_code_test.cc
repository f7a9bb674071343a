#include "core/search/pair_code.h"

#include <random>

#include "core/expr/text.h"
#include "gtest/gtest.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

// One expression of x and y, for any values of them.
class PairOf {
 public:
  explicit PairOf(const std::string& text)
      : flat_({}, {"x", "y"}, {test::Must(ParseExpr(text, "test"))}) {
    std::vector<Interval> root = flat_.Bind({});
    root[0] = root[1] = Interval::Everything();
    Run(flat_.body(), ~0U, root.data());
    code_ = PairCode({flat_.body().begin(), flat_.body().end()}, 0, {flat_.output(0)}, root);
  }

  PairCode& code() { return code_; }

  std::array<Interval, 2> Bounds(bool in_doubles) {
    code_.UseDoubles(in_doubles);
    code_.RunRest();
    return {code_.Get(flat_.output(0), 0), code_.Get(flat_.output(0), 1)};
  }

 private:
  FlatCode flat_;
  PairCode code_;
};

TEST(PairCode, GivesTheSameBoundsInDoublesWhereverItAllowsThem) {
  std::mt19937_64 random(1);
  const auto interval = [&] {
    // Just around a power of two, or a multiple of 3, is where rounding would show.
    const int bits = random() % 3 == 0 ? 48 + random() % 10 : random() % 5;
    const auto low = static_cast<int64_t>((uint64_t{1 + random() % 3} << bits) + random() % 5) - 4;
    return Interval{low, low + static_cast<int64_t>(random() % 2 * (random() % 6))};
  };
  for (const char* text : {"x", "x + y", "x - y", "x * y", "x / y", "x % y", "ceildiv(x, y)",
                           "align(x, y)", "min(x, y)", "max(x, y)", "x < y", "x <= y", "x == y",
                           "x != y", "x && y", "x || y", "x ? y : 3", "(x * 3 - 1) / x"}) {
    PairOf pair(text);
    int allowed = 0;
    for (int i = 0; i < 3000; ++i) {
      for (const size_t variable : {0, 1}) pair.code().Set(variable, interval(), interval());
      const std::array<Interval, 2> exact = pair.Bounds(false);
      if (!pair.code().SuitsDoubles(0) || !pair.code().SuitsDoubles(1)) continue;
      ++allowed;
      ASSERT_EQ(pair.Bounds(true), exact) << text << ", turn " << i;
    }
    EXPECT_GT(allowed, 100) << text;
    EXPECT_LT(allowed, 3000) << text;
  }
}

}  // namespace
}  // namespace tilesmith
