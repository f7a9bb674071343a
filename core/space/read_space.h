#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/space/tuning_space.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith {

struct CallerSpace {
  TuningSpace space;
  std::vector<std::string> dims;  // The names that are not variables.
};

// Parses and checks a caller's space, found at `field` of the request.
absl::StatusOr<CallerSpace> ReadSpace(const v1::Space& message, absl::string_view field);

// For Variant::identity: all of a space that ReadSpace made, but for what it minimises. A kernel
// may rely on any of the rest, down to a variable's range.
std::string IdentityOf(const TuningSpace& space);

}  // namespace tilesmith
