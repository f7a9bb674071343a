#include "core/codegen/device_library.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tilesmith {
namespace {

TEST(DeviceLibrary, GivesWhatIsNamedAfterWhatThatUses) {
  const std::string text = DeviceDefinitionsFor("x = align(n, 8);");
  EXPECT_THAT(text, testing::ContainsRegex("int64_t ceildiv\\(.*int64_t align\\("));
  EXPECT_THAT(text, testing::Not(testing::HasSubstr("int64_t min(")));
}

TEST(DeviceLibrary, KeepsComments) {
  EXPECT_THAT(DeviceDefinitionsFor("WriteRamp(x, 8);"), testing::HasSubstr("// dst[i] = i."));
}

TEST(DeviceLibrary, IgnoresCommentsStringsMembersAndLongerNames) {
  EXPECT_EQ(DeviceDefinitionsFor("// min\n/* max */ f(\"align\", tiling.ceildiv, min_); // min"),
            "");
}

TEST(DeviceLibrary, KnowsEveryKindOfName) {
  for (const char* name : {"CopyBlocks", "ChunkWalk", "Fold", "kPerBlock", "kChunkLanes"})
    EXPECT_TRUE(IsDeviceLibraryName(name)) << name;
  for (const char* name : {"Add", "kSum", "Type", "T", "Advance", "int64_t"})
    EXPECT_FALSE(IsDeviceLibraryName(name)) << name;
}

}  // namespace
}  // namespace tilesmith
