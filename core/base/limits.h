// What one request may hold. They are constants so that every replica and the embedded engine
// refuse the same requests.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilesmith {

inline constexpr size_t kMaxNodes = 10'000;
// Each of a graph's inputs and its outputs.
inline constexpr size_t kMaxTensors = 10'000;
// The inputs of all of its nodes together.
inline constexpr size_t kMaxOperands = 30'000;
inline constexpr size_t kMaxRank = 16;
inline constexpr size_t kMaxNameBytes = 256;
inline constexpr size_t kMaxExpressionBytes = 4096;
// Of brackets, calls and unary operators inside one another.
inline constexpr size_t kMaxExpressionDepth = 64;
// Of all the expressions in one space.
inline constexpr size_t kMaxSpaceExpressionBytes = 256 * 1024;
// Of the formulas that describe one variant or one space in a reply.
inline constexpr size_t kMaxFormulaBytes = 2 * 1024 * 1024;
inline constexpr size_t kMaxVariables = 32;
inline constexpr size_t kMaxDims = 128;
// Each list in a space: containers, one container's tensors, constraints, fields and so on.
inline constexpr size_t kMaxSpaceItems = 512;
inline constexpr size_t kMaxTopK = 64;
inline constexpr size_t kMaxBatchItems = 4096;
inline constexpr size_t kMaxBatchPlans = 16384;
// What compiling one kernel may spend; see work.h.
inline constexpr int64_t kCompileWork = 8'000'000;
// Candidates, and ranges of them, that one search may evaluate.
inline constexpr int64_t kSearchBudget = 4'000'000;

}  // namespace tilesmith
