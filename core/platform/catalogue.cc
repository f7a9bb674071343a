#include "core/platform/catalogue.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/platform/platform_file.h"
#include "core/platform/spec.h"

namespace tilesmith {
namespace {

constexpr absl::string_view kSocField = "platform.soc";
constexpr size_t kNearestNames = 5;

// What all the spellings of a name share: "Ascend910_9382" and "910 9382" give "9109382".
std::string NameKey(absl::string_view name) {
  constexpr absl::string_view kBrand = "ascend";
  name = absl::StripAsciiWhitespace(name);
  if (absl::StartsWithIgnoreCase(name, kBrand)) name.remove_prefix(kBrand.size());
  std::string key;
  for (const char c : name) {
    if (c != '_' && c != '-' && c != ' ') key += absl::ascii_tolower(c);
  }
  return key;
}

// The first-generation Ascend910B shares its name with the family of 910B1 to 910B4, so it answers
// only to a longer one.
std::string RequestName(const std::string& soc) {
  return NameKey(soc) == "910b" ? soc + "-gen1" : soc;
}

size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

struct Override {
  const char* field;
  bool (v1::Platform::*is_set)() const;
  int64_t (v1::Platform::*value)() const;
  int64_t Chip::* target;
  int64_t least;
  int64_t most;
};

using P = v1::Platform;
constexpr std::array kOverrides = {
    Override{"vectorCores", &P::has_vector_cores, &P::vector_cores, &Chip::vector_cores, 1,
             kMaxCores},
    Override{"cubeCores", &P::has_cube_cores, &P::cube_cores, &Chip::cube_cores, 1, kMaxCores},
    Override{"ubBytes", &P::has_ub_bytes, &P::ub_bytes, &Chip::ub_bytes, 0, kMaxOnChipBytes},
    Override{"l1Bytes", &P::has_l1_bytes, &P::l1_bytes, &Chip::l1_bytes, 0, kMaxOnChipBytes},
    Override{"l0aBytes", &P::has_l0a_bytes, &P::l0a_bytes, &Chip::l0a_bytes, 0, kMaxOnChipBytes},
    Override{"l0bBytes", &P::has_l0b_bytes, &P::l0b_bytes, &Chip::l0b_bytes, 0, kMaxOnChipBytes},
    Override{"l0cBytes", &P::has_l0c_bytes, &P::l0c_bytes, &Chip::l0c_bytes, 0, kMaxOnChipBytes},
    Override{"btBytes", &P::has_bt_bytes, &P::bt_bytes, &Chip::bt_bytes, 0, kMaxOnChipBytes},
};

absl::Status RefuseSkipped(absl::string_view soc, const SkippedFile& file) {
  return Refuse(v1::REASON_UNKNOWN_CHIP, kSocField, Quote(soc), " is in ", Quote(file.name),
                ", which was skipped because ", file.reason,
                "; use a chip that ListPlatforms gives");
}

// Sorted, and without the hidden files that editors and macOS archives leave.
absl::StatusOr<std::vector<std::filesystem::path>> ListIniFiles(
    const std::filesystem::path& directory) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (absl::EndsWithIgnoreCase(name, ".ini") && name.front() != '.') paths.push_back(*entry);
  }
  if (error) {
    return Malformed(directory.string(), error.message(), "; name a directory of CANN .ini files");
  }
  if (paths.empty()) {
    return Malformed(directory.string(),
                     "holds no .ini file; name CANN's platform_config directory");
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

Catalogue::Catalogue() {
  for (const ChipSpec& spec : BuiltInSpecs()) Add(spec);
}

void Catalogue::Add(const ChipSpec& spec) {
  const auto [entry, is_new] = index_of_key_.emplace(NameKey(RequestName(spec.soc)), chips_.size());
  if (is_new) {
    chips_.emplace_back();
    families_.emplace_back();
  }
  chips_[entry->second] = UsableChip(spec);
  families_[entry->second] = spec.family;
}

absl::Status Catalogue::AddDirectory(const std::filesystem::path& directory) {
  TS_ASSIGN_OR_RETURN(const auto paths, ListIniFiles(directory));
  std::vector<ChipSpec> specs;
  std::vector<SkippedFile> skipped;
  absl::flat_hash_map<std::string, std::string> file_of_key;
  for (const std::filesystem::path& path : paths) {
    TS_ASSIGN_OR_RETURN(PlatformFile file, ReadPlatformFile(path));
    ChipSpec& spec = file.spec;
    if (!file.unsupported.empty()) {
      skipped.push_back({path.filename().string(), spec.soc, spec.family, file.unsupported});
      continue;
    }
    const auto [first, is_new] = file_of_key.emplace(NameKey(spec.soc), path.filename().string());
    if (!is_new) {
      return Malformed(path.string(), "describes ", spec.soc, ", as ", first->second,
                       " does; remove one or change its SoC_version");
    }
    specs.push_back(std::move(spec));
  }
  for (const ChipSpec& spec : specs) Add(spec);
  skipped_.insert(skipped_.end(), skipped.begin(), skipped.end());
  return absl::OkStatus();
}

// Under a family's older name, "910_95" is "950", and the chip "910_9589" is "950PR_9589".
std::string Catalogue::CurrentKey(const std::string& key) const {
  if (index_of_key_.contains(key)) return key;
  for (const Family* family : Families()) {
    const std::string older = NameKey(family->older_name);
    if (older.empty() || !key.starts_with(older)) continue;
    if (key == older) return NameKey(family->name);
    const absl::string_view series = family->older_name.substr(0, family->older_name.find('_'));
    for (size_t i = 0; i < chips_.size(); ++i) {
      const std::string& soc = chips_[i].soc;
      const std::string older_soc = absl::StrCat(series, soc.substr(soc.find('_') + 1));
      if (families_[i] == family->name && NameKey(older_soc) == key) return NameKey(soc);
    }
  }
  return key;
}

absl::StatusOr<Chip> Catalogue::Resolve(const v1::Platform& platform) const {
  const std::string key = NameKey(platform.soc());
  for (const SkippedFile& file : skipped_) {
    if (NameKey(RequestName(file.soc)) == key) return RefuseSkipped(platform.soc(), file);
  }
  const auto found = index_of_key_.find(CurrentKey(key));
  if (found == index_of_key_.end()) return RefuseName(platform.soc());
  absl::StatusOr<Chip> chip = chips_[found->second];
  for (const Override& entry : kOverrides) {
    if (!(platform.*entry.is_set)()) continue;
    const int64_t value = (platform.*entry.value)();
    if (value < entry.least || value > entry.most) {
      return Malformed(absl::StrCat("platform.", entry.field), "is ", value, "; give ", entry.least,
                       " to ", entry.most, ", or leave it out for the chip's ",
                       (*chip).*entry.target);
    }
    (*chip).*entry.target = value;
  }
  chip->physical_vector_cores = std::min(chip->physical_vector_cores, chip->vector_cores);
  return chip;
}

absl::Status Catalogue::RefuseName(absl::string_view soc) const {
  TS_RETURN_IF_ERROR(CheckName(soc, kSocField));
  const std::string key = CurrentKey(NameKey(soc));
  if (key.empty()) return Malformed(kSocField, "names no chip; give one, such as \"Ascend910B2\"");

  std::vector<std::string> choices;
  std::vector<std::pair<size_t, std::string>> nearest;
  nearest.reserve(chips_.size());
  for (size_t i = 0; i < chips_.size(); ++i) {
    const Chip& chip = chips_[i];
    const std::string chip_key = NameKey(chip.soc);
    // npu-smi prints the part of an A3 or 950 name before the "_" by itself.
    const std::string stem = NameKey(chip.soc.substr(0, chip.soc.find('_')));
    if (key == NameKey(families_[i]) || key == stem || key == absl::StrCat("dav", chip.arch)) {
      choices.push_back(RequestName(chip.soc));
    }
    const bool is_part = absl::EndsWith(chip_key, key) && key.size() >= 4;
    nearest.emplace_back(is_part ? 0 : EditDistance(key, chip_key), RequestName(chip.soc));
  }
  if (!choices.empty()) {
    return Refuse(v1::REASON_AMBIGUOUS_CHIP, kSocField, Quote(soc),
                  " is ambiguous: it names a family of chips; choose one of ",
                  absl::StrJoin(choices, ", "));
  }
  for (const SkippedFile& file : skipped_) {
    if (NameKey(file.family) == key) return RefuseSkipped(soc, file);
  }
  std::ranges::sort(nearest);
  for (size_t i = 0; i < kNearestNames; ++i) choices.push_back(nearest[i].second);
  return Refuse(v1::REASON_UNKNOWN_CHIP, kSocField, "no chip is named ", Quote(soc),
                "; the nearest names are ", absl::StrJoin(choices, ", "));
}

}  // namespace tilesmith
