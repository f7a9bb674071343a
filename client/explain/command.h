#pragma once

#include "client/cli/command_line.h"

namespace tilesmith::explain {

void AddExplainCommand(cli::CommandLine& line);

}  // namespace tilesmith::explain
