#include "core/platform/platform_file.h"

#include <ini.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "core/base/error.h"
#include "core/base/names.h"

namespace tilesmith {
namespace {

// For files that state no clock or rates. These affect predicted times, never what fits.
constexpr int64_t kAssumedClockMhz = 1000;
constexpr int64_t kAssumedDdrRate = 32;
constexpr int64_t kAssumedL2Rate = 110;

constexpr int64_t kMaxRate = 1'000'000;

// The values of one file. The getters keep their first failure for status().
class IniValues {
 public:
  explicit IniValues(const std::filesystem::path& path) : path_(path.string()), stream_(path) {
    if (!stream_) {
      Fail("cannot be opened; check its permissions");
      return;
    }
    if (const int line = ini_parse_stream(NextLine, this, Store, this); line != 0) {
      Fail("line ", line, " is not a [section], a key=value or a # comment in UTF-8 text");
    }
  }

  // Empty if the key is absent or blank.
  std::string Text(absl::string_view section, absl::string_view key) {
    const auto found = values_.find(KeyOf(section, key));
    if (found == values_.end()) return "";
    const std::vector<std::string>& values = found->second;
    for (const std::string& value : values) {
      if (value == values.front()) continue;
      Fail("[", section, "] ", key, " is both ", Quote(values.front()), " and ", Quote(value),
           "; keep one");
    }
    return values.front();
  }

  // A key with no `fallback` is required.
  int64_t Number(absl::string_view section, absl::string_view key, int64_t least, int64_t most,
                 std::optional<int64_t> fallback = std::nullopt) {
    const std::string text = Text(section, key);
    if (text.empty()) {
      if (!fallback) Fail("[", section, "] has no ", key, "; add it");
      return fallback.value_or(least);
    }
    int64_t value = 0;
    if (absl::SimpleAtoi(text, &value) && value >= least && value <= most) return value;
    Fail("[", section, "] ", key, " is ", Quote(text), "; write a whole number from ", least,
         " to ", most);
    return least;
  }

  bool has_data_copy_pad() const { return has_data_copy_pad_; }
  const absl::Status& status() const { return status_; }

  template <typename... Parts>
  void Fail(const Parts&... message) {
    status_.Update(Malformed(path_, message...));
  }

 private:
  static std::string KeyOf(absl::string_view section, absl::string_view key) {
    return absl::AsciiStrToLower(absl::StrCat(absl::StripAsciiWhitespace(section), "]", key));
  }

  // inih would read the rest of a long line as a new line, and an indented one as a continuation.
  // Only the intrinsic tables have long lines, and of those only the start matters.
  static char* NextLine(char* buffer, int size, void* self) {
    std::string line;
    if (!std::getline(static_cast<IniValues*>(self)->stream_, line)) return nullptr;
    const absl::string_view text = absl::StripAsciiWhitespace(line);
    if (absl::StrContains(text, '\r'))
      static_cast<IniValues*>(self)->Fail(
          "has lines that end in CR alone; save it with LF or CRLF");
    buffer[text.copy(buffer, size - 2)] = '\0';
    return buffer;
  }

  static int Store(void* self, const char* section, const char* key, const char* text) {
    auto& file = *static_cast<IniValues*>(self);
    absl::string_view value = text;
    value = absl::StripAsciiWhitespace(value.substr(0, value.find('#')));
    if (absl::StartsWith(value, "Intrinsic_data_move_pad|") || value == "Intrinsic_data_move_pad") {
      file.has_data_copy_pad_ = true;
    }
    if (!value.empty()) file.values_[KeyOf(section, key)].emplace_back(value);
    return 1;
  }

