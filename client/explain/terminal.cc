#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/table.h"
#include "client/explain/explanation.h"
#include "core/base/names.h"

namespace tilesmith::explain {
namespace {

using absl::StrAppend;
using absl::StrCat;
using cli::Printable;
using cli::Table;

constexpr int kMapColumns = 72;
constexpr int kBarColumns = 40;
// In the order of Fill, then for free bytes.
constexpr absl::string_view kMarks = "#~sr?.";

std::string Indented(const Table& table) {
  std::string text;
  for (const absl::string_view line : absl::StrSplit(table.ToString(), '\n', absl::SkipEmpty())) {
    StrAppend(&text, "  ", line, "\n");
  }
  return text;
}

// Each column shows what most of its bytes are.
std::string MapLine(const MemoryMap& map) {
  const double width = Share(map.scale_bytes, kMapColumns);
  std::string line;
  for (int column = 0; column < kMapColumns; ++column) {
    std::vector<double> bytes(kMarks.size());
    bytes.back() = width;
    for (const Segment& segment : map.segments) {
      const double begin = std::max(static_cast<double>(segment.offset), column * width);
      const double end =
          std::min(static_cast<double>(segment.offset + segment.bytes), (column + 1) * width);
      bytes[static_cast<size_t>(segment.fill)] += std::max(end - begin, 0.0);
      bytes.back() -= std::max(end - begin, 0.0);
    }
    line += kMarks[std::ranges::max_element(bytes) - bytes.begin()];
  }
  return line;
}

std::string MapText(const MemoryMap& map) {
  std::string text = StrCat("\n", map.scope, ": ", map.summary, "\n  [", MapLine(map), "]\n");
  if (map.end_bytes) {
    const auto inside = static_cast<size_t>(Share(*map.end_bytes, map.scale_bytes) * kMapColumns);
    StrAppend(&text, "   ", std::string(inside, ' '), std::string(kMapColumns - inside, '^'),
              " overflow\n");
  }
  Table table({"buffer", "use", "offset", "copies", "bytes", "padding"});
  for (const v1::Buffer& buffer : map.buffers) {
    table.Add({Shorten(buffer.name(), 48), NameOf(FillOf(buffer)), StrCat(buffer.offset()),
               StrCat(buffer.copies()), StrCat(buffer.bytes()), StrCat(buffer.padding_bytes())});
  }
  return map.buffers.empty() ? text : text + Indented(table);
}

std::string Bar(double share, char mark) {
  return std::string(share > 0 ? std::max<int64_t>(std::lround(share * kBarColumns), 1) : 0, mark);
}

// Such as "0-3,7".
std::string CoreRanges(const std::vector<size_t>& cores) {
  std::string text;
  for (size_t i = 0; i < cores.size(); ++i) {
    const bool follows = i > 0 && cores[i - 1] + 1 == cores[i];
    if (follows && i + 1 < cores.size() && cores[i] + 1 == cores[i + 1]) continue;
    StrAppend(&text, follows ? "-" : i > 0 ? "," : "", cores[i]);
  }
  return text;
}

std::string DistributionText(const Distribution& distribution) {
  std::string text = StrCat("\n", distribution.summary, "\n");
  for (const std::string& note : distribution.notes) StrAppend(&text, "  ", Printable(note), "\n");
  // Cores that would print alike share a row.
  std::vector<std::vector<std::string>> rows;
  std::map<std::vector<std::string>, std::vector<size_t>> cores;
  for (size_t core = 0; core < distribution.cores.size(); ++core) {
    const CoreLoad& load = distribution.cores[core];
    const auto whole = static_cast<double>(load.items - load.tails);
    const std::vector<std::string> row = {
        StrCat(load.items), StrCat(load.tails),
        load.items == 0
            ? "idle"
            : Bar(whole / distribution.most_work, '#') +
                  (load.tails > 0 ? Bar((load.work - whole) / distribution.most_work, 't') : "")};
    if (cores[row].empty()) rows.push_back(row);
    cores[row].push_back(core);
  }
  Table table({"cores", "items", "tails", "work of each", "which"});
  for (std::vector<std::string>& row : rows) {
    const std::vector<size_t>& alike = cores[row];
    row.insert(row.begin(), StrCat(alike.size()));
    row.push_back(StrCat("core ", Shorten(CoreRanges(alike), 28)));
    table.Add(row);
  }
  return text + Indented(table);
}

std::string TimeText(const TimeChart& chart) {
  const bool by_sides = !chart.bars[0].heading.empty();
  const auto row = [&](const std::string& heading, std::vector<std::string> cells) {
    if (by_sides) cells.insert(cells.begin(), heading);
    return cells;
  };
  Table table(row("", {"pipe", "cycles"}));
  for (const TimeBar& bar : chart.bars) {
    table.Add(
        row(bar.heading, {bar.name, StrCat(bar.cycles),
                          Bar(Share(bar.cycles, chart.longest_cycles), bar.is_pipe ? '#' : '=')}));
  }
  return Indented(table);
}

}  // namespace

std::string ToText(const Explanation& explanation) {
  Table facts;
  for (const auto& [name, value] : explanation.facts) facts.Add({name, value});
  std::string text = StrCat(Printable(explanation.title), "\n", Printable(explanation.subject),
                            "\n", Indented(facts));
  if (!explanation.maps.empty()) {
    text += "\n== Memory (# data, ~ padding, s scratch, r reserve, ";
    text += explanation.fits ? ". free)\n" : "? smaller buffers)\n";
  }
  for (const MemoryMap& map : explanation.maps) text += MapText(map);
  if (!explanation.distributions.empty()) text += "\n== Cores (# whole tiles, t tails)\n";
  for (const Distribution& distribution : explanation.distributions)
    text += DistributionText(distribution);
  if (explanation.time) {
    StrAppend(&text, "\n== Predicted time (pipes overlap)\n\n", TimeText(*explanation.time));
  }
  if (!explanation.verdicts.empty()) {
    Table table({"", "key", "variant", "cost", "why"});
    for (const v1::Verdict& verdict : explanation.verdicts) {
      table.Add({verdict.chosen() ? "won" : "lost",
                 verdict.has_tiling_key() ? StrCat(verdict.tiling_key()) : "", verdict.variant(),
                 CostText(verdict), verdict.reason()});
    }
    StrAppend(&text, "\n== Variants\n\n", Indented(table));
  }
  if (explanation.fits) return text;
  text += "\n== What would fit\n\n";
  for (const std::string& remedy : explanation.remedies) {
    StrAppend(&text, "  - ", Printable(remedy), "\n");
  }
  return explanation.remedies.empty() ? StrCat(text, "  ", kNoRemedy, "\n") : text;
}

}  // namespace tilesmith::explain
