// The fuzzers' checks on fixed inputs, so that they run without libFuzzer too.
#include "gtest/gtest.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/mutator.h"

namespace tilesmith::test {
namespace {

TEST(Fuzz, ExpressionsKeepTheirValue) {
  for (const char* text : {"align(a * 2, 32) - -b / 3", "a ? b % 0 : !c", "9223372036854775807 + a",
                           "min(a, b) < c == 1 || ceildiv(a, b - 3)", "((a", "é"}) {
    EXPECT_EQ(CheckExpression(text), "") << text;
  }
}

TEST(Fuzz, SeedsAndTheirMutantsGetSoundAnswers) {
  uint32_t seed = 0;
  for (v1::TileRequest request : SeedRequests()) {
    for (int edits = 0; edits < 5; ++edits) {
      EXPECT_EQ(CheckTile(request.SerializeAsString()), "") << request.ShortDebugString();
      EXPECT_EQ(CheckModel(request.SerializeAsString()), "") << request.ShortDebugString();
      Mutate(request, ++seed);
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
