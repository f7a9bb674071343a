#include "client/cli/table.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace tilesmith::cli {
namespace {

size_t CountCharacters(absl::string_view utf8) {
  return std::ranges::count_if(utf8, [](unsigned char c) { return (c & 0xC0U) != 0x80U; });
}

}  // namespace

std::string Printable(absl::string_view text) {
  std::string printable;
  while (!text.empty()) {
    // U+0080 to U+009F are control characters too.
    const bool c1 = text >= "\xC2\x80" && text < "\xC2\xA0";
    const absl::string_view piece = text.substr(0, c1 ? 2 : 1);
    printable += c1 || absl::ascii_iscntrl(piece[0]) ? absl::CHexEscape(piece) : std::string(piece);
    text.remove_prefix(piece.size());
  }
  return printable;
}

std::string FillBar(int64_t used, int64_t capacity) {
  constexpr size_t kWidth = 20;
  if (used > 0 && capacity == 0) return absl::StrCat("[", std::string(kWidth, '!'), "] over");
  const double share = used <= 0 ? 0 : static_cast<double>(used) / static_cast<double>(capacity);
  std::string bar(std::lround(std::min(share, 1.0) * kWidth), used > capacity ? '!' : '#');
  bar.resize(kWidth, '.');
  return absl::StrFormat("[%s] %5.1f%%", bar, 100 * share);
}

Table::Table(std::vector<std::string> header) : has_header_(!header.empty()) {
  if (has_header_) Add(std::move(header));
}

void Table::Add(std::vector<std::string> row) {
  for (std::string& cell : row) cell = Printable(cell);
  rows_.push_back(std::move(row));
}

std::string Table::ToString() const {
  struct Column {
    size_t width = 0;
    bool numbers = true;
  };
  std::vector<Column> columns;
  for (const auto& row : rows_) {
    columns.resize(std::max(columns.size(), row.size()));
    const bool header = has_header_ && &row == rows_.data();
    for (size_t i = 0; i < row.size(); ++i) {
      double number = 0;
      columns[i].width = std::max(columns[i].width, CountCharacters(row[i]));
      columns[i].numbers &= header || row[i].empty() || absl::SimpleAtod(row[i], &number);
    }
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(columns[i].width - CountCharacters(row[i]), ' ');
      absl::StrAppend(&line, columns[i].numbers ? padding + row[i] : row[i] + padding, "  ");
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

}  // namespace tilesmith::cli
