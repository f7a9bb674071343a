#include "server/admission.h"

#include <thread>
#include <vector>

#include "gtest/gtest.h"

namespace tilesmith::server {
namespace {

using Verdict = Admission::Verdict;
using std::chrono::milliseconds;

TEST(Admission, RefusesPastItsCapacityUntilACallLeaves) {
  Admission admission(2);
  EXPECT_EQ(admission.Enter(), Verdict::kAdmitted);
  EXPECT_EQ(admission.Enter(), Verdict::kAdmitted);
  EXPECT_EQ(admission.Enter(), Verdict::kFull);
  admission.Leave();
  EXPECT_EQ(admission.Enter(), Verdict::kAdmitted);
}

TEST(Admission, AbandonsCallsThatOutlastTheDrain) {
  Admission admission(2);
  ASSERT_EQ(admission.Enter(), Verdict::kAdmitted);
  EXPECT_FALSE(admission.abandoned());
  EXPECT_FALSE(admission.Drain(milliseconds(1)));
  EXPECT_TRUE(admission.abandoned());
  EXPECT_EQ(admission.Enter(), Verdict::kDraining);
}

TEST(Admission, HoldsItsBoundUnderThreadsAndDrainsToNothing) {
  Admission admission(3);
  std::atomic<int> inside = 0;
  std::atomic<int> admitted = 0;
  std::vector<std::jthread> callers(8);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (Verdict verdict{}; verdict != Verdict::kDraining; std::this_thread::yield()) {
        verdict = admission.Enter();
        if (verdict != Verdict::kAdmitted) continue;
        EXPECT_LE(++inside, 3);
        ++admitted;
        std::this_thread::yield();
        --inside;
        admission.Leave();
      }
    });
  }
  while (admitted < 300) std::this_thread::yield();
  EXPECT_TRUE(admission.Drain(std::chrono::minutes(1)));
  EXPECT_EQ(inside, 0);
  EXPECT_FALSE(admission.abandoned());
}

TEST(Quota, LendsNoMoreThanItHas) {
  Quota quota(10);
  ASSERT_TRUE(quota.Take(7));
  EXPECT_FALSE(quota.Take(4, milliseconds(1)));
  const std::jthread giver([&] { quota.Give(7); });
  EXPECT_TRUE(quota.Take(10, std::chrono::minutes(1)));
}

TEST(Throttle, LetsItsShareThroughInEachSecond) {
  Throttle throttle(10);
  const auto start = std::chrono::steady_clock::now();
  const auto allowed_at = [&](milliseconds elapsed) {
    std::atomic<int> allowed = 0;
    std::vector<std::jthread> callers(4);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int i = 0; i < 50; ++i) allowed += throttle.Allow(start + elapsed) ? 1 : 0;
      });
    }
    callers.clear();
    return allowed.load();
  };
  EXPECT_EQ(allowed_at(milliseconds(0)), 10);
  EXPECT_EQ(allowed_at(milliseconds(999)), 0);
  EXPECT_EQ(allowed_at(milliseconds(1000)), 10);
}

}  // namespace
}  // namespace tilesmith::server
