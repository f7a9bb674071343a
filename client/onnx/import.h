#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "client/onnx/network.h"

namespace tilesmith::importer {

struct ModelSource {
  std::filesystem::path model;
  // By symbolic name, or "INPUT:AXIS" for a dim that has none.
  std::map<std::string, int64_t> dims;
  // If not empty, a test_data_set folder: it gives the inputs, their sizes and the right outputs.
  std::filesystem::path data_set;
};

// Reads a model and expands its nodes. One that cannot be expanded is listed in `left_out`; a
// faulty file or node, or a dim with no size, is INVALID_ARGUMENT.
absl::StatusOr<Network> Import(const ModelSource& source);

}  // namespace tilesmith::importer
