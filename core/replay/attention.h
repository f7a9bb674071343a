// The results that a right program may give for Attention.
//
// A kernel keeps scores, softmax statistics and sums in float32, takes the keys in any order and in
// any blocks, and may round the weights to the operands' dtype. All of that moves each key's weight
// by at most some slack. Weights w + e, with |e| <= slack, move the weighted mean y of values v by
// at most (sum(slack * |v|) + |y| * sum(slack)) / (sum(w) - sum(slack)).
#pragma once

#include "absl/types/span.h"
#include "core/replay/interval.h"
#include "core/replay/model.h"
#include "core/replay/products.h"

namespace tilesmith::replay {

// Fills `result`, which has the elements of `value`, at least one.
void BoundAttention(const Value& value, absl::Span<const BoundedTensor> operands,
                    absl::Span<Interval> result);

}  // namespace tilesmith::replay
