#pragma once

#include "core/ir/program.h"
#include "tilesmith/v1/program.pb.h"

namespace tilesmith::ir {

// The API's form of an allocated program.
v1::Program Serialize(const Program& program);

}  // namespace tilesmith::ir
