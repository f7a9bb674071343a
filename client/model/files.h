#pragma once

#include <filesystem>
#include <ostream>
#include <string>

#include "absl/status/status.h"
#include "client/client.h"
#include "client/model/summary.h"

namespace tilesmith::model_report {

using Ranges = google::protobuf::Map<std::string, v1::Range>;

// Makes the folder, removes an earlier model's kernel_NNN files, and writes each kernel's request
// as kernel_NNN.json.
absl::Status WriteRequests(const PlannedModel& model, const std::filesystem::path& folder);

// The same, and the model's request, response and report, and the Ascend C and the tiling function
// of each distinct kernel. A dim with no range has only the size that was planned for. A kernel
// whose ranges get no tiling function is written with all of its variants, and named in `notes`.
absl::Status WriteEverything(const PlannedModel& model, const Ranges& ranges, const Client& client,
                             const std::filesystem::path& folder, std::ostream& notes);

}  // namespace tilesmith::model_report