  std::string path_;
  std::ifstream stream_;
  absl::flat_hash_map<std::string, std::vector<std::string>> values_;
  bool has_data_copy_pad_ = false;
  absl::Status status_;
};

// Fills in what the chip has from its family. Gives why it cannot, or nothing.
std::string ApplyFamily(IniValues& file, ChipSpec& spec) {
  constexpr int64_t kMaxInt = std::numeric_limits<int>::max();
  constexpr int64_t kBlockBytes = 32;
  spec.arch = static_cast<int>(file.Number("version", "NpuArch", 1, kMaxInt, 0));
  const auto families = Families();
  for (const Family* family : families) {
    const bool is_older = absl::EqualsIgnoreCase(family->older_name, spec.family);
    if (!is_older && !absl::EqualsIgnoreCase(family->name, spec.family)) continue;
    spec.family = std::string(family->name);
    spec.reserve_bytes = family->reserve_bytes;
    // Older files give no NpuArch, or one that has changed along with the name.
    if (spec.arch == 0 || is_older) spec.arch = family->arch;
  }
  if (spec.arch == 0) return absl::StrCat("its family ", Quote(spec.family), " is not known");
  const auto* const like = std::ranges::find(families, spec.arch, &Family::arch);
  if (like == families.end()) {
    return absl::StrCat("its family ", Quote(spec.family), " has NpuArch ", spec.arch,
                        ", which is not known");
  }
  spec.library_workspace_mib = (*like)->library_workspace_mib;
  const int64_t block_bytes = file.Number("AICoreSpec", "ubblock_size", 0, kMaxInt, kBlockBytes);
  if (block_bytes == kBlockBytes) return "";
  return absl::StrCat("its UB has blocks of ", block_bytes, " B, not ", kBlockBytes);
}

}  // namespace

absl::StatusOr<PlatformFile> ReadPlatformFile(const std::filesystem::path& path) {
  IniValues file(path);
  ChipSpec spec;
  spec.soc = file.Text("version", "SoC_version");
  const auto is_name_part = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; };
  if (spec.soc.empty()) {
    file.Fail("[version] has no SoC_version; add it");
  } else if (!std::ranges::all_of(spec.soc, is_name_part)) {
    file.Fail("[version] SoC_version is ", Quote(spec.soc), "; use only letters, digits, _ and -");
  }
  spec.family = file.Text("version", "Short_SoC_version");
  // The family decides the runtime's reserve, so a guess could overflow UB.
  if (spec.family.empty()) file.Fail("[version] has no Short_SoC_version; add it");
  TS_RETURN_IF_ERROR(file.status());
  if (std::string unsupported = ApplyFamily(file, spec);
      !unsupported.empty() && file.status().ok()) {
    return PlatformFile{std::move(spec), std::move(unsupported)};
  }

  // As in the runtime: only a chip whose cores are all split counts them apart.
  const std::string core_types = file.Text("SoCInfo", "core_type_list");
  if (absl::EqualsIgnoreCase(absl::StrReplaceAll(core_types, {{" ", ""}}), "CubeCore,VectorCore")) {
    spec.cube_cores = file.Number("SoCInfo", "cube_core_cnt", 1, kMaxCores);
    spec.vector_cores = file.Number("SoCInfo", "vector_core_cnt", 1, kMaxCores);
  } else {
    spec.cube_cores = spec.vector_cores = file.Number("SoCInfo", "ai_core_cnt", 1, kMaxCores);
  }
  constexpr int64_t kMaxMemoryBytes = int64_t{1} << 50;
  spec.l2_bytes = file.Number("SoCInfo", "l2_size", 0, kMaxMemoryBytes, 0);
  spec.gm_bytes = file.Number("SoCInfo", "memory_size", 0, kMaxMemoryBytes, 0);

  spec.ub_bytes = file.Number("AICoreSpec", "ub_size", 1, kMaxOnChipBytes);
  spec.l1_bytes = file.Number("AICoreSpec", "l1_size", 0, kMaxOnChipBytes, 0);
  spec.l0a_bytes = file.Number("AICoreSpec", "l0_a_size", 0, kMaxOnChipBytes, 0);
  spec.l0b_bytes = file.Number("AICoreSpec", "l0_b_size", 0, kMaxOnChipBytes, 0);
  spec.l0c_bytes = file.Number("AICoreSpec", "l0_c_size", 0, kMaxOnChipBytes, 0);
  spec.bt_bytes = file.Number("AICoreSpec", "bt_size", 0, kMaxOnChipBytes, 0);

  const auto rate = [&file](absl::string_view section, absl::string_view key, int64_t assumed) {
    const int64_t stated = file.Number(section, key, 0, kMaxRate, 0);
    return stated > 0 ? stated : assumed;
  };
  spec.clock_mhz = rate("AICoreSpec", "cube_freq", kAssumedClockMhz);
  spec.ddr_rate = rate("AICoreMemoryRates", "ddr_rate", kAssumedDdrRate);
  spec.l2_rate = rate("AICoreMemoryRates", "l2_rate", kAssumedL2Rate);
  spec.has_data_copy_pad = file.has_data_copy_pad();
  TS_RETURN_IF_ERROR(file.status());
  return PlatformFile{std::move(spec)};
}

}  // namespace tilesmith
