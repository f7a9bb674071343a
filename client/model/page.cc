// Equal kernels share a row, the dearest first, and a row opens into that kernel's explanation.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/explain/explanation.h"
#include "client/model/summary.h"
#include "core/base/names.h"

namespace tilesmith::model_report {
namespace {

using absl::StrAppend;
using absl::StrCat;
using explain::Escaped;

constexpr absl::string_view kStyle = R"(<style>
.row { display: grid; grid-template-columns: 3em 1fr 5em 5em 7em 22%; gap: 0 12px; align-items: center;
  padding: 3px 0 }
.row span:first-child { text-align: right }
summary.row span { color: var(--ink); font-size: 14px }
summary.row:hover { background: var(--free) }
.row b { display: block; height: 14px; background: var(--pale) }
.row b b { background: var(--data) }
.kernel { margin: 0 }
.kernel > div { margin: 6px 0 16px; padding: 8px 16px; border-left: 3px solid var(--data) }
.kernel h1 { font-size: 16px }
</style>
)";

struct Row {
  std::vector<int> launches;
  double microseconds = 0;
};

absl::StatusOr<std::string> RowHtml(const PlannedModel& model, const Row& row, double dearest,
                                    const Client& client) {
  constexpr size_t kLongestList = 400;
  const v1::ModelKernel& kernel = model.response.kernels(row.launches[0]);
  const v1::Cost& cost = kernel.plan().cost();
  TS_ASSIGN_OR_RETURN(const explain::Explanation explanation,
                      explain::Explain(kernel.request(), client));
  const std::string nodes =
      absl::StrJoin(kernel.origins(), ", ",
                    [](std::string* out, const v1::Origin& origin) { *out += origin.name(); });
  return absl::StrFormat(
      "<details class='kernel'><summary class='row'><span>%d</span><span>%s</span>"
      "<span class='number'>%d</span><span class='number'>%s</span><span class='number'>%.2f</span>"
      "<span><b style='width:%.2f%%'><b style='width:%.2f%%'></b></b></span></summary>\n"
      "<div><p class='note'>Nodes: %s</p><p class='note'>Launched as: %s</p>\n%s</div></details>\n",
      row.launches[0], Escaped(Shorten(OpsText(kernel), kLongestList)), row.launches.size(),
      RooflineText(cost), row.microseconds, dearest > 0 ? 100 * row.microseconds / dearest : 0,
      100 * explain::Share(cost.lower_bound_cycles(), cost.cycles()),
      Escaped(Shorten(nodes, kLongestList)),
      Shorten(absl::StrJoin(row.launches, ", "), kLongestList), explain::BodyHtml(explanation));
}

std::string FactsHtml(const PlannedModel& model) {
  double roofline = 0;
  for (const v1::ModelKernel& kernel : model.response.kernels()) {
    const v1::Cost& cost = kernel.plan().cost();
    roofline += cost.microseconds() * explain::Share(cost.lower_bound_cycles(), cost.cycles());
  }
  std::string html = "<dl>\n";
  const auto add = [&](absl::string_view name, absl::string_view value) {
    StrAppend(&html, "<div><dt>", Escaped(name), "</dt><dd>", value, "</dd></div>\n");
  };
  const char* omission = model.response.left_out().empty() ? "" : ", without what is left out";
  add(StrCat("its kernels' rooflines", omission), absl::StrFormat("%.2f us", roofline));
  add(StrCat("with one kernel for each op", omission),
      absl::StrFormat("%.2f us", model.response.unfused_microseconds()));
  for (const auto& [name, size] :
       std::map<std::string, int64_t>(model.request.dims().begin(), model.request.dims().end()))
    add(name, explain::Grouped(size));
  return html + "</dl>\n";
}

std::string LeftOutHtml(const v1::PlanModelResponse& response) {
  std::string html = "<h2 class='refused'>Left out</h2><table><tr><th>op<th>node<th>why</tr>\n";
  for (const v1::LeftOut& each : response.left_out()) {
    StrAppend(&html, "<tr><td>", Escaped(each.origin().op()), "</td><td>",
              Escaped(each.origin().name()), "</td><td>", Escaped(each.why().problem()),
              "</td></tr>\n");
  }
  return html + "</table>\n";
}

}  // namespace

absl::StatusOr<std::string> ToHtml(const PlannedModel& model, const Client& client) {
  std::vector<Row> rows(model.response.kernels_size());
  for (int i = 0; i < model.response.kernels_size(); ++i) {
    const v1::ModelKernel& kernel = model.response.kernels(i);
    Row& row = rows[std::clamp(kernel.same_as(), 0, i)];
    row.launches.push_back(i);
    row.microseconds += kernel.plan().cost().microseconds();
  }
  std::erase_if(rows, [](const Row& row) { return row.launches.empty(); });
  std::ranges::stable_sort(rows, std::greater(), &Row::microseconds);

  const std::string headline = Headline(model);
  std::string html = StrCat(explain::HeadHtml(headline), kStyle, "<h1>", Escaped(headline),
                            "</h1>\n", FactsHtml(model));
  if (!model.response.left_out().empty()) html += LeftOutHtml(model.response);
  html +=
      "<h2>Where the time goes <small><i class='data'></i>roofline</small> <small><i "
      "class='pale'></i>"
      "the rest</small> <small>Click a row for its plan.</small></h2>\n"
      "<div class='row note'><span>#</span><span>ops</span><span class='number'>launches</span>"
      "<span class='number'>roofline</span><span class='number'>us in all</span></div>\n";
  for (const Row& row : rows) {
    TS_ASSIGN_OR_RETURN(const std::string text, RowHtml(model, row, rows[0].microseconds, client));
    html += text;
  }
  return html + "</html>\n";
}

}  // namespace tilesmith::model_report
