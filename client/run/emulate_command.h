// `tilesmith emulate`: the emulator as a child process of the PyTorch back end, which is too large
// to fork for each launch. The two ship together, so this is no public protocol.
//
// A message is a count of parts, and then each part's size and bytes. Numbers are 64 bits wide. A
// request's parts are a verb, a chip's name, a library's path and:
//
//   compile  for each kernel its name, count of tensors, text and tiling header. Writes the
//   library. tile     a kernel's name and each dim. Gives a Plan. launch   a kernel's name, its
//   TileRequest, its Plan and each input. Gives each output.
//
// A reply's first part is the error, or is empty.
#pragma once

#include "client/cli/command_line.h"

namespace tilesmith::run {

void AddEmulateCommand(cli::CommandLine& line);

}  // namespace tilesmith::run
