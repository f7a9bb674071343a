// The device functions that read through a table of offsets: GatherBox, and LookUp for the Gather
// op. device/gather.h explains their chunks.
#pragma once

#include <optional>

#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/target/call.h"
#include "core/target/tally.h"
#include "core/target/target.h"

namespace tilesmith {

// The type of the lanes in which the vector unit moves `dtype`.
inline DType LaneTypeOf(DType dtype) {
  return BytesOf(dtype) <= 2 ? DType::kUint16 : DType::kUint32;
}

std::optional<Implementation> ImplementGather(const Target& target, const Call& call);

// These two return their scratch. The views' tiles don't matter.
Expr PriceGatherBox(const Tally& tally, const ExprList& extents, const View& dst, const View& src);
// Without what a table of 1-byte elements needs.
Expr PriceLookUp(const Tally& tally, const ExprList& extents, const View& dst,
                 const ExprList& index_strides);

}  // namespace tilesmith
