// Resolves the names in a program's steps, and compiles their expressions.
#pragma once

#include <cstddef>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/replay/formula.h"
#include "core/replay/library.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

using Places = absl::flat_hash_map<std::string, size_t>;

// All that a program declares before its stages.
struct Declarations {
  Formulas::Names names;
  Places tensors;
  Places buffers;
  Places tiles;
  // Not the program's own: the caller may give one.
  DeviceLibrary library;
};

// `kind` is for the fault.
absl::StatusOr<size_t> PlaceOf(const Places& places, const std::string& name, const char* kind);

// Fills in `program.stages`.
absl::Status BindStages(const v1::Program& source, const Model& model, Declarations declarations,
                        Program& program);

}  // namespace tilesmith::replay
