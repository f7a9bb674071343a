#include "client/cli/command_line.h"
#include "client/cli/commands.h"

int main(int argc, char** argv) {
  tilesmith::cli::CommandLine line(TILESMITH_VERSION);
  tilesmith::cli::AddServiceCommands(line);
  return line.Run(argc, argv);
}
