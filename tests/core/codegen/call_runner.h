// Runs calls of the device library on the emulator, each in a small kernel of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/expr/expr.h"
#include "core/target/call.h"
#include "core/target/target.h"

namespace tilesmith {

struct CallCase {
  Call call;
  // What each tile holds before the call, by TileId. On chip it is rounded up to whole blocks, and
  // to the implementation's `element_multiple`, with uninitialised bytes.
  std::vector<std::string> tiles;
  // The values of any symbols in the call. The target does not see them.
  Bindings symbols;
  // The tiles that hold uninitialised bytes after the end of each of the call's rows.
  std::vector<TileId> junk_padded;
};

struct CallResult {
  // Why the call was refused, or did not compile or run.
  std::optional<std::string> fault;
  // Each tile afterwards. Junk, and bytes that the call may spoil, are as they were before.
  std::vector<std::string> tiles;
  int64_t vector_cycles = 0;
  double priced_cycles = 0;
  int64_t scratch_bytes = 0;
  // The statement that made the call.
  std::string text;
};

// Compiles all of the cases as one unit. Each gets exactly the scratch that it asks for.
std::vector<CallResult> RunCalls(const Target& target, absl::Span<const CallCase> cases);

// The target of a chip in the built-in catalogue, such as "Ascend910B2".
const Target& TargetNamed(const std::string& soc);

int64_t ValueOf(const Expr& expr, const Bindings& symbols);
double PricedCycles(const Implementation& implementation, const Bindings& symbols);

// The element offset in `view` of each index in a box, with the last axis fastest.
std::vector<int64_t> OffsetsIn(const View& view, const ExprList& extents, const Bindings& symbols);

}  // namespace tilesmith
