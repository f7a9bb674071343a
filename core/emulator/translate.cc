#include "core/emulator/translate.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace tilesmith::emulator {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// The end of the comment or literal that starts at `at`, or `at` if none does.
size_t SkipText(std::string_view text, size_t at) {
  const auto after = [&](std::string_view end, size_t from) {
    const size_t found = text.find(end, from);
    return found == kNowhere ? text.size() : found + end.size();
  };
  const std::string_view rest = text.substr(at);
  if (rest.starts_with("/*")) return after("*/", at + 2);
  if (rest.starts_with("R\"")) {
    const size_t open = after("(", at);
    return after(absl::StrCat(")", std::string(text.substr(at + 2, open - at - 3)), "\""), open);
  }
  size_t end = at + 1;
  if (absl::ascii_isdigit(rest[0]) && (at == 0 || !IsWordCharacter(text[at - 1]))) {
    // The quote in 1'000 opens nothing.
    while (end < text.size() && (IsWordCharacter(text[end]) || text[end] == '\'')) ++end;
    return end;
  }
  const bool is_comment = rest.starts_with("//");
  if (!is_comment && rest[0] != '"' && rest[0] != '\'') return at;
  while (end < text.size() && text[end] != '\n' && (is_comment || text[end] != rest[0]))
    end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

// `source` with spaces in place of its comments and literals.
std::string CodeOf(std::string_view source) {
  std::string code(source);
  for (size_t at = 0; at < source.size();) {
    const size_t end = SkipText(source, at);
    std::fill(code.data() + at, code.data() + end, ' ');
    at = std::max(end, at + 1);
  }
  return code;
}

// The bracket that pairs with the one at `at`, which is looked for in the direction of `step`.
size_t Partner(std::string_view code, size_t at, char partner, int step) {
  int depth = 0;
  for (size_t i = at; i < code.size(); i += step) {
    if (code[i] == code[at]) ++depth;
    if (code[i] == partner && --depth == 0) return i;
  }
  return kNowhere;
}

// The start of the name, such as `ns::kernel<float>`, that ends before `end`.
size_t StartOfName(std::string_view code, size_t end) {
  const auto trim = [&] { end = code.substr(0, end).find_last_not_of(" \t\r\n") + 1; };
  trim();
  if (end > 0 && code[end - 1] == '>') {
    end = Partner(code, end - 1, '<', -1);
    if (end == kNowhere) return kNowhere;
    trim();
  }
  while (end > 0 && IsWordCharacter(code[end - 1])) --end;
  return code.substr(0, end).ends_with("::") ? StartOfName(code, end - 2) : end;
}

std::string TranslateLaunches(std::string_view source) {
  const std::string code = CodeOf(source);
  std::string result;
  size_t done = 0;
  const auto text = [&](size_t begin, size_t end) {
    return std::string(source.substr(begin, end - begin));
  };
  for (size_t open = code.find("<<<"); open != kNowhere; open = code.find("<<<", open + 3)) {
    const size_t name = StartOfName(code, open);
    const size_t close = code.find(">>>", open);
    const size_t call = close == kNowhere ? kNowhere : code.find('(', close);
    const size_t end = Partner(code, call, ')', 1);
    if (name == kNowhere || name < done || end == kNowhere) continue;
    absl::StrAppend(&result, text(done, name),
                    " ::tilesmith::emulator::Launch(::tilesmith::emulator::Site(), [&] { ",
                    text(name, open), text(close + 3, end + 1), "; }, ", text(open + 3, close),
                    ")");
    done = end + 1;
  }
  return result.append(source.substr(done));
}

// Starts the body of each kernel that has the qualifier with a statement that gives its type.
std::string TranslateKernelType(std::string_view source, std::string_view qualifier) {
  const std::string code = CodeOf(source);
  std::string result;
  size_t done = 0;
  for (size_t at = code.find(qualifier); at != kNowhere; at = code.find(qualifier, at + 1)) {
    const size_t end = at + qualifier.size();
    if ((at > 0 && IsWordCharacter(code[at - 1])) || IsWordCharacter(code[end])) continue;
    const size_t open = code.find('(', at);
    const size_t close = Partner(code, open, ')', 1);
    const size_t body = code.find_first_of("{;", close);
    if (body == kNowhere || body < done || code[body] == ';') continue;
    std::string ratio(source.substr(open + 1, close - open - 1));
    std::ranges::replace(ratio, '\n', ' ');
    absl::StrAppend(&result, std::string(source.substr(done, body + 1 - done)),
                    qualifier == "__mix__"
                        ? absl::StrCat(" ::tilesmith::emulator::Mix<", ratio, ">();")
                        : " KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIC_ONLY);");
    done = body + 1;
  }
  return result.append(source.substr(done));
}

}  // namespace

std::string Translate(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  return TranslateKernelType(TranslateKernelType(TranslateLaunches(source), "__mix__"), "__cube__");
}

}  // namespace tilesmith::emulator
