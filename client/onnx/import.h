#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/onnx/translation.h"

namespace tilesmith::importer {

struct ModelSource {
  std::filesystem::path model;
  // By symbolic name, or "INPUT:AXIS" for a dim that has none.
  std::map<std::string, int64_t> dims;
  // If not empty, a test_data_set folder: it gives the inputs, their sizes and the right outputs.
  std::filesystem::path data_set;
};

struct Imported {
  std::unique_ptr<Translation> translation;
  // Dims that could not stay symbolic, each with the node that needs its size.
  std::map<std::string, std::string> fixed_dims;
};

// Reads a model and translates its nodes. One that cannot be translated becomes an External node; a
// faulty file or node, or a dim with no size, is INVALID_ARGUMENT.
absl::StatusOr<Imported> Import(const ModelSource& source);

}  // namespace tilesmith::importer
