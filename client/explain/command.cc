#include "client/explain/command.h"

#include <iostream>
#include <memory>

#include "client/cli/request_file.h"
#include "client/explain/explanation.h"

namespace tilesmith::explain {
namespace {

struct ExplainArguments {
  cli::RequestFile file;
  bool html = false;
};

absl::StatusOr<int> RunExplain(const ExplainArguments& arguments, const cli::Session& session) {
  TS_ASSIGN_OR_RETURN(const auto request, arguments.file.Read<v1::TileRequest>());
  TS_ASSIGN_OR_RETURN(const Explanation explanation, Explain(request, session.client));
  std::cout << (arguments.html ? ToHtml(explanation) : ToText(explanation));
  return explanation.fits ? 0 : cli::kExitFailure;
}

}  // namespace

void AddExplainCommand(cli::CommandLine& line) {
  const auto arguments = std::make_shared<ExplainArguments>();
  cli::Command command = line.Add(
      "explain", "Show a plan's memory, cores, time and rivals, or why there is no plan",
      [arguments](const cli::Session& session) { return RunExplain(*arguments, session); });
  arguments->file.AddTo(command);
  command.Flag("--html", arguments->html, "Print one self-contained HTML page");
}

}  // namespace tilesmith::explain
