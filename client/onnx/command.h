#pragma once

#include "client/cli/command_line.h"

namespace tilesmith::importer {

void AddOnnxCommand(cli::CommandLine& line);

}  // namespace tilesmith::importer
