#pragma once

#include <optional>

#include "core/ir/program.h"
#include "core/target/target.h"

namespace tilesmith::ir {

// Finds the device library's way to do `call`, and adds to `program` the scratch and the room in
// its tiles that this needs. `full_tile` maps the call's sizes to their largest values. Nothing,
// and no change, if the target cannot do the call.
std::optional<Compute> SelectFunction(const Target& target, Call call, SymbolMap& full_tile,
                                      Program& program);

}  // namespace tilesmith::ir
