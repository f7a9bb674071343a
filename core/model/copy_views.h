#pragma once

#include "absl/status/status.h"
#include "core/model/dataflow.h"
#include "core/model/model.h"
#include "core/model/pricer.h"

namespace tilesmith::model {

// Strides can be slow to read: across the last axis, or with rows far apart. This gives a view a
// dense copy wherever its readers are predicted to gain more than the copy takes. `dataflow` is
// out of date afterwards.
absl::Status CopySlowViews(Model& model, const Dataflow& dataflow, Pricer& pricer);

}  // namespace tilesmith::model
