#include "core/codegen/wrap_lines.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace tilesmith {
namespace {

constexpr size_t kColumns = 100;

// How many columns are worth leaving empty to avoid a break before `text[at]`, if it may have one.
std::optional<int64_t> PenaltyInCode(absl::string_view text, size_t at) {
  const char last = text[at - 1];
  if (last == '(') return 20;
  if (text[at] != ' ') return std::nullopt;
  if (last == ';') return 0;
  if (last == ',') return 10;
  if (last == ')' && absl::StartsWith(text, "if (") && absl::ascii_isalpha(text[at + 1])) return 0;
  const size_t word = text.rfind(' ', at - 1) + 1;
  const bool follows_operator = text.find_first_not_of("+-*/%<>=!&|?:", word) == at;
  return follows_operator ? std::optional<int64_t>(40) : std::nullopt;
}

// The length of the first line: within `room` if it can be, and in as few brackets as it can be.
size_t BreakOfCode(absl::string_view text, size_t room) {
  constexpr int64_t kColumnsPerBracket = 60;
  size_t best = text.size();
  int64_t best_score = INT64_MIN;
  int64_t depth = 0;
  for (size_t at = 1; at + 1 < text.size() && (at <= room || best == text.size()); ++at) {
    const absl::string_view before = text.substr(0, at);
    if (absl::StrContains("([{", before.back()) || absl::EndsWith(before, "<<<")) ++depth;
    if (absl::StrContains(")]}", before.back()) || absl::EndsWith(before, ">>>")) --depth;
    const std::optional<int64_t> penalty = PenaltyInCode(text, at);
    if (!penalty) continue;
    const int64_t score = static_cast<int64_t>(at) - kColumnsPerBracket * depth - *penalty;
    if (score < best_score) continue;
    best = at;
    best_score = score;
  }
  return best;
}

size_t BreakOfComment(absl::string_view text, size_t room) {
  size_t best = text.size();
  for (size_t at = 1; at < text.size() && (at <= room || best == text.size()); ++at) {
    // A backslash at the end of a line would join the next to it.
    if (text[at] == ' ' && text[at - 1] != ' ' && text[at - 1] != '\\') best = at;
  }
  return best;
}

void AppendWrapped(std::string& out, absl::string_view line) {
  const bool is_comment = absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), "//");
  const size_t start = std::min(line.find_first_not_of(is_comment ? " /" : " "), line.size());
  std::string margin(line.substr(0, start));
  const std::string later_margin = is_comment ? margin : margin + "    ";
  for (line.remove_prefix(start); margin.size() + line.size() > kColumns; margin = later_margin) {
    const size_t room = kColumns - std::min(margin.size(), kColumns);
    const size_t length = is_comment ? BreakOfComment(line, room) : BreakOfCode(line, room);
    if (length == line.size()) break;
    absl::StrAppend(&out, margin, line.substr(0, length), "\n");
    line = absl::StripLeadingAsciiWhitespace(line.substr(length));
  }
  absl::StrAppend(&out, margin, line, "\n");
}

}  // namespace

std::string WrapLines(absl::string_view code) {
  std::string out;
  for (const absl::string_view line : absl::StrSplit(code, '\n')) {
    if (absl::StartsWith(line, "#")) {
      absl::StrAppend(&out, line, "\n");
    } else {
      AppendWrapped(out, line);
    }
  }
  out.pop_back();
  return out;
}

}  // namespace tilesmith
