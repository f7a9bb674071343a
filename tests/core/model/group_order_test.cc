#include "core/model/group_order.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>
#include <vector>

namespace tilesmith::test {
namespace {

TEST(GroupOrder, ContractsJustTheEdgesWithNoOtherPath) {
  constexpr int kNodes = 24;
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    model::GroupOrder order(kNodes);
    for (int i = 0; i < 40; ++i) {
      const int to = static_cast<int>(random() % kNodes);
      order.AddEdge(static_cast<int>(random() % (to + 1)), to);
    }
    const std::function<bool(int, int)> leads_to = [&](int from, int to) {
      return std::ranges::any_of(order.Consumers(from),
                                 [&](int next) { return next == to || leads_to(next, to); });
    };
    for (int attempt = 0; attempt < 60; ++attempt) {
      const int from = static_cast<int>(random() % kNodes);
      const std::set<int> consumers = order.Consumers(from);
      if (consumers.empty()) continue;
      const int to = *std::next(consumers.begin(), static_cast<int>(random() % consumers.size()));
      const bool is_only_path =
          std::ranges::none_of(consumers, [&](int next) { return leads_to(next, to); });
      ASSERT_EQ(order.CanContract(from, to), is_only_path);
      if (is_only_path) order.Contract(from, to);
      for (int node = 0; node < kNodes; ++node) {
        for (const int next : order.Consumers(node))
          ASSERT_LT(order.PlaceOf(node), order.PlaceOf(next));
      }
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
