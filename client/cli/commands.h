#pragma once

#include "client/cli/command_line.h"

namespace tilesmith::cli {

// Adds tile, verify, describe, occupancy, platforms, ops and health.
void AddServiceCommands(CommandLine& line);

}  // namespace tilesmith::cli
