// program.proto leaves it to a back end how each call is carried out, and so what scratch it takes.
// The replayer knows no back end. A caller that does can have a program held to its needs as well.
#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "core/expr/expr.h"
#include "tilesmith/v1/program.pb.h"

namespace tilesmith::replay {

struct Call;
struct Program;

// The defaults ask for nothing beyond the contract, and no setting excuses a call from it.
struct CallNeeds {
  // Of the names that are in scope at the call.
  Expr scratch_bytes;
  bool works_in_place = true;
  bool uses_library_ub = false;
  // A call with one extent may touch each operand up to the next multiple of so many elements.
  int64_t element_multiple = 1;
};

// Fails if the back end cannot do the call. `call` is `source` with its tiles and dtypes resolved.
using DeviceLibrary = std::function<absl::StatusOr<CallNeeds>(
    const Program& program, const Call& call, const v1::Call& source)>;

}  // namespace tilesmith::replay
