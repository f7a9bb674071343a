#include "core/platform/catalogue.h"

#include <cstdlib>
#include <fstream>
#include <map>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/error.h"
#include "gmock/gmock.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

using test::Must;
using testing::AllOf;
using testing::HasSubstr;

v1::Platform Named(const std::string& soc) {
  v1::Platform platform;
  platform.set_soc(soc);
  return platform;
}

// platforms.csv holds figures from the platform files of hicann/runtime@681ef761.
TEST(CatalogueTest, HoldsEveryPublishedChip) {
  const std::string csv =
      absl::StrReplaceAll(test::ReadFile(test::SourcePath("tests/data/platforms.csv")),
                          {{"\"CubeCore,VectorCore\"", "split"},
                           {"\"AICore,VectorCore,CubeCore\"", "fused"},
                           {"\"AICore,VectorCore\"", "fused"},
                           {"\r", ""}});
  const std::vector<std::string> lines = absl::StrSplit(csv, '\n', absl::SkipEmpty());
  const std::vector<std::string> keys = absl::StrSplit(lines[0], ',');
  const Catalogue catalogue;
  EXPECT_EQ(catalogue.chips().size(), lines.size() - 1);
  for (size_t line = 1; line < lines.size(); ++line) {
    const std::vector<std::string> cells = absl::StrSplit(lines[line], ',');
    std::map<std::string, std::string> row;
    for (size_t i = 0; i < keys.size(); ++i) row[keys[i]] = cells.at(i);
    const auto number = [&](const char* key) {
      return row.at(key).empty() ? 0 : std::stoll(row[key]);
    };
    const bool split = row["core_type_list"] == "split";
    const int64_t reserve = number("NpuArch") == 2201 ? 256 : 0;
    const Chip expected{.soc = cells[0],
                        .arch = static_cast<int>(number("NpuArch")),
                        .vector_cores = number(split ? "vector_core_cnt" : "ai_core_cnt"),
                        .physical_vector_cores = number(split ? "vector_core_cnt" : "ai_core_cnt"),
                        .cube_cores = number("ai_core_cnt"),
                        .ub_bytes = number("ub_size") - reserve,
                        .l1_bytes = number("l1_size") - reserve,
                        .l0a_bytes = number("l0_a_size"),
                        .l0b_bytes = number("l0_b_size"),
                        .l0c_bytes = number("l0_c_size"),
                        .bt_bytes = number("bt_size"),
                        .l2_bytes = number("l2_size"),
                        .gm_bytes = number("memory_size"),
                        .clock_mhz = number("cube_freq"),
                        .gm_bytes_per_cycle = number("ddr_rate") * number("ai_core_cnt"),
                        .l2_bytes_per_core_cycle = number("l2_rate"),
                        .library_workspace_bytes = (split || number("NpuArch") == 3002 ? 16 : 2)
                                                   << 20,
                        .has_data_copy_pad = number("has_data_copy_pad") == 1};
    const std::string name = cells[0] == "Ascend910B" ? "Ascend910B-gen1" : cells[0];
    EXPECT_EQ(Must(catalogue.Resolve(Named(name))), expected) << name;
  }
}

TEST(CatalogueTest, ReadsTheNamesThatUsersHave) {
  const Catalogue catalogue;
  for (const auto& [typed, soc] :
       std::map<std::string, std::string>{{"910B3", "Ascend910B3"},
                                          {"ascend910b2c", "Ascend910B2C"},
                                          {" Ascend 910B2\n", "Ascend910B2"},
                                          {"910b4-1", "Ascend910B4-1"},
                                          {"Ascend910 9382", "Ascend910_9382"},
                                          {"ASCEND950PR_957B", "Ascend950PR_957b"},
                                          {"950dt_95a1", "Ascend950DT_95A1"},
                                          {"Ascend910_9589", "Ascend950PR_9589"}}) {
    EXPECT_EQ(Must(catalogue.Resolve(Named(typed))).soc, soc);
  }
}

