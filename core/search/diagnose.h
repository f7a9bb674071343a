#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/search/compiled_variant.h"
#include "core/search/effort.h"

namespace tilesmith {

// Why a variant has no plan, once a finished search has found none.
absl::Status Diagnose(const CompiledVariant& variant, absl::Span<const int64_t> parameters,
                      const Pins& pins, Effort& effort);

// Whether `error` tells the caller more than `other` does: a smaller shortfall, for one.
bool IsMoreHelpful(const absl::Status& error, const absl::Status& other);

}  // namespace tilesmith
