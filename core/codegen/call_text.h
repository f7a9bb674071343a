// Ascend C text for types, constants and calls. It is valid where namespace AscendC and the device
// functions are visible.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "core/base/dtype.h"
#include "core/target/call.h"

namespace tilesmith {

// A bool is stored as uint8_t.
std::string DeviceTypeName(DType dtype);

// An expression of exactly the literal's type and value.
std::string LiteralText(const Literal& literal);

struct TileVariable {
  std::string name;
  DType dtype = DType::kUint8;
};

// The statement that makes the call.
std::string CallText(const Implementation& implementation,
                     absl::FunctionRef<TileVariable(TileId)> variable_of,
                     absl::string_view scratch);

}  // namespace tilesmith
