// How a nest's tiles lie on chip, and how they lie in device memory.
//
// Memory is fast only in runs of some hundred bytes, and calls only along long rows. So a transfer
// moves its tile in the order that it has in memory, with short axes kept whole so that they join
// into one run, and a copy on chip takes it to or from the order that the calls want.
#pragma once

#include "core/schedule/fuse.h"
#include "core/schedule/nest.h"
#include "core/target/strides.h"

namespace tilesmith {

// Runs shorter than a cache line waste most of what they move.
inline constexpr int64_t kShortRunBytes = 512;

// The size of a stride, whichever way it runs.
Expr Magnitude(const Expr& stride);
inline Expr StrideOf(const NestOp& op, AxisId axis) {
  return Magnitude(op.access.address.CoefficientOf(axis));
}

// Sets each transfer's `memory_order`.
void FindMemoryOrders(Nest& nest);

// Whether a transfer's axes lie in another order than their ids.
bool IsTransposed(const Nest& nest, const NestOp& transfer);

// Whether it is transposed, or is a load with gaps whose length depends on the dims. Packing its
// rows may pay where packing those of the other transfers does not, or the other way round.
bool IsIrregular(const Nest& nest, const NestOp& transfer);

// Rows whose length the dims give are packed under a guard that they are short. But if some rows
// are short for sure, only those are packed, so that no guard keeps them from it.
enum class Packing : uint8_t { kWithGuard, kIfSure };
Packing PackingFor(absl::Span<const Nest> nests);

// Applies what it can of `policy`'s choices, and notes that in `nest`. What they need of the dims
// joins `guard`. Returns whether it moved short rows outside.
bool ChooseLayout(const Policy& policy, Packing packing, Nest& nest, Expr& guard);

}  // namespace tilesmith
