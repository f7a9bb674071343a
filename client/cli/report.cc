#include "client/cli/report.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/table.h"
#include "core/base/names.h"
#include "core/platform/chip.h"

namespace tilesmith::cli {
namespace {

using absl::StrCat;

std::string NumberIf(bool known, int64_t number) { return known ? StrCat(number) : ""; }

// A row for each scope, then one for each of its buffers. A formula stands in for an unknown size.
std::string OccupancyText(const google::protobuf::RepeatedPtrField<v1::Occupancy>& scopes) {
  if (scopes.empty()) return "";
  Table table({"scope", "offset", "copies", "bytes", "capacity"});
  for (const v1::Occupancy& scope : scopes) {
    std::string fill;
    if (!scope.has_used_bytes()) {
      fill = StrCat("= ", scope.expression());
    } else if (scope.has_capacity_bytes()) {
      fill = FillBar(scope.used_bytes(), scope.capacity_bytes());
    }
    table.Add({ScopeName(scope.scope()), "", "",
               NumberIf(scope.has_used_bytes(), scope.used_bytes()),
               NumberIf(scope.has_capacity_bytes(), scope.capacity_bytes()), fill});
    for (const v1::Buffer& buffer : scope.buffers()) {
      table.Add({StrCat("  ", Shorten(buffer.name(), 48)),
                 NumberIf(buffer.has_offset(), buffer.offset()),
                 NumberIf(buffer.has_copies(), buffer.copies()),
                 NumberIf(buffer.has_bytes(), buffer.bytes()), "",
                 buffer.has_bytes() ? "" : StrCat("= ", buffer.expression())});
    }
  }
  return StrCat("\n", table.ToString());
}

// Adds `words` to a two-column table, over as many rows as they need.
void AddWrapped(Table& table, std::string label, const std::vector<std::string>& words) {
  constexpr size_t kWidth = 80;
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty() && line.size() + word.size() >= kWidth) {
      table.Add({std::exchange(label, ""), std::exchange(line, "")});
    }
    absl::StrAppend(&line, line.empty() ? "" : " ", word);
  }
  if (!line.empty()) table.Add({label, line});
}

std::vector<std::string> FieldWords(const v1::Plan& plan) {
  // A map has no order. Padding an array's index puts [2] before [10].
  std::map<std::string, std::string> sorted;
  for (const auto& field : plan.fields()) {
    const std::string& name = field.first;
    const size_t bracket = std::min(name.find('['), name.size());
    sorted[absl::StrFormat("%s %12s", name.substr(0, bracket), name.substr(bracket))] =
        StrCat(name, "=", field.second);
  }
  std::vector<std::string> words;
  words.reserve(sorted.size());
  for (const auto& field : sorted) words.push_back(field.second);
  return words;
}

std::string CostText(const v1::Cost& cost) {
  if (cost.bottleneck().empty()) return StrCat(cost.cycles());
  std::string text = absl::StrFormat("%.2f us predicted (%d cycles, bound by %s)",
                                     cost.microseconds(), cost.cycles(), cost.bottleneck());
  if (cost.lower_bound_cycles() > 0) {
    absl::StrAppendFormat(
        &text, ", %.2fx the roofline",
        static_cast<double>(cost.cycles()) / static_cast<double>(cost.lower_bound_cycles()));
  }
  return text;
}

// What it means for the user that `pipe` takes longest.
std::string CauseOf(const std::string& pipe) {
  if (pipe == "memory") {
    return "device memory moves far more bytes than the inputs and outputs hold, because runs are "
           "short or unaligned, or data is read again or passes through workspace";
  }
  if (pipe == "load" || pipe == "store") {
    return StrCat("the busiest core's ", pipe, "s are many, short or unaligned");
  }
  if (pipe == "vector") {
    return "the vector unit spends its time on rearranging data, on padding, or on many short "
           "calls";
  }
  if (pipe == "cube") return "the cube multiplies mostly padding, or blocks that are too small";
  if (pipe == "launch")
    return "starting the cores and the barriers between stages outweigh the work";
  return StrCat("the busiest core waits for its ", pipe, " pipe");
}

// Empty unless the plan is long enough to matter, and far above its roofline.
std::string SlownessText(const v1::Plan& plan) {
  constexpr double kLeastMicroseconds = 20;
  constexpr int64_t kMostRooflines = 4;
  constexpr int64_t kFewCores = 6;  // A quarter of a 910B2's cube cores.
  const v1::Cost& cost = plan.cost();
  if (cost.microseconds() <= kLeastMicroseconds || cost.lower_bound_cycles() == 0 ||
      (cost.cycles() - 1) / kMostRooflines < cost.lower_bound_cycles()) {
    return "";
  }
  const auto microseconds = [&](int64_t cycles) {
    return cost.microseconds() * static_cast<double>(cycles) / static_cast<double>(cost.cycles());
  };
  std::string text = absl::StrFormat("This is over %d times the roofline of %.2f us.",
                                     kMostRooflines, microseconds(cost.lower_bound_cycles()));
  // A brief response has no pipes.
  const auto busiest = std::ranges::find(cost.pipes(), cost.bottleneck(), &v1::PipeTime::name);
  if (busiest == cost.pipes().end()) return text;
  std::string cause = CauseOf(busiest->name());
  if (plan.block_dim() <= kFewCores && busiest->name() != "memory" && busiest->name() != "launch") {
    cause = absl::StrFormat("it runs on only %d core%s, and the roofline assumes all of them",
                            plan.block_dim(), plan.block_dim() == 1 ? "" : "s");
  } else if (busiest->cycles() < cost.cycles() / 3) {
    cause = "no pipe is busy for a third of the time, so they mostly wait for one another";
  }
  return absl::StrFormat("%s The busiest pipe is %s, at %.2f us: %s.", text, busiest->name(),
                         microseconds(busiest->cycles()), cause);
}

