#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/base/error.h"

namespace tilesmith::replay {

// The verdict on a wrong plan.
template <typename... Parts>
absl::Status Fault(const Parts&... message) {
  return absl::DataLossError(absl::StrCat(message...));
}

// Says where a fault was found, and leaves any other status alone.
template <typename... Parts>
absl::Status Within(const absl::Status& status, const Parts&... place) {
  return absl::IsDataLoss(status) ? Fault(place..., ": ", status.message()) : status;
}

inline std::string Range(int64_t begin, int64_t end) {
  return absl::StrCat("[", begin, ", ", end, ")");
}

}  // namespace tilesmith::replay
