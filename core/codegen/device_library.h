// The device library: our Ascend C functions for the calls that are not one instruction. Its
// source is the files in device/, which are built into the program as text.
//
// Such a file is a list of paragraphs, each of which starts in the first column after a blank line.
// A paragraph is pasted whole, with its comments, if it defines a name that is wanted; one that
// defines nothing is never pasted. It may use what comes earlier in its file, and anything in other
// files, without including them. The text goes inside the kernel's own namespace, after `using
// namespace AscendC;`, so it must not define a name that AscendC has.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace tilesmith {

// The paragraphs that `code` names, directly or through one another, in an order that compiles.
// Each ends with a blank line. Thread-safe.
std::string DeviceDefinitionsFor(absl::string_view code);

// Whether the library defines `name`, which a kernel then cannot use for anything else.
bool IsDeviceLibraryName(absl::string_view name);

}  // namespace tilesmith
