#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "client/explain/explanation.h"
#include "tests/support/data.h"

namespace tilesmith::explain {
namespace {

// Every item's work, listed one at a time.
std::vector<double> ListItems(const v1::TileGrid& grid) {
  std::vector<double> items = {1};
  const auto cut = [&](int64_t extent, int64_t tile) {
    std::vector<double> finer;
    for (const double work : items) {
      for (int64_t start = 0; start < extent; start += tile) {
        finer.push_back(work * Share(std::min(tile, extent - start), std::min(tile, extent)));
      }
    }
    items = finer;
  };
  for (const v1::GridAxis& axis : grid.axes()) {
    if (!axis.looped()) cut(axis.extent(), axis.tile());
  }
  cut(grid.parts(), 1);
  return items;
}

TEST(Distribution, EqualsDistributingTheItemsOneByOne) {
  std::mt19937 random(7);
  const auto pick = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int round = 0; round < 500; ++round) {
    v1::TileGrid grid;
    grid.set_cores(pick(1, 9));
    grid.set_parts(pick(1, 3));
    for (int axes = pick(0, 3); axes > 0; --axes) {
      v1::GridAxis& axis = *grid.add_axes();
      axis.set_extent(pick(0, 14));
      axis.set_tile(pick(1, 6));
      axis.set_looped(pick(0, 4) == 0);
    }
    SCOPED_TRACE(grid.ShortDebugString());
    const std::vector<double> items = ListItems(grid);
    const Distribution distribution = DistributionOf(grid);
    ASSERT_EQ(std::ssize(distribution.cores), grid.cores());
    for (int64_t core = 0; core < grid.cores(); ++core) {
      const std::vector<double> own(items.begin() + core * std::ssize(items) / grid.cores(),
                                    items.begin() + (core + 1) * std::ssize(items) / grid.cores());
      const CoreLoad& load = distribution.cores[core];
      EXPECT_EQ(load.items, std::ssize(own));
      EXPECT_EQ(load.tails, std::ranges::count_if(own, [](double work) { return work < 1; }));
      EXPECT_NEAR(load.work, std::accumulate(own.begin(), own.end(), 0.0), 1e-9);
      for (size_t i = 0; i < load.each.size(); ++i) EXPECT_NEAR(load.each[i], own[i], 1e-12);
    }
  }
}

TEST(Distribution, CountsMoreItemsThanCouldBeListed) {
  // 10^9 rows of 10^9 tiles, the last of which is a tail in each row.
  const Distribution distribution = DistributionOf(
      test::FromText<v1::TileGrid>("cores: 40 parts: 1 axes { extent: 1000000000 tile: 1 } "
                                   "axes { extent: 1999999999 tile: 2 }"));
  EXPECT_EQ(distribution.summary,
            "1,000,000,000,000,000,000 tiles (1,000,000,000 tails) on 40 cores");
  EXPECT_EQ(distribution.cores.back().items, 25'000'000'000'000'000);
  EXPECT_EQ(distribution.cores.back().tails, 25'000'000);
}

TEST(Distribution, GivesCubeCoresEvenSharesAndPlacesNoTail) {
  const Distribution distribution = DistributionOf(
      test::FromText<v1::TileGrid>("on_cube: true cores: 2 axes { extent: 300 tile: 128 }"));
  EXPECT_EQ(distribution.summary, "3 blocks (1 tail) on 2 cube cores");
  EXPECT_EQ(distribution.cores[0].each, std::vector<double>({1}));
  EXPECT_EQ(distribution.cores[1].each, std::vector<double>({1, 1}));
  EXPECT_EQ(distribution.cores[1].tails, 0);
}

TEST(TimeChart, GroupsThePipesBySide) {
  const auto cost = test::FromText<v1::Cost>(
      "cycles: 90 bottleneck: 'cube' pipes { name: 'memory' } pipes { name: 'load' } "
      "pipes { name: 'cube_load' } pipes { name: 'vector' } pipes { name: 'cube' cycles: 80 }");
  const auto outline = [&](bool by_sides) {
    std::string text;
    for (const TimeBar& bar : ChartOf(cost, by_sides).bars) {
      text += (bar.heading.empty() ? "" : bar.heading + ": ") + bar.name +
              (bar.is_bottleneck ? "! " : " ");
    }
    return text;
  };
  EXPECT_EQ(outline(false), "memory load cube_load vector cube! roofline plan ");
  EXPECT_EQ(
      outline(true),
      "cube cores: cube_load cube! vector cores: load vector whole chip: memory roofline plan ");
}

}  // namespace
}  // namespace tilesmith::explain
