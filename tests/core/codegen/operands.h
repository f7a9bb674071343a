// Operands that are hard for elementwise ops, and the replayer's verdict on a result.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/replay/meaning.h"
#include "core/replay/number.h"
#include "core/target/call.h"

namespace tilesmith {

using Operands = std::array<replay::Word, 3>;

// Each op that is elementwise, with each setting of its attributes. Their dtypes are not set.
std::vector<replay::Operation> ElementwiseOperations();

// The operation on each dtype that it has a meaning for, and for a Cast to each result.
std::vector<replay::Operation> OnEveryDType(replay::Operation operation);

size_t InputCountOf(const replay::Operation& operation);
DType DTypeOfInput(const replay::Operation& operation, size_t input);
std::string Describe(const replay::Operation& operation);

// Zeros, extremes, NaN, ties and the neighbours of powers of two.
std::vector<replay::Word> EdgeValues(DType dtype);

// Every pair of edge values, shuffled, and then seeded values of every magnitude.
std::vector<Operands> DrawOperands(const replay::Operation& operation, int64_t count);

Scalar ScalarHolding(DType dtype, replay::Word word);

// Why `result` is not one that a chip may give.
std::optional<std::string> Mismatch(const replay::Operation& operation, const Operands& operands,
                                    replay::Word result);

}  // namespace tilesmith