std::string PlanText(const v1::Plan& plan) {
  Table table;
  table.Add({"variant", plan.variant()});
  table.Add({"tiling key", StrCat(plan.tiling_key())});
  table.Add({"block dim", StrCat(plan.block_dim(),
                                 plan.block_dim() == 0 ? " (nothing to do: don't launch)" : "")});
  table.Add({"workspace", StrCat(plan.workspace_bytes(), " B")});
  table.Add({"cost", StrCat(CostText(plan.cost()), plan.optimal() ? "; optimal" : "")});
  AddWrapped(table, "slow", absl::StrSplit(SlownessText(plan), ' ', absl::SkipEmpty()));
  AddWrapped(table, "fields", FieldWords(plan));
  std::vector<std::string> data = {StrCat(plan.tiling_data().size(), " B:")};
  for (size_t at = 0; at < plan.tiling_data().size(); at += 4) {
    data.push_back(absl::BytesToHexString(plan.tiling_data().substr(at, 4)));
  }
  AddWrapped(table, "tiling data", data);
  return table.ToString() + OccupancyText(plan.occupancy());
}

std::string VariantText(const v1::Variant& variant) {
  Table table;
  table.Add({"variant", variant.name()});
  table.Add({"tiling key",
             variant.has_tiling_key() ? StrCat(variant.tiling_key()) : "depends on the plan"});
  table.Add({"fingerprint", variant.fingerprint()});
  table.Add({"guard", variant.guard()});
  table.Add({"score", variant.score()});
  for (const v1::Variable& variable : variant.variables()) {
    table.Add(
        {"variable",
         StrCat(variable.name(), " from ", variable.min().empty() ? "1" : variable.min(), " to ",
                variable.max(), variable.power_of_two() ? ", powers of two" : "",
                variable.multiple_of() > 1 ? StrCat(", multiples of ", variable.multiple_of()) : "",
                variable.ladder() ? ", the powers of two below those, or the maximum" : "")});
  }
  std::vector<std::string> fields = {StrCat(variant.tiling_data_bytes(), " B:")};
  for (const v1::Field& field : variant.fields()) {
    fields.push_back(StrCat(field.type(), " ", field.name(),
                            field.count() > 1 ? StrCat("[", field.count(), "]") : "", ";"));
  }
  AddWrapped(table, "struct", fields);
  return table.ToString() + OccupancyText(variant.occupancy());
}

}  // namespace

std::string ToText(const v1::TileResponse& response) {
  std::string text = PlanText(response.plan());
  int rank = 0;
  for (const v1::Plan& plan : response.alternatives()) {
    absl::StrAppend(&text, "\n-- alternative ", ++rank, "\n", PlanText(plan));
  }
  if (response.verdicts().empty()) return text;
  Table verdicts({"key", "variant", "verdict"});
  for (const v1::Verdict& verdict : response.verdicts()) {
    verdicts.Add({NumberIf(verdict.has_tiling_key(), verdict.tiling_key()), verdict.variant(),
                  verdict.reason()});
  }
  return StrCat(text, "\n", verdicts.ToString());
}

std::string ToText(const v1::ComputeOccupancyResponse& response) {
  const char* known = response.fits() ? "yes" : "no";
  return StrCat("fits: ", response.has_fits() ? known : "depends on the unbound names", "\n",
                OccupancyText(response.occupancy()));
}

std::string ToText(const v1::DescribeKernelResponse& response) {
  std::string variants = absl::StrJoin(
      response.variants(), "\n",
      [](std::string* text, const v1::Variant& variant) { *text += VariantText(variant); });
  if (!response.has_max_workspace_bytes()) return variants;
  return StrCat(variants, "\nlargest workspace: ", response.max_workspace_bytes(), " B\n");
}

std::string ToText(const v1::ListPlatformsResponse& response) {
  Table table({"soc", "vector cores", "cube cores", "UB", "L1", "L0A", "L0B", "L0C", "BT"});
  for (const v1::Platform& chip : response.platforms()) {
    table.Add({chip.soc(), StrCat(chip.vector_cores()), StrCat(chip.cube_cores()),
               StrCat(chip.ub_bytes()), StrCat(chip.l1_bytes()), StrCat(chip.l0a_bytes()),
               StrCat(chip.l0b_bytes()), StrCat(chip.l0c_bytes()), StrCat(chip.bt_bytes())});
  }
  return table.ToString();
}

std::string ToText(const v1::ListOpsResponse& response) {
  Table table({"op", "attributes", "dtypes (* through casts)"});
  for (const v1::OpDescription& op : response.ops()) {
    const auto mark = [&](std::string* text, const std::string& dtype) {
      const auto& native = op.native_dtypes();
      absl::StrAppend(text, dtype, std::count(native.begin(), native.end(), dtype) > 0 ? "" : "*");
    };
    table.Add(
        {op.name(), absl::StrJoin(op.attributes(), " "), absl::StrJoin(op.dtypes(), " ", mark)});
  }
  return table.ToString();
}

}  // namespace tilesmith::cli
