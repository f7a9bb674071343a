#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/ir/program.h"
#include "core/platform/chip.h"

namespace tilesmith {

// The identifiers of a program's inputs and then its outputs, made from the caller's names. They
// are the same for every variant of a graph.
std::vector<std::string> ParameterNames(const ir::Program& program);

// The member of the generated struct that holds a dim. No dim's name can then hide another name.
std::string MemberOfDim(const std::string& dim);

// The statements of a device function that runs a synchronised `program`. Its parameters are the
// addresses of ParameterNames, `workspace`, and the struct as `tiling`.
std::string KernelBody(const ir::Program& program, const Chip& chip,
                       absl::Span<const std::string> dims);

}  // namespace tilesmith
