// A checker that shared the planner's tables would share their mistakes.
#include <filesystem>
#include <set>
#include <string>

#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "core/platform/chip.h"
#include "core/replay/chip_rules.h"
#include "core/replay/meaning.h"
#include "core/target/op_table.h"
#include "core/target/target.h"
#include "gmock/gmock.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

// The linker cannot tell, since constants and inline functions need no library.
void ExpectIncludesOnlyWithin(const std::set<std::string>& folders) {
  for (const std::string& folder : folders) {
    for (const auto& file :
         std::filesystem::recursive_directory_iterator(SourcePath("core/" + folder))) {
      if (!file.is_regular_file()) continue;
      const std::string text = ReadFile(file.path());
      for (absl::string_view line : absl::StrSplit(text, '\n')) {
        if (!absl::ConsumePrefix(&line, "#include \"core/")) continue;
        EXPECT_THAT(folders, testing::Contains(std::string(line.substr(0, line.find('/')))))
            << file.path();
      }
    }
  }
}

TEST(Checkers, IncludeNothingOfThePlanner) {
  ExpectIncludesOnlyWithin({"base", "expr", "platform", "replay"});
  ExpectIncludesOnlyWithin({"emulator"});
}

TEST(Checkers, TheReplayerHasEveryOpOfThePlanner) {
  for (const OpInfo& info : GraphOps()) {
    SCOPED_TRACE(std::string(info.name));
    const auto op = replay::FindOp(info.name);
    ASSERT_TRUE(op.has_value());
    const replay::OpRow& row = replay::RowOf(*op);
    EXPECT_EQ(row.least_inputs, info.min_inputs);
    EXPECT_EQ(row.most_inputs, info.max_inputs == kAnyNumber ? replay::kVariadic : info.max_inputs);
    EXPECT_EQ(row.meaning.gives_bool, info.kind == OpKind::kPredicate);
  }
}

// Where these differ, the vendor's manual says which is right.
TEST(Checkers, TheReplayerAndThePlannerAgreeOnEachArchitecture) {
  for (const int arch : {kArch910A, kArch310P, kArch910B, kArch310B, kArch950}) {
    SCOPED_TRACE(arch);
    const Chip chip = {.arch = arch};
    const replay::ChipRules rules = replay::RulesOf(chip).value();
    const Target& target = TargetOf(chip);
    EXPECT_EQ(rules.padded_element_bytes, target.copies.widest_padded_bytes);
    if (rules.padded_element_bytes > 0) {
      EXPECT_EQ(rules.gm_gap_bytes, target.copies.max_gm_gap_bytes);
    }
    EXPECT_EQ(rules.event_ids, target.event_ids);
    EXPECT_NE(rules.needs_vector_barriers, target.orders_vector_pipe);
    EXPECT_EQ(rules.stage_barrier == replay::StageBarrier::kHardware,
              target.core_barrier == CoreBarrier::kHardware);
    EXPECT_EQ(rules.stage_barrier == replay::StageBarrier::kSoftware,
              target.core_barrier == CoreBarrier::kSoftware);
    EXPECT_EQ(rules.library_ub_bytes, target.library_ub_bytes);
    ASSERT_EQ(rules.cube.has_value(), target.cube.has_value());
    if (target.cube) {
      EXPECT_EQ(rules.cube == replay::LeftLayout::kNz, target.cube->left_is_nz);
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
