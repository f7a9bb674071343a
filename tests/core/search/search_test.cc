#include "core/search/search.h"

#include <algorithm>
#include <array>
#include <bit>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/expr/text.h"
#include "core/search/box_queue.h"
#include "gtest/gtest.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

struct Sample {
  std::vector<Variable> variables;
  std::vector<Expr> constraints;
  Expr objective;
  Expr tiebreak;
};

Expr ExprOf(const std::string& text) { return test::Must(ParseExpr(text, "test")); }

Sample RandomSample(std::mt19937& random) {
  const auto pick = [&](const std::vector<std::string>& forms) {
    const std::array<const char*, 3> names = {"a", "b", "c"};
    const char* x = names[random() % 3];
    const char* y = names[random() % 3];
    const std::string& form = forms[random() % forms.size()];
    return ExprOf(
        absl::StrReplaceAll(form, {{"X", x}, {"Y", y}, {"K", absl::StrCat(1 + random() % 40)}}));
  };
  Sample sample;
  for (const char* name : {"a", "b", "c"}) {
    Variable variable{.name = name};
    variable.min = static_cast<int64_t>(random() % 6) - 2;
    variable.max = static_cast<int64_t>(3 + random() % 14);
    variable.multiple_of = random() % 3 == 0 ? 2 + random() % 4 : 1;
    variable.steps = random() % 2 == 0 ? Steps::kMultiples : static_cast<Steps>(random() % 3);
    if (variable.steps == Steps::kMultiples && random() % 4 == 0)
      variable.max = Min(16, pick({"K - X", "K / X"}));
    sample.variables.push_back(variable);
  }
  const std::vector<std::string> terms = {
      "ceildiv(K, X) * Y", "K % X",       "align(X * Y, 8)",
      "(X - 7) * (Y - 5)", "K / (X - Y)", "X % 3 == 0 ? K : Y",
      "max(X, Y)",         "0",           "X * 1152921504606846976 / 1152921504606846976"};
  sample.objective = pick(terms);
  sample.objective += pick(terms);
  sample.tiebreak = pick(terms);
  sample.constraints = {pick({"X * Y <= K", "X + Y != K", "K % X", "X < 3 || Y > 4", "1"})};
  return sample;
}

bool Takes(const Variable& variable, int64_t value, const Bindings& values) {
  const auto min = Substitute(variable.min, values).constant();
  const auto max = Substitute(variable.max, values).constant();
  if (!min || !max || value < *min || value > *max) return false;
  const bool multiple = value % variable.multiple_of == 0;
  const bool power = value > 0 && std::has_single_bit(static_cast<uint64_t>(value));
  if (variable.steps == Steps::kLadder) {
    return value == *max || (value > 0 && multiple) || (power && value < variable.multiple_of);
  }
  return multiple && (power || variable.steps == Steps::kMultiples);
}

// Rows of objective, tiebreak and the negated values, which sort as the search must rank them.
using Row = std::array<int64_t, 5>;

std::vector<Row> BruteForce(const Sample& sample, size_t count) {
  std::vector<Row> rows;
  for (int64_t index = 0; index < 19 * 19 * 19; ++index) {
    const std::array<int64_t, 3> point = {index % 19 - 2, index / 19 % 19 - 2, index / 361 - 2};
    const Bindings values = {{"a", point[0]}, {"b", point[1]}, {"c", point[2]}};
    if (!Takes(sample.variables[0], point[0], values) ||
        !Takes(sample.variables[1], point[1], values) ||
        !Takes(sample.variables[2], point[2], values)) {
      continue;
    }
    const auto objective = Substitute(sample.objective, values).constant();
    const auto tiebreak = Substitute(sample.tiebreak, values).constant();
    if (objective && tiebreak &&
        Substitute(sample.constraints[0], values).constant().value_or(0) != 0) {
      rows.push_back({*objective, *tiebreak, -point[0], -point[1], -point[2]});
    }
  }
  std::ranges::sort(rows);
  rows.resize(std::min(rows.size(), count));
  return rows;
}

std::vector<Row> Solve(const Sample& sample, size_t count, Effort& effort,
                       bool best_first = false) {
  const Problem problem({}, sample.variables, sample.constraints, sample.objective,
                        sample.tiebreak);
  Ranking ranking(count);
  Search search(problem, {}, {}, 0, effort);
  if (best_first) {
    Search::RunAll({&search, 1}, ranking);
  } else {
    search.Run(ranking);
  }
  std::vector<Row> rows;
  for (const auto& [rank, values] : ranking.best()) {
    rows.push_back({rank.objective, rank.tiebreak, -values[0], -values[1], -values[2]});
  }
  return rows;
}

TEST(Search, EqualsBruteForceWithAndWithoutPruning) {
  std::mt19937 random(7);
  Effort pruned;
  Effort exhaustive{.prune = false};
  int solvable = 0;
  for (int i = 0; i < 120; ++i) {
    const Sample sample = RandomSample(random);
    const size_t count = i % 2 == 0 ? 1 : 5;
    const std::vector<Row> expected = BruteForce(sample, count);
    ASSERT_EQ(Solve(sample, count, pruned), expected) << "sample " << i;
    ASSERT_EQ(Solve(sample, count, pruned, /*best_first=*/true), expected) << "sample " << i;
    ASSERT_EQ(Solve(sample, count, exhaustive), expected) << "sample " << i;
    solvable += expected.empty() ? 0 : 1;
  }
  EXPECT_GT(solvable, 50);
  EXPECT_LT(pruned.candidates, exhaustive.candidates);
}

