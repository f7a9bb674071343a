#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/cli/command_line.h"
#include "client/model/files.h"
#include "client/model/summary.h"

namespace tilesmith::model_report {

// The exit code when nodes were left out and no kernel remains.
inline constexpr int kExitUnsupported = 3;

// The options of every command that plans a model: --json, --html, --requests, --out and --range.
class ReportOptions {
 public:
  void AddTo(cli::Command& command);

  // Prints the report, and writes the files that were asked for. Gives the exit code.
  absl::StatusOr<int> Deliver(const PlannedModel& model, const Client& client) const;

  bool json() const { return json_; }

 private:
  bool json_ = false;
  std::string html_;
  std::string requests_;
  std::string out_;
  Ranges ranges_;
};

void AddModelCommand(cli::CommandLine& line);

}  // namespace tilesmith::model_report
