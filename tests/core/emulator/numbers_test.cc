#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <random>

#include "core/emulator/include/emulator_numbers.h"

namespace tilesmith::emulator {
namespace {

TEST(Numbers, RoundsBetweenEveryPairOfHalves) {
  using enum Rounding;
  for (uint64_t low = 0; low < 0x7C00; ++low) {
    const uint64_t high = low + 1;
    const double value = DecodeHalf(low);
    // Infinity rounds as if it were 65536.
    const double tie = (value + std::fmin(DecodeHalf(high), 65536)) / 2;
    ASSERT_EQ(Encode(kHalfFormat, value, kCeil), low);
    ASSERT_EQ(Encode(kHalfFormat, std::nextafter(tie, 0)), low);
    ASSERT_EQ(Encode(kHalfFormat, std::nextafter(tie, 1e9)), high);
    ASSERT_EQ(Encode(kHalfFormat, tie), high & ~1);
    ASSERT_EQ(Encode(kHalfFormat, tie, kOdd), low | 1);
    ASSERT_EQ(Encode(kHalfFormat, tie, kAway), high);
    ASSERT_EQ(Encode(kHalfFormat, tie, kTruncate), low);
    ASSERT_EQ(Encode(kHalfFormat, -tie, kFloor), 0x8000 | high);
    ASSERT_EQ(Encode(kHalfFormat, -tie, kCeil), 0x8000 | low);
  }
  EXPECT_EQ(Encode(kHalfFormat, 1e9), 0x7C00);
  EXPECT_EQ(Encode(kHalfFormat, 1e9, kTruncate), 0x7BFF);
  EXPECT_EQ(Encode(kHalfFormat, 1e-300, kCeil), 1);
  EXPECT_TRUE(std::isnan(DecodeHalf(Encode(kHalfFormat, std::nan("")))));
}

TEST(Numbers, RoundsToFloatAsTheHostDoes) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 100000; ++i) {
    const auto integer = static_cast<int64_t>(random());
    const double value = std::ldexp(integer, static_cast<int>(random() % 300) - 230);
    ASSERT_EQ(Encode(kFloatFormat, value), std::bit_cast<uint32_t>(static_cast<float>(value)));
  }
}

}  // namespace
}  // namespace tilesmith::emulator
