// What the device library's function for a call needs, beside the call's meaning.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "core/expr/expr.h"
#include "core/replay/program.h"
#include "core/target/call.h"
#include "tilesmith/v1/program.pb.h"

namespace tilesmith::replay {

// Asks the target about the call as `source` spells it. One function serves every shape, and it may
// not be the one that the numbers of one tile would get. `call` is `source`, bound and with a right
// signature, and `definitions` are the program's.
std::optional<Implementation> FindFunction(const Program& program, const Call& call,
                                           const v1::Call& source, const Bindings& definitions);

// It is a fault if the library has no function for `call`, or if the program lacks the scratch or
// the reserve of UB that it needs for the tile in hand.
absl::Status CheckLibrary(const Program& program, const Call& call);

// For text that has been compiled, or is empty.
Expr Spelling(const std::string& text, const Bindings& definitions, int64_t if_empty = 0);

}  // namespace tilesmith::replay