TEST(CatalogueTest, RefusesAFamilyAndListsItsChips) {
  const Catalogue catalogue;
  for (const auto& [family, choices] : std::map<std::string, std::vector<std::string>>{
           {"Ascend910B", {"Ascend910B-gen1", "Ascend910B1", "Ascend910B4-1"}},
           {"ascend910b", {"Ascend910B2"}},
           {"Ascend910", {"Ascend910A", "Ascend910_9382"}},
           {"ascend910_93", {"Ascend910_9391"}},
           {"310P", {"Ascend310P3"}},
           {"ascend950", {"Ascend950DT_950x", "Ascend950PR_9599"}},
           {"Ascend910_95", {"Ascend950DT_950x", "Ascend950PR_9599"}},
           {"950PR", {"Ascend950PR_9579"}},
           {"dav-2201", {"Ascend910B1", "Ascend910_9392"}}}) {
    const absl::Status status = catalogue.Resolve(Named(family)).status();
    EXPECT_EQ(DetailOf(status).reason(), v1::REASON_AMBIGUOUS_CHIP) << family;
    for (const std::string& choice : choices) EXPECT_THAT(status.ToString(), HasSubstr(choice));
  }
}

TEST(CatalogueTest, ListsTheNearestNamesForAnUnknownChip) {
  const Catalogue catalogue;
  for (const auto& [typed, nearest] :
       std::map<std::string, std::string>{{"Ascend310P4", "Ascend310P3"},
                                          {"950PR_958a", "Ascend950PR_958b"},
                                          {"9382", "are Ascend910_9382"},
                                          {"Acsend910B2", "Ascend910B2"}}) {
    const absl::Status status = catalogue.Resolve(Named(typed)).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kNotFound) << typed;
    EXPECT_THAT(status.ToString(), HasSubstr(nearest));
  }
  EXPECT_EQ(DetailOf(catalogue.Resolve(Named("")).status()).reason(), v1::REASON_MALFORMED);
  EXPECT_EQ(DetailOf(catalogue.Resolve(Named(std::string(9999, 'x'))).status()).reason(),
            v1::REASON_LIMIT);
}

TEST(CatalogueTest, TakesOverridesAsTheyAre) {
  const auto platform = test::FromJson<v1::Platform>(R"({"soc": "Ascend910B2", "vectorCores": 3,
      "cubeCores": 2, "ubBytes": 196608, "l1Bytes": 524288, "l0aBytes": 1, "l0bBytes": 2,
      "l0cBytes": 3, "btBytes": 0})");
  EXPECT_EQ(ToProto(Must(Catalogue().Resolve(platform))).DebugString(), platform.DebugString());
}

TEST(CatalogueTest, AnOverrideNeverRaisesThePhysicalCores) {
  for (const auto& [asked, physical] : std::map<int64_t, int64_t>{{8, 8}, {96, 48}}) {
    v1::Platform platform = Named("910B2");
    platform.set_vector_cores(asked);
    const Chip chip = Must(Catalogue().Resolve(platform));
    EXPECT_EQ(chip.vector_cores, asked);
    EXPECT_EQ(chip.physical_vector_cores, physical);
  }
}

TEST(CatalogueTest, NamesABadOverride) {
  for (const auto& [field, value] :
       std::map<std::string, int64_t>{{"vectorCores", 0},
                                      {"cubeCores", 65536},
                                      {"ubBytes", -1},
                                      {"l0cBytes", int64_t{1} << 40}}) {
    const auto platform = test::FromJson<v1::Platform>(
        absl::StrCat(R"({"soc": "910B2", ")", field, "\": ", value, "}"));
    const absl::Status status = Catalogue().Resolve(platform).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
    EXPECT_EQ(DetailOf(status).field(), "platform." + field);
  }
}

class PlatformFileTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "platforms_XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    directory_ = pattern;
  }
  void TearDown() override { std::filesystem::remove_all(directory_); }

  static std::string Ini(const std::map<std::string, std::string>& edits = {}) {
    return absl::StrReplaceAll(
        absl::StrCat(
            "# [a made-up "
            "chip]\n[version]\nSoC_version=Lab1\nShort_SoC_version=Ascend910B\nNpuArch=2201\n"
            " \n[SoCInfo]\nai_core_cnt=4\ncube_core_cnt=3\nvector_core_cnt=6\nmemory_size="
            "8589934592\n"
            "l2_size=1000\ncore_type_list=CubeCore,VectorCore\n"
            "[VectorCoreSpec]\nub_size=1\n"
            "[AICoreintrinsicDtypeMap]\n0=Intrinsic_long|",
            std::string(780, 'x'),
            "\n7=Intrinsic_data_move_pad|int8\n"
            "[AICoreMemoryRates]\nddr_rate=20\nl2_rate=50\n"
            "[AICoreSpec]\ncube_freq=700\nl1_size=4096\nl0_a_size=512\nl0_b_size=1024\nl0_c_size="
            "2048\n"
            "bt_size=64\nub_size=65536"),
        edits);
  }

  absl::Status Load(const std::string& text, const std::string& name = "lab.ini") {
    std::ofstream(directory_ / name, std::ios::binary) << text;
    return catalogue_.AddDirectory(directory_);
  }

  Chip Loaded(const std::string& text, const std::string& soc = "lab1") {
    const absl::Status status = Load(text);
    EXPECT_TRUE(status.ok()) << status;
    return Must(catalogue_.Resolve(Named(soc)));
  }

  std::filesystem::path directory_;
  Catalogue catalogue_;
};

TEST_F(PlatformFileTest, ReadsAFileHoweverItWasSaved) {
  const Chip expected{"Lab1",           2201, 6,      6,    3,        65536 - 256,
                      4096 - 256,       512,  1024,   2048, 64,       1000,
                      int64_t{8} << 30, 700,  3 * 20, 50,   16 << 20, true};
  for (const std::string& text :
       {Ini(), Ini() + "\n\n", "\xEF\xBB\xBF" + Ini({{"\n", "\r\n"}}),
        Ini({{"\n", " \n\t"}, {"=", " = "}}), Ini({{"=65536", "=65536 # 64 KiB"}}),
        Ini({{"Core,Vector", "Core, Vector"}}),
        Ini({{"[AICoreSpec]", "[aicorespec]"}, {"Ascend910B", "ascend910b"}}),
        Ini({{"NpuArch=2201\n", ""}}), Ini() + "\nub_size=65536"}) {
    EXPECT_EQ(Loaded(text), expected) << text;
  }
}

TEST_F(PlatformFileTest, FollowsTheRuntimeOnOtherFamilies) {
  const Chip chip = Loaded(Ini({{"Ascend910B", "Ascend310P"},
                                {"2201", "2002"},
                                {"=CubeCore,", "=AICore,"},
                                {"8589934592", ""},
                                {"bt_size=64\n", ""},
                                {"cube_freq=700\n", ""},
                                {"data_move_pad", "other"}}));
  EXPECT_EQ(chip.vector_cores, 4);
  EXPECT_EQ(chip.ub_bytes, 65536);
  EXPECT_EQ(chip.bt_bytes, 0);
  EXPECT_EQ(chip.clock_mhz, 1000);
  EXPECT_EQ(chip.library_workspace_bytes, 2 << 20);
  EXPECT_FALSE(chip.has_data_copy_pad);
  EXPECT_EQ(CapacityBytes(chip, v1::SCOPE_GM), std::nullopt);
}

TEST_F(PlatformFileTest, ReadsThe950UnderItsOlderName) {
  for (const char* arch : {"", "NpuArch=3510", "NpuArch=3101"}) {
    const Chip chip = Loaded(
        Ini({{"Lab1", "Ascend910_9589"}, {"Ascend910B", "Ascend910_95"}, {"NpuArch=2201", arch}}),
        "Ascend910_9589");
    EXPECT_EQ(chip.arch, kArch950);
    EXPECT_EQ(chip.cube_cores, 3);
    EXPECT_EQ(chip.ub_bytes, 65536);
    EXPECT_EQ(chip.library_workspace_bytes, 16 << 20);
  }
}

