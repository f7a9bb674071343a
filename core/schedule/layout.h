// How a nest's tiles lie on chip, and how they lie in device memory.
//
// Memory is fast only in runs of some hundred bytes, and calls only along long rows. So a transfer
// moves its tile in the order that it has in memory, with short axes kept whole so that they join
// into one run, and a copy on chip takes it to or from the order that the calls want.
#pragma once

#include "core/schedule/fuse.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// Runs shorter than a cache line waste most of what they move.
inline constexpr int64_t kShortRunBytes = 512;

// Whether a stride is known to be negative, and its size either way.
bool RunsBackwards(const Expr& stride);
Expr Magnitude(const Expr& stride);

// Sets each transfer's `memory_order`.
void FindMemoryOrders(Nest& nest);

// Whether a transfer's axes lie in another order than their ids.
bool IsTransposed(const Nest& nest, const NestOp& transfer);

// Applies what it can of `policy`'s choices, and notes that in `nest`. What they need of the dims
// joins `guard`. Returns whether it moved short rows outside.
bool ChooseLayout(const Policy& policy, Nest& nest, Expr& guard);

}  // namespace tilesmith
