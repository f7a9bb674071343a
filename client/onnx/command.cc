#include "client/onnx/command.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <memory>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/request_file.h"
#include "client/cli/table.h"
#include "client/files.h"
#include "client/onnx/check.h"
#include "client/onnx/import.h"
#include "core/base/names.h"

namespace tilesmith::importer {
namespace {

using cli::Table;

struct OnnxArguments {
  std::string model;
  std::string soc = "Ascend910B2";
  google::protobuf::Map<std::string, int64_t> dims;
  std::string data_set;
  std::string rtol;
  std::string atol;
  std::string requests;
  int64_t max_cores = 0;
  int64_t max_tile_elements = 0;
};

// Such as "Add Transpose*3", or "MatMul 128x768x3072".
std::string OpsText(const Network& network, const Group& group) {
  constexpr size_t kMaxBytes = 60;
  std::vector<std::pair<std::string, int>> runs;
  for (const int origin : group.origins) {
    const std::string& op = network.nodes[origin].op;
    if (runs.empty() || runs.back().first != op) runs.emplace_back(op, 0);
    ++runs.back().second;
  }
  std::string text = absl::StrJoin(runs, " ", [](std::string* out, const auto& run) {
    absl::StrAppend(out, run.first, run.second > 1 ? absl::StrCat("*", run.second) : "");
  });
  if (group.product != nullptr) {
    const v1::Matmul& product = group.product->kernel;
    absl::StrAppend(&text, " ", product.a().shape(product.transpose_a() ? 1 : 0), "x",
                    product.a().shape(product.transpose_a() ? 0 : 1), "x",
                    product.b().shape(product.transpose_b() ? 0 : 1));
  }
  return Shorten(text, kMaxBytes);
}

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

std::string ModelText(const Network& network, const ModelPlan& model, const std::string& soc) {
  Table kernels({"#", "ops", "variant", "cores", "fullest", "repeat", "us"});
  double total = 0;
  int index = 0;
  for (const auto& [group, request, plan] : model.kernels) {
    const double time = plan.cost().microseconds() * static_cast<double>(group.launches());
    total += time;
    kernels.Add({absl::StrCat(index++), OpsText(network, group), plan.variant(),
                 absl::StrCat(plan.block_dim()), FullestScope(plan), absl::StrCat(group.launches()),
                 absl::StrFormat("%.2f", time)});
  }
  std::string text = absl::StrFormat(
      "%s for %s on %s: %.2f us predicted%s\n", Counted(model.kernels.size(), "kernel"),
      Counted(network.nodes.size() - model.left_out.size(), "node"), cli::Printable(soc), total,
      model.left_out.empty()
          ? ""
          : absl::StrCat(", without the ", Counted(model.left_out.size(), "node"), " left out"));
  if (!model.kernels.empty()) text = absl::StrCat(kernels.ToString(), "\n", text);
  if (model.left_out.empty()) return text;
  Table nodes({"op", "node", "why"});
  for (const auto& [place, why] : model.left_out) {
    nodes.Add({Shorten(network.nodes[place].op, 48), Shorten(network.nodes[place].name, 64), why});
  }
  return absl::StrCat(text, "\nLeft out:\n", nodes.ToString());
}

absl::Status WriteRequests(const ModelPlan& model, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot create ", folder.string(), ": ", error.message()));
  }
  const auto path = [&](size_t row) { return folder / absl::StrFormat("kernel_%03d.json", row); };
  // A larger model's files would pass for this one's.
  for (size_t stale = model.kernels.size(); std::filesystem::remove(path(stale), error);) ++stale;
  for (size_t i = 0; i < model.kernels.size(); ++i) {
    TS_ASSIGN_OR_RETURN(const std::string json, cli::ToJson(model.kernels[i].request));
    TS_RETURN_IF_ERROR(WriteFile(path(i), json));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<double>> ReadTolerance(absl::string_view flag, const std::string& text,
                                                    const OnnxArguments& arguments) {
  if (text.empty()) return std::nullopt;
  if (arguments.data_set.empty())
    return absl::InvalidArgumentError(absl::StrCat(flag, " needs --verify"));
  double value = 0;
  if (absl::SimpleAtod(text, &value) && std::isfinite(value) && value >= 0) return value;
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " is ", Quote(text), "; give a number that is 0 or more, such as 1e-3"));
}

absl::StatusOr<int> RunOnnx(const OnnxArguments& arguments, const cli::Session& session) {
  Tolerances tolerances;
  TS_ASSIGN_OR_RETURN(tolerances.relative, ReadTolerance("--rtol", arguments.rtol, arguments));
  TS_ASSIGN_OR_RETURN(tolerances.absolute, ReadTolerance("--atol", arguments.atol, arguments));
  v1::TileRequest common;
  common.mutable_platform()->set_soc(arguments.soc);
  if (arguments.max_cores > 0) common.mutable_options()->set_max_cores(arguments.max_cores);
  if (arguments.max_tile_elements > 0) {
    common.mutable_options()->set_max_tile_elements(arguments.max_tile_elements);
  }
  ModelSource source{.model = arguments.model, .data_set = arguments.data_set};
  for (const auto& dim : arguments.dims) source.dims[dim.first] = dim.second;
  TS_ASSIGN_OR_RETURN(const Network network, Import(source));
  TS_ASSIGN_OR_RETURN(const ModelPlan model, PlanModel(network, common, session.client));
  std::cout << ModelText(network, model, arguments.soc);
  if (!arguments.requests.empty()) TS_RETURN_IF_ERROR(WriteRequests(model, arguments.requests));
  if (arguments.data_set.empty()) {
    const bool is_all_left_out = model.kernels.empty() && !model.left_out.empty();
    return static_cast<int>(is_all_left_out ? Outcome::kUnsupported : Outcome::kRight);
  }
  TS_ASSIGN_OR_RETURN(const Chip chip, session.catalogue.Resolve(common.platform()));
  TS_ASSIGN_OR_RETURN(const Finding finding,
                      CheckModel(network, model, chip, session.client, tolerances));
  const char* word = finding.outcome == Outcome::kRight   ? "right"
                     : finding.outcome == Outcome::kWrong ? "wrong"
                                                          : "unsupported";
  std::cout << "\n" << word << ": " << cli::Printable(finding.text) << "\n";
  return static_cast<int>(finding.outcome);
}

}  // namespace

void AddOnnxCommand(cli::CommandLine& line) {
  const auto arguments = std::make_shared<OnnxArguments>();
  line.Add(
          "onnx", "Group an ONNX model into kernels, and tile them",
          [arguments](const cli::Session& session) { return RunOnnx(*arguments, session); },
          cli::Source::kEitherAndReplay)
      .Text("MODEL", arguments->model, "The .onnx file")
      .Text("--soc", arguments->soc, "The chip; Ascend910B2 by default")
      .Bindings("--dim", arguments->dims, "The size of a symbolic dim")
      .Text("--requests", arguments->requests, "Write each kernel's request into this folder")
      .Text("--verify", arguments->data_set,
            "Replay the plans on this test_data_set folder: exit 0 right, 1 wrong, 3 unsupported")
      .Text("--rtol", arguments->rtol,
            "Hold floats to atol + rtol * |expected|, not to what rounding explains; 1e-3 if only "
            "--atol is given")
      .Text("--atol", arguments->atol, "The same; 1e-7 if only --rtol is given")
      .Count("--max_cores", arguments->max_cores, "The most cores for a kernel")
      .Count("--max_tile_elements", arguments->max_tile_elements,
             "The most elements in a vector kernel's tile");
}

}  // namespace tilesmith::importer
