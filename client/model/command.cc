#include "client/model/command.h"

#include <iostream>
#include <memory>

#include "client/cli/request_file.h"
#include "client/files.h"
#include "core/base/names.h"

namespace tilesmith::model_report {
namespace {

struct ModelArguments {
  cli::RequestFile file;
  ReportOptions report;
};

absl::StatusOr<int> RunModel(const ModelArguments& arguments, const cli::Session& session) {
  PlannedModel model;
  TS_ASSIGN_OR_RETURN(model.request, arguments.file.Read<v1::PlanModelRequest>());
  TS_ASSIGN_OR_RETURN(model.response, session.client.PlanModel(model.request));
  return arguments.report.Deliver(model, session.client);
}

}  // namespace

void ReportOptions::AddTo(cli::Command& command) {
  command.Flag("--json", json_, "Print the PlanModelResponse as JSON")
      .Text("--html", html_, "Write a page that shows where the time goes to this file")
      .Text("--requests", requests_, "Write each kernel's request into this folder")
      .Text("--out", out_, "Write every request, kernel, header and report into this folder")
      .Ranges("--range", ranges_, "With --out: the sizes of a dim that the headers serve");
}

absl::StatusOr<int> ReportOptions::Deliver(const PlannedModel& model, const Client& client) const {
  for (const auto& range : ranges_) {
    if (out_.empty()) return absl::InvalidArgumentError("--range needs --out");
    if (!model.request.dims().contains(range.first))
      return Malformed("--range", "the model has no symbolic dim ", Quote(range.first),
                       "; it is misspelt, or a node has fixed its size");
  }
  TS_ASSIGN_OR_RETURN(const std::string text, json_ ? cli::ToJson(model.response) : ToText(model));
  std::cout << text << std::flush;
  if (!html_.empty()) {
    TS_ASSIGN_OR_RETURN(const std::string page, ToHtml(model, client));
    TS_RETURN_IF_ERROR(WriteFile(html_, page));
  }
  if (!requests_.empty()) TS_RETURN_IF_ERROR(WriteRequests(model, requests_));
  if (!out_.empty()) TS_RETURN_IF_ERROR(WriteEverything(model, ranges_, client, out_, std::cerr));
  return model.response.kernels().empty() && !model.response.left_out().empty() ? kExitUnsupported
                                                                                : 0;
}

void AddModelCommand(cli::CommandLine& line) {
  const auto arguments = std::make_shared<ModelArguments>();
  cli::Command command =
      line.Add("model", "Cut a PlanModelRequest into kernels, and report on them",
               [arguments](const cli::Session& session) { return RunModel(*arguments, session); });
  arguments->file.AddTo(command);
  arguments->report.AddTo(command);
}

}  // namespace tilesmith::model_report
