#pragma once

#include <optional>

#include "core/base/dtype.h"
#include "core/target/call.h"
#include "core/target/target.h"

namespace tilesmith {

// Implement, for elementwise ops. If an op and dtype has any form, it has that of one extent and
// dense tiles. Most take literals too, and Add, Sub, Mul, Div, Min and Max take broadcast inputs.
std::optional<Implementation> ImplementElementwise(const Target& target, const Call& call);

// The signed type of an unsigned one's width, and else `dtype` itself.
DType SignedOf(DType dtype);

}  // namespace tilesmith