TEST(Search, HintsSaveWorkAndKeepTheOptimum) {
  Sample sample{.variables = {{.name = "a", .max = 5000}, {.name = "b", .max = 48}, {.name = "c"}},
                .constraints = {ExprOf("a <= 900")},
                .objective = ExprOf("ceildiv(ceildiv(5000, a), b) * (a + 40) + b")};
  Effort plain;
  const std::vector<Row> expected = Solve(sample, 1, plain);
  sample.variables[0].tile_of = {5000};
  sample.variables[0].feasible_max = 900;
  Effort hinted;
  EXPECT_EQ(Solve(sample, 1, hinted), expected);
  EXPECT_LT(hinted.candidates, plain.candidates);
}

// `terms` sawteeth, whose bounds say nothing until both variables are settled.
Sample Rugged(int terms) {
  Sample sample{.variables = {{.name = "a", .max = 1 << 20}, {.name = "b", .max = 1 << 20}}};
  const Expr product = Expr::Symbol("a") * Expr::Symbol("b");
  for (int i = 0; i < terms; ++i) sample.objective += (product + i) % (1009 + i);
  return sample;
}

TEST(Search, ALargeProblemGetsFewerCandidatesButStillAPlan) {
  const auto candidates = [](int terms) {
    const Sample sample = Rugged(terms);
    const Problem problem({}, sample.variables, {}, sample.objective, 0);
    int polls = 0;
    Effort effort{.budget = 100'000, .should_stop = [&] { return ++polls < 0; }};
    Ranking ranking(1);
    Search(problem, {}, {}, 0, effort).Run(ranking);
    EXPECT_TRUE(effort.gave_up);
    EXPECT_EQ(ranking.best().size(), 1);
    EXPECT_GE(polls, 3);
    return effort.candidates;
  };
  EXPECT_LT(50 * candidates(10'000), candidates(100));
}

TEST(Search, AHardProblemDoesNotHideAnEasyOnesPlan) {
  const Sample hard = Rugged(100);
  const Problem first({}, hard.variables, {}, hard.objective, 0);
  const Problem second({}, {{.name = "a", .max = 9}}, {}, Expr::Symbol("a"), 0);
  Effort effort{.budget = 20'000};
  std::vector<Search> searches;
  searches.emplace_back(first, absl::Span<const int64_t>(), Pins(), 0, effort);
  searches.emplace_back(second, absl::Span<const int64_t>(), Pins(), 1, effort);
  Ranking ranking(1);
  Search::RunAll(absl::MakeSpan(searches), ranking);
  EXPECT_EQ(ranking.best().at(0).rank, (Rank{.objective = 1, .source = 1}));
}

TEST(Search, SetsUpAProblemOnlyIfItsFloorCouldWin) {
  const Problem first({}, {{.name = "a", .max = 9}}, {}, ExprOf("a + 10"), 0);
  const Problem second({}, {{.name = "a", .max = 9}}, {}, ExprOf("a + 20"), 0);
  const Pins pins;
  // The winners' sources, and what the second search has spent.
  const auto run = [&](size_t wanted, int64_t floor) {
    Effort effort;
    Effort second_effort;
    std::vector<Search> searches;
    searches.emplace_back(first, absl::Span<const int64_t>(), pins, 0, effort, 0);
    searches.emplace_back(second, absl::Span<const int64_t>(), pins, 1, second_effort, floor);
    Ranking ranking(wanted);
    Search::RunAll(absl::MakeSpan(searches), ranking);
    return std::pair(ranking.best().back().rank, second_effort.candidates);
  };
  EXPECT_EQ(run(1, 12), std::pair(Rank{.objective = 11}, int64_t{0}));
  EXPECT_EQ(run(1, 11), std::pair(Rank{.objective = 11}, int64_t{1}));
  EXPECT_EQ(run(10, 21).first, (Rank{.objective = 21, .source = 1}));
}

TEST(BoxQueue, GivesBoxesInOrderWithBoundsThatHold) {
  std::mt19937 random(3);
  const std::array<int64_t, 6> numbers = {INT64_MIN, -5, 0, 7, int64_t{1} << 50, INT64_MAX};
  std::vector<Rank> bounds(1000);
  BoxQueue queue;
  for (uint32_t first = 0; first < bounds.size(); first += 4) {
    queue.Push<4>(first, [&](uint32_t i) {
      bounds[first + i] = {numbers[random() % numbers.size()], numbers[random() % numbers.size()]};
      return i == 2 ? nullptr : &bounds[first + i];
    });
  }
  std::vector<std::pair<Rank, int64_t>> taken;
  for (; !queue.empty(); queue.Pop()) {
    const Rank& given = bounds.at(queue.front());
    EXPECT_NE(queue.front() % 4, 2);
    EXPECT_LE(queue.FrontRank(0), given);
    EXPECT_EQ(queue.FrontRank(0).objective, given.objective);
    EXPECT_TRUE(given.tiebreak < 0 || given.tiebreak > 7 || queue.FrontRank(0) == given);
    taken.emplace_back(queue.FrontRank(0), -int64_t{queue.front()});
  }
  EXPECT_EQ(taken.size(), 750);
  EXPECT_TRUE(std::ranges::is_sorted(taken));
}

TEST(Search, KeepsOnlyTheBestOfCandidatesThatAreAlike) {
  const Sample sample{.variables = {{.name = "a", .max = 100, .alike = Alike::kWithinOctave},
                                    {.name = "b", .max = 9, .alike = Alike::kAlways},
                                    {.name = "c"}},
                      .objective = ExprOf("b - a")};
  Effort effort;
  const std::vector<Row> expected = {
      {-99, 0, -100, -1, -1}, {-62, 0, -63, -1, -1}, {-30, 0, -31, -1, -1}};
  EXPECT_EQ(Solve(sample, 3, effort), expected);
}

}  // namespace
}  // namespace tilesmith
