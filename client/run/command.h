#pragma once

#include "client/cli/command_line.h"

namespace tilesmith::run {

void AddRunCommand(cli::CommandLine& line);

}  // namespace tilesmith::run
