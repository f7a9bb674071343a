#include "core/codegen/device_library.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace tilesmith {
namespace {

using Tokens = std::vector<absl::string_view>;

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// Words and single marks, without comments, strings and the preprocessor's lines.
Tokens Tokenize(absl::string_view code) {
  Tokens tokens;
  const auto length_through = [&](absl::string_view last) {
    return std::min(code.find(last, 1), code.size() - last.size()) + last.size();
  };
  while (!code.empty()) {
    size_t length = 1;
    if (absl::StartsWith(code, "//") || code[0] == '#') {
      length = length_through("\n");
    } else if (absl::StartsWith(code, "/*")) {
      length = length_through("*/");
    } else if (code[0] == '"') {
      length = length_through("\"");
    } else if (!absl::ascii_isspace(code[0])) {
      if (IsWordCharacter(code[0]))
        length = std::ranges::find_if_not(code, IsWordCharacter) - code.begin();
      tokens.push_back(code.substr(0, length));
    }
    code.remove_prefix(length);
  }
  return tokens;
}

// A declaration's name is the last word before its first `(`, `=`, `{`, `[` or lone `:` outside
// angle brackets.
Tokens NamesDefinedBy(const Tokens& tokens) {
  Tokens names;
  absl::string_view word;
  bool is_named = false;
  int braces = 0;
  int parentheses = 0;
  int angles = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const char mark = tokens[i][0];
    if (mark == ':' && i + 1 < tokens.size() && tokens[i + 1] == ":") {
      ++i;
      continue;
    }
    if (!is_named) {
      angles += static_cast<int>(mark == '<') - static_cast<int>(mark == '>');
      if (angles == 0 && IsWordCharacter(mark)) word = tokens[i];
      is_named = angles == 0 && absl::StrContains("(={[:", mark);
      if (is_named && !word.empty()) names.push_back(std::exchange(word, {}));
    }
    braces += static_cast<int>(mark == '{') - static_cast<int>(mark == '}');
    parentheses += static_cast<int>(mark == '(') - static_cast<int>(mark == ')');
    if (braces == 0 && parentheses == 0 && (mark == ';' || mark == '}')) is_named = false;
  }
  return names;
}

std::vector<absl::string_view> SplitParagraphs(absl::string_view text) {
  std::vector<absl::string_view> paragraphs;
  size_t start = 0;
  for (size_t i = 2; i <= text.size(); ++i) {
    if (i == text.size() || (text.substr(i - 2, 2) == "\n\n" && !absl::ascii_isspace(text[i]))) {
      paragraphs.push_back(absl::StripAsciiWhitespace(text.substr(start, i - start)));
      start = i;
    }
  }
  return paragraphs;
}

class DeviceLibrary {
 public:
  static const DeviceLibrary& Get() {
    static const auto* const library = new DeviceLibrary;
    return *library;
  }

  std::string DefinitionsFor(absl::string_view code) const {
    std::vector<bool> is_pasted(paragraphs_.size());
    std::string text;
    for (const size_t paragraph : NamedBy(Tokenize(code))) Paste(paragraph, is_pasted, text);
    return text;
  }

  bool Defines(absl::string_view name) const { return definitions_.contains(name); }

 private:
  struct Paragraph {
    std::string_view file;
    absl::string_view text;
    std::vector<size_t> uses;
  };

  DeviceLibrary() {
    static constexpr auto kFiles = std::to_array<std::pair<std::string_view, std::string_view>>({
#include "device_files.inc"
    });
    std::vector<Tokens> tokens;
    for (const auto& [file, contents] : kFiles) {
      for (const absl::string_view text : SplitParagraphs({contents.data(), contents.size()})) {
        tokens.push_back(Tokenize(text));
        for (const absl::string_view name : NamesDefinedBy(tokens.back()))
          definitions_[name].push_back(paragraphs_.size());
        paragraphs_.push_back({file, text});
      }
    }
    for (size_t i = 0; i < paragraphs_.size(); ++i) {
      paragraphs_[i].uses = NamedBy(tokens[i]);
      std::erase_if(paragraphs_[i].uses, [&](size_t used) {
        return used >= i && paragraphs_[used].file == paragraphs_[i].file;
      });
    }
  }

  // In the library's order.
  std::vector<size_t> NamedBy(const Tokens& tokens) const {
    std::vector<size_t> named;
    for (size_t i = 0; i < tokens.size(); ++i) {
      const auto found = definitions_.find(tokens[i]);
      if (found != definitions_.end() && (i == 0 || tokens[i - 1] != "."))
        named.insert(named.end(), found->second.begin(), found->second.end());
    }
    std::ranges::sort(named);
    named.erase(std::ranges::unique(named).begin(), named.end());
    return named;
  }

  void Paste(size_t paragraph, std::vector<bool>& is_pasted, std::string& text) const {
    if (is_pasted[paragraph]) return;
    is_pasted[paragraph] = true;
    for (const size_t used : paragraphs_[paragraph].uses) Paste(used, is_pasted, text);
    absl::StrAppend(&text, paragraphs_[paragraph].text, "\n\n");
  }

  std::vector<Paragraph> paragraphs_;
  absl::flat_hash_map<absl::string_view, std::vector<size_t>> definitions_;
};

}  // namespace

std::string DeviceDefinitionsFor(absl::string_view code) {
  return DeviceLibrary::Get().DefinitionsFor(code);
}

bool IsDeviceLibraryName(absl::string_view name) { return DeviceLibrary::Get().Defines(name); }

}  // namespace tilesmith
