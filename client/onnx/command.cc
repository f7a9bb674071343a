#include "client/onnx/command.h"

#include <cmath>
#include <iostream>
#include <memory>
#include <optional>

#include "absl/strings/numbers.h"
#include "client/cli/table.h"
#include "client/model/command.h"
#include "client/onnx/check.h"
#include "client/onnx/import.h"
#include "core/base/names.h"

namespace tilesmith::importer {
namespace {

struct OnnxArguments {
  std::string model;
  std::string soc = "Ascend910B2";
  google::protobuf::Map<std::string, int64_t> dims;
  std::string data_set;
  std::string rtol;
  std::string atol;
  model_report::ReportOptions report;
  int64_t max_cores = 0;
  int64_t max_tile_elements = 0;
};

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
  v1::PlanModelRequest common;
  common.mutable_platform()->set_soc(arguments.soc);
  if (arguments.max_cores > 0) common.mutable_options()->set_max_cores(arguments.max_cores);
  if (arguments.max_tile_elements > 0) {
    common.mutable_options()->set_max_tile_elements(arguments.max_tile_elements);
  }
  ModelSource source{.model = arguments.model, .data_set = arguments.data_set};
  for (const auto& dim : arguments.dims) source.dims[dim.first] = dim.second;
  TS_ASSIGN_OR_RETURN(const Imported imported, Import(source));
  TS_ASSIGN_OR_RETURN(const auto model, Plan(*imported.translation, common, session.client));
  TS_ASSIGN_OR_RETURN(const int code, arguments.report.Deliver(model, session.client));
  // With --json, standard output holds nothing else.
  std::ostream& notes = arguments.report.json() ? std::cerr : std::cout;
  for (const auto& [dim, node] : imported.fixed_dims)
    notes << "The kernels have a number for the dim " << Quote(dim) << ", since "
          << cli::Printable(node) << " needs its size.\n";
  if (arguments.data_set.empty()) return code;
  TS_ASSIGN_OR_RETURN(const Chip chip, session.catalogue.Resolve(common.platform()));
  TS_ASSIGN_OR_RETURN(const Finding finding,
                      CheckModel(*imported.translation, model, chip, session.client, tolerances));
  const char* word = finding.outcome == Outcome::kRight   ? "right"
                     : finding.outcome == Outcome::kWrong ? "wrong"
                                                          : "unsupported";
  notes << "\n" << word << ": " << cli::Printable(finding.text) << "\n";
  return static_cast<int>(finding.outcome);
}

}  // namespace

void AddOnnxCommand(cli::CommandLine& line) {
  const auto arguments = std::make_shared<OnnxArguments>();
  cli::Command command = line.Add(
      "onnx", "Cut an ONNX model into kernels, and report on them",
      [arguments](const cli::Session& session) { return RunOnnx(*arguments, session); },
      cli::Source::kEitherAndReplay);
  command.Text("MODEL", arguments->model, "The .onnx file")
      .Text("--soc", arguments->soc, "The chip; Ascend910B2 by default")
      .Bindings("--dim", arguments->dims, "The size of a symbolic dim")
      .Text("--verify", arguments->data_set,
            "Replay the plans on this test_data_set folder: exit 0 right, 1 wrong, 3 unsupported")
      .Text("--rtol", arguments->rtol,
            "Hold floats to atol + rtol * |expected|, not to what rounding explains; 1e-3 if only "
            "--atol is given")
      .Text("--atol", arguments->atol, "The same; 1e-7 if only --rtol is given")
      .Count("--max_cores", arguments->max_cores, "The most cores for a kernel")
      .Count("--max_tile_elements", arguments->max_tile_elements,
             "The most elements in a vector kernel's tile");
  arguments->report.AddTo(command);
}

}  // namespace tilesmith::importer
