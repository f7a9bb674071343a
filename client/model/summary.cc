#include "client/model/summary.h"

#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/table.h"
#include "core/base/names.h"
#include "core/platform/chip.h"

namespace tilesmith::model_report {
namespace {

std::string FullestScope(const v1::Plan& plan) {
  std::string text;
  double fullest = -1;
  for (const v1::Occupancy& scope : plan.occupancy()) {
    if (scope.capacity_bytes() == 0) continue;
    const double share =
        static_cast<double>(scope.used_bytes()) / static_cast<double>(scope.capacity_bytes());
    if (share <= fullest) continue;
    fullest = share;
    text = absl::StrFormat("%-3s %3.0f%%", ScopeName(scope.scope()), 100 * share);
  }
  return text;
}

std::string Counted(size_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

std::string OpsText(const v1::ModelKernel& kernel) {
  std::vector<std::pair<std::string, int>> runs;
  for (const v1::Origin& origin : kernel.origins()) {
    if (runs.empty() || runs.back().first != origin.op()) runs.emplace_back(origin.op(), 0);
    ++runs.back().second;
  }
  return absl::StrJoin(runs, " ", [](std::string* out, const auto& run) {
    absl::StrAppend(out, run.first, run.second > 1 ? absl::StrCat("*", run.second) : "");
  });
}

std::string RooflineText(const v1::Cost& cost) {
  if (cost.lower_bound_cycles() == 0) return "";
  return absl::StrFormat(
      "%.1fx", static_cast<double>(cost.cycles()) / static_cast<double>(cost.lower_bound_cycles()));
}

std::string Headline(const PlannedModel& model) {
  const v1::PlanModelResponse& response = model.response;
  std::set<int> distinct;
  for (const v1::ModelKernel& kernel : response.kernels()) distinct.insert(kernel.same_as());
  const std::string& soc = model.request.platform().soc();
  return absl::StrFormat(
      "%s (%d distinct)%s: %.2f us predicted%s", Counted(response.kernels_size(), "kernel"),
      distinct.size(), soc.empty() ? "" : " on " + soc, response.microseconds(),
      response.left_out().empty()
          ? ""
          : absl::StrCat(", without the ", Counted(response.left_out_size(), "node"), " left out"));
}

std::string ToText(const PlannedModel& model) {
  constexpr size_t kWidestCell = 60;
  cli::Table kernels({"#", "ops", "variant", "cores", "fullest", "roofline", "us"});
  int index = 0;
  for (const v1::ModelKernel& kernel : model.response.kernels()) {
    const v1::Plan& plan = kernel.plan();
    kernels.Add({absl::StrCat(index++), Shorten(OpsText(kernel), kWidestCell),
                 Shorten(plan.variant(), kWidestCell), absl::StrCat(plan.block_dim()),
                 FullestScope(plan), RooflineText(plan.cost()),
                 absl::StrFormat("%.2f", plan.cost().microseconds())});
  }
  std::string text = cli::Printable(Headline(model)) + "\n";
  if (index > 0) text = absl::StrCat(kernels.ToString(), "\n", text);
  if (model.response.left_out().empty()) return text;
  cli::Table nodes({"op", "node", "why"});
  for (const v1::LeftOut& each : model.response.left_out()) {
    nodes.Add({Shorten(each.origin().op(), kWidestCell), Shorten(each.origin().name(), kWidestCell),
               each.why().problem()});
  }
  return absl::StrCat(text, "\nLeft out:\n", nodes.ToString());
}

}  // namespace tilesmith::model_report
