#include "client/cli/command_line.h"
#include "client/cli/commands.h"
#include "client/explain/command.h"
#include "client/model/command.h"
#include "client/onnx/command.h"
#include "client/run/command.h"
#include "client/run/emulate_command.h"

int main(int argc, char** argv) {
  tilesmith::cli::CommandLine line(TILESMITH_VERSION);
  tilesmith::cli::AddServiceCommands(line);
  tilesmith::run::AddRunCommand(line);
  tilesmith::run::AddEmulateCommand(line);
  tilesmith::explain::AddExplainCommand(line);
  tilesmith::model_report::AddModelCommand(line);
  tilesmith::importer::AddOnnxCommand(line);
  return line.Run(argc, argv);
}
