#include "client/cli/report.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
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

std::string PlanText(const v1::Plan& plan) {
  Table table;
  table.Add({"variant", plan.variant()});
  table.Add({"tiling key", StrCat(plan.tiling_key())});
  table.Add({"block dim", StrCat(plan.block_dim(),
                                 plan.block_dim() == 0 ? " (nothing to do: don't launch)" : "")});
  table.Add({"workspace", StrCat(plan.workspace_bytes(), " B")});
  table.Add({"cost", StrCat(CostText(plan.cost()), plan.optimal() ? "; optimal" : "")});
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
  return absl::StrJoin(
      response.variants(), "\n",
      [](std::string* text, const v1::Variant& variant) { *text += VariantText(variant); });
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