TEST_F(PlatformFileTest, SkipsAnUnknownFamilyAndSaysWhyWhenItIsRequested) {
  std::ofstream(directory_ / "a.ini") << Ini({{"Lab1", "Good"}});
  for (const auto& [text, why] : std::map<std::string, std::string>{
           {"[version]\nSoC_version=Lab1\nShort_SoC_version=New", "\"New\" is not known"},
           {Ini({{"Ascend910B", "New"}, {"2201", "9999"}}), "NpuArch 9999"},
           {Ini({{"Ascend910B", "New"}}) + "\nubblock_size=16", "blocks of 16 B"}}) {
    catalogue_ = Catalogue();
    EXPECT_EQ(Loaded(text, "Good").cube_cores, 3);
    ASSERT_EQ(catalogue_.skipped().size(), 1);
    EXPECT_EQ(catalogue_.skipped()[0].name, "lab.ini");
    for (const char* name : {"lab1", "new"}) {
      EXPECT_THAT(catalogue_.Resolve(Named(name)).status().ToString(),
                  AllOf(HasSubstr("NOT_FOUND"), HasSubstr("lab.ini"), HasSubstr(why)));
    }
  }
}

TEST_F(PlatformFileTest, TakesANewFamilyOfAKnownArchitecture) {
  const Chip chip = Loaded(Ini({{"Ascend910B", "New"}, {"2201", "3510"}}));
  EXPECT_EQ(chip.ub_bytes, 65536);
  EXPECT_EQ(chip.library_workspace_bytes, 16 << 20);
}

TEST_F(PlatformFileTest, ReplacesAChipOfTheSameName) {
  EXPECT_EQ(Loaded(Ini({{"Lab1", "Ascend910B2"}}), "910b2").cube_cores, 3);
  EXPECT_EQ(Loaded(Ini({{"Lab1", "Ascend910B"}}), "910B-gen1").cube_cores, 3);
  EXPECT_EQ(DetailOf(catalogue_.Resolve(Named("910B")).status()).reason(),
            v1::REASON_AMBIGUOUS_CHIP);
  EXPECT_EQ(catalogue_.chips().size(), Catalogue().chips().size());
}

TEST_F(PlatformFileTest, NamesTheFaultAndChangesNothing) {
  std::ofstream(directory_ / "a.ini") << Ini({{"Lab1", "Good"}});
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"", "has no SoC_version"},
           {Ini({{"Short_SoC_version=Ascend910B\n", ""}}), "has no Short_SoC_version"},
           {Ini({{"Ascend910B", "New"}, {"NpuArch=2201", "NpuArch=x"}}), "NpuArch is \"x\""},
           {Ini({{"Ascend910B", "New"}, {"NpuArch=2201", "garbage"}}), "line 5"},
           {Ini({{"Lab1", "<b>"}}), "use only letters"},
           {Ini({{"=65536", "="}}), "has no ub_size"},
           {Ini({{"=65536", "=64K"}}), "ub_size is \"64K\""},
           {Ini({{"vector_core_cnt=6", "vector_core_cnt=0"}}), "vector_core_cnt is \"0\""},
           {Ini({{"NpuArch=2201", "NpuArch 2201"}}), "line 5"},
           {Ini() + "\nub_size=2", "is both"},
           {Ini({{"\n", "\r"}}), "CR alone"},
           {std::string("\xFF\xFE[\0v\0]\0", 8), "UTF-8"},
           {Ini({{"Lab1", "good"}}), "as a.ini does"}}) {
    EXPECT_THAT(Load(text).ToString(), AllOf(HasSubstr("lab.ini"), HasSubstr(cause)));
    EXPECT_EQ(catalogue_.chips(), Catalogue().chips());
  }
}

TEST_F(PlatformFileTest, RefusesADirectoryWithNoPlatformFile) {
  EXPECT_THAT(Load(Ini(), "._lab.ini").ToString(), HasSubstr("no .ini file"));
  EXPECT_THAT(catalogue_.AddDirectory(directory_ / "absent").ToString(), HasSubstr("No such file"));
}

}  // namespace
}  // namespace tilesmith
