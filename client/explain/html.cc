// The charts are boxes whose sizes are percentages. All text passes through Escaped, and the page's
// policy forbids scripts and loads besides.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/table.h"
#include "client/explain/explanation.h"

namespace tilesmith::explain {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr absl::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1c2430; --soft: #5a6575; --free: #edf0f4;
  --data: #2b6cb8; --padding: #f0b93a; --scratch: #0d8069; --reserve: #6b7484; --tail: #e0701c;
  --pale: #a3c0e3; --bad: #c9252d }
@media (prefers-color-scheme: dark) { :root { --page: #14181f; --ink: #e6eaf0; --soft: #9aa5b5;
  --free: #272e39; --pale: #2d4668; --bad: #ff6b6b } }
* { box-sizing: border-box }
body { max-width: 1000px; margin: 0 auto; padding: 20px 24px; background: var(--page);
  color: var(--ink); font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 21px }
h2 { margin: 20px 0 8px; padding-bottom: 3px; border-bottom: 1px solid var(--free); font-size: 15px }
p { margin: 4px 0 }
small, dt, th, summary span, .note { color: var(--soft); font-size: 12.5px; font-weight: 400 }
h2 small { margin-left: 12px; white-space: nowrap }
h2 i { display: inline-block; width: 10px; height: 10px; margin-right: 4px }
dl { display: flex; flex-wrap: wrap; gap: 8px 36px; margin: 12px 0 0 }
dd { margin: 0; font-size: 18px; font-weight: 600 }
summary { cursor: pointer }
details { margin-bottom: 8px }
.map { position: relative; display: block; height: 32px; margin-top: 2px; background: var(--free) }
.map b { position: absolute; height: 100%; min-width: 1px; overflow: hidden; color: #fff;
  font-size: 12px; font-weight: 400; line-height: 32px; text-indent: 6px; white-space: nowrap;
  text-overflow: ellipsis }
.map b:not(.padding, .over) { z-index: 1; min-width: 3px; box-shadow: inset 1px 0 var(--page) }
.map .padding { color: #1c2430 }
.map .over { z-index: 2; top: -3px; height: 38px; border: 3px solid var(--bad); pointer-events: none }
.data { background: var(--data) } .padding { background: var(--padding) }
.scratch { background: var(--scratch) } .reserve { background: var(--reserve) }
.tail { background: var(--tail) } .free { background: var(--free) } .pale { background: var(--pale) }
.unlisted { background: #7a5ea8 } .overflow { border: 2px solid var(--bad) }
.halves { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(380px, 100%), 1fr)); gap: 0 32px }
.cores { display: flex; column-gap: min(2px, .4%); height: 104px; margin-top: 6px }
.cores div { display: flex; flex: 1; flex-direction: column-reverse; background: var(--free) }
.cores b { flex: none; min-height: 2px; box-shadow: inset 0 1px #fff8 }
.ends { display: flex; justify-content: space-between }
table { border-collapse: collapse }
th, td { padding: 2px 16px 2px 0; text-align: left; vertical-align: top }
th, .number, .time td { white-space: nowrap }
.number { text-align: right; font-variant-numeric: tabular-nums }
.time { width: 100% }
.time .track { position: relative; width: 100%; padding: 0; vertical-align: middle }
.track b { display: block; height: 14px }
.track i { position: absolute; top: 0; height: 100%; border-left: 2px dashed var(--ink); margin-left: -1px }
.variants td:nth-child(3) { white-space: nowrap }
.won { font-weight: 600 }
.refused { color: var(--bad) }
</style>
)";

std::string Percent(double share) { return absl::StrFormat("%.3f%%", 100 * share); }

std::string Key(absl::string_view style, absl::string_view words) {
  return StrCat("<small><i class='", style, "'></i>", words, "</small> ");
}

std::string Cell(absl::string_view text) { return StrCat("<td>", Escaped(text), "</td>"); }

std::string NumberCell(absl::string_view text) {
  return StrCat("<td class='number'>", Escaped(text), "</td>");
}

std::string MapHtml(const MemoryMap& map) {
  constexpr double kNarrowestLabelled = 0.03;
  std::string html =
      StrCat("<details", map.end_bytes ? " open" : "", "><summary><strong>", Escaped(map.scope),
             "</strong> <span>", Escaped(map.summary), "</span><span class='map'>\n");
  const auto place = [&](int64_t offset, int64_t bytes) {
    return StrCat("style='left:", Percent(Share(offset, map.scale_bytes)),
                  ";width:", Percent(Share(bytes, map.scale_bytes)), "'");
  };
  for (const Segment& segment : map.segments) {
    const bool labelled = Share(segment.bytes, map.scale_bytes) >= kNarrowestLabelled;
    StrAppend(&html, "<b class='", NameOf(segment.fill), "' ", place(segment.offset, segment.bytes),
              " title='", Escaped(segment.label), ": ", Grouped(segment.bytes), " B of ",
              NameOf(segment.fill), "'>", labelled ? Escaped(segment.label) : "", "</b>\n");
  }
  if (map.end_bytes) {
    StrAppend(&html, "<b class='over' ", place(*map.end_bytes, map.scale_bytes - *map.end_bytes),
              "></b>");
  }
  html +=
      "</span></summary><table><tr><th>buffer<th>use<th class='number'>offset<th class='number'>"
      "copies<th class='number'>bytes of each<th class='number'>of which padding</tr>\n";
  for (const v1::Buffer& buffer : map.buffers) {
    StrAppend(&html, "<tr>", Cell(buffer.name()), Cell(NameOf(FillOf(buffer))));
    for (const int64_t number :
         {buffer.offset(), buffer.copies(), buffer.bytes(), buffer.padding_bytes()}) {
      html += NumberCell(Grouped(number));
    }
    html += "</tr>\n";
  }
  return html + "</table></details>\n";
}

std::string MemoryHtml(const Explanation& explanation) {
  std::string html = "<h2>Memory ";
  for (const char* fill : {"data", "padding", "scratch", "reserve"}) html += Key(fill, fill);
  StrAppend(&html, explanation.fits ? Key("free", "free") : Key("overflow", "overflow"), "</h2>\n");
  for (const MemoryMap& map : explanation.maps) html += MapHtml(map);
  return html;
}

std::string DistributionHtml(const Distribution& distribution) {
  std::string html = StrCat("<p>", Escaped(distribution.summary), "</p>\n");
  for (const std::string& note : distribution.notes) {
    StrAppend(&html, "<div class='note'>", Escaped(note), "</div>\n");
  }
  html += "<div class='cores'>\n";
  const auto block = [&](bool is_tail, double work) {
    StrAppend(&html, "<b class='", is_tail ? "tail" : "data",
              "' style='height:", Percent(work / distribution.most_work), "'></b>");
  };
  for (size_t core = 0; core < distribution.cores.size(); ++core) {
    const CoreLoad& load = distribution.cores[core];
    StrAppend(&html, "<div title='core ", core, "; items: ", Grouped(load.items),
              "; tails: ", Grouped(load.tails), "'>");
    for (const double work : load.each) block(work < 1, work);
    const auto whole = static_cast<double>(load.items - load.tails);
    if (load.each.empty() && whole > 0) block(false, whole);
    if (load.each.empty() && load.tails > 0) block(true, load.work - whole);
    html += "</div>\n";
  }
  return StrCat(html, "</div><div class='ends note'><span>core 0</span><span>",
                distribution.cores.size() > 1 ? StrCat("core ", distribution.cores.size() - 1) : "",
                "</span></div>\n");
}

std::string TimeHtml(const TimeChart& chart) {
  std::string html = "<h2>Predicted cycles <small>pipes overlap</small></h2><table class='time'>\n";
  for (const TimeBar& bar : chart.bars) {
    if (!bar.heading.empty()) StrAppend(&html, "<tr><th>", Escaped(bar.heading), "</th></tr>\n");
    const char* style = !bar.is_pipe ? "reserve" : bar.is_bottleneck ? "data" : "pale";
    StrAppend(&html, "<tr>", Cell(bar.name), NumberCell(Grouped(bar.cycles)),
              "<td class='track'><b class='", style,
              "' style='width:", Percent(Share(bar.cycles, chart.longest_cycles)),
              "'></b><i style='left:", Percent(Share(chart.roofline_cycles, chart.longest_cycles)),
              "'></i></td></tr>\n");
  }
  return html + "</table>\n";
}

std::string VariantsHtml(const std::vector<v1::Verdict>& verdicts) {
  std::string html =
      "<h2>Variants</h2><table class='variants'><tr><th><th class='number'>key<th>variant"
      "<th class='number'>cost<th>why</tr>\n";
  for (const v1::Verdict& verdict : verdicts) {
    StrAppend(&html, verdict.chosen() ? "<tr class='won'>" : "<tr>",
              NumberCell(verdict.chosen() ? "won" : "lost"),
              NumberCell(verdict.has_tiling_key() ? StrCat(verdict.tiling_key()) : ""),
              Cell(verdict.variant()), NumberCell(CostText(verdict)), Cell(verdict.reason()),
              "</tr>\n");
  }
  return html + "</table>\n";
}

}  // namespace

std::string Escaped(absl::string_view text) {
  return absl::StrReplaceAll(
      cli::Printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string HeadHtml(absl::string_view title) {
  return StrCat(kHead, "<title>", Escaped(title), "</title>\n");
}

std::string BodyHtml(const Explanation& explanation) {
  std::string html =
      StrCat("<h1", explanation.fits ? "" : " class='refused'", ">", Escaped(explanation.title),
             "</h1>\n<p class='note'>", Escaped(explanation.subject), "</p>\n<dl>\n");
  for (const auto& [name, value] : explanation.facts) {
    StrAppend(&html, "<div><dt>", Escaped(name), "</dt><dd>", Escaped(value), "</dd></div>\n");
  }
  html += "</dl>\n";
  if (!explanation.maps.empty()) html += MemoryHtml(explanation);
  html += "<div class='halves'>\n";
  if (!explanation.distributions.empty()) {
    StrAppend(&html, "<section><h2>Cores ", Key("data", "whole tiles"), Key("tail", "tails"),
              "</h2>\n");
    for (const Distribution& distribution : explanation.distributions)
      html += DistributionHtml(distribution);
    html += "</section>\n";
  }
  if (explanation.time) StrAppend(&html, "<section>", TimeHtml(*explanation.time), "</section>\n");
  html += "</div>\n";
  if (!explanation.verdicts.empty()) html += VariantsHtml(explanation.verdicts);
  if (!explanation.fits) {
    html += "<h2>What would fit</h2><ul>\n";
    for (const std::string& remedy : explanation.remedies) {
      StrAppend(&html, "<li>", Escaped(remedy), "</li>\n");
    }
    if (explanation.remedies.empty()) StrAppend(&html, "<li>", kNoRemedy, "</li>\n");
    html += "</ul>\n";
  }
  return html;
}

std::string ToHtml(const Explanation& explanation) {
  return StrCat(HeadHtml(explanation.title), BodyHtml(explanation), "</html>\n");
}

}  // namespace tilesmith::explain
