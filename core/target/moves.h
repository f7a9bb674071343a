// The calls that fill and copy boxes, and the prices of the moves that other functions are made of.
#pragma once

#include <optional>

#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/target/call.h"
#include "core/target/tally.h"
#include "core/target/target.h"

namespace tilesmith {

std::optional<Implementation> ImplementDuplicate(const Target& target, const Call& call);
// Copy, Broadcast and Transpose, which differ only in their strides.
std::optional<Implementation> ImplementMove(const Target& target, const Call& call);

// Each of these prices the device function of its name on `rows` by `columns` elements.
void PriceCopyBlocks(const Tally& tally, DType dtype, const Expr& rows, const Expr& columns);
void PriceBroadcastRows(const Tally& tally, DType dtype, const Expr& rows, const Expr& columns);
Expr ScratchOfBroadcastRows(DType dtype, const Expr& rows);

void PriceFillWith(const Tally& tally, DType dtype, const Expr& count);

}  // namespace tilesmith
