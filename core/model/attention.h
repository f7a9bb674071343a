// Finds softmax(q k^T * scale + mask) v among a model's steps, through any reshapes and casts
// between them, and undoes the repetition of k's and v's heads.
#pragma once

#include "absl/status/status.h"
#include "core/model/dataflow.h"
#include "core/model/model.h"
#include "core/model/pricer.h"

namespace tilesmith::model {

// Puts an Attention in the place of each, if that is predicted faster than the steps that it makes
// needless. A row that sees no key then gives 0, where the spelt-out form gives NaN.
absl::Status RewriteAttentions(Model& model, Liveness& liveness, Pricer& pricer);

}  // namespace tilesmith::model
