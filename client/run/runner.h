// Runs generated kernels on the emulator, through the host function that users call.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/emulator/emulator.h"
#include "core/platform/chip.h"
#include "core/replay/model.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::run {

struct KernelSource {
  // `text` defines NAME_enqueue.
  std::string name;
  std::string text;
  // The graph's inputs and outputs together.
  int tensors = 0;
  // What messages call it; NAME.asc if empty.
  std::string file_name;
  // NAME_tiling.h, if the kernel has a tiling function.
  std::string tiling_header;
};

// Each pipe's most cycles on any core of each kind.
struct Cycles {
  emulator::PipeCycles vector_core;
  emulator::PipeCycles cube_core;
};

struct Execution {
  // In the graph's order.
  std::vector<std::string> outputs;
  Cycles cycles;
};

struct Checked {
  // Over all flavours: the results that were right, and those that may hold any value.
  int64_t compared = 0;
  int64_t unspecified = 0;
  Cycles cycles;
};

// The request's graph at the request's dims. RESOURCE_EXHAUSTED if it is too large to emulate.
absl::StatusOr<replay::Model> ModelToEmulate(const v1::TileRequest& request);

// Kernels that are compiled together, once, and then run with any number of plans. A fault or a
// wrong result is DATA_LOSS. Thread-safe.
class Runner {
 public:
  // The texts become one translation unit. UNIMPLEMENTED for a chip that the emulator lacks.
  static absl::StatusOr<Runner> Compile(absl::Span<const KernelSource> kernels, const Chip& chip);

  // The compiled code, and a runner of code that this release compiled for such a chip.
  const std::string& library() const { return module_.library(); }
  static absl::StatusOr<Runner> Load(std::string library, const Chip& chip);

  // Calls the kernel's tiling function with `dims`, which are in its header's order. The plan has
  // only what a launch needs. FAILED_PRECONDITION for sizes outside the ranges.
  absl::StatusOr<v1::Plan> Tile(absl::string_view name, absl::Span<const int64_t> dims) const;

  // `inputs` are the raw bytes that replay::InputsOf(model) describes.
  absl::StatusOr<Execution> Run(absl::string_view name, const replay::Model& model,
                                const v1::Plan& plan, std::vector<std::string> inputs) const;

  // Runs it on seeded inputs of each flavour, and holds its outputs against the reference.
  absl::StatusOr<Checked> Check(absl::string_view name, const replay::Model& model,
                                const v1::Plan& plan) const;

  // The same code on another chip of the same architecture.
  Runner On(const Chip& chip) const { return {module_, chip}; }

 private:
  Runner(emulator::Module module, const Chip& chip)
      : module_(std::move(module)),
        hardware_{.vector_cores = chip.physical_vector_cores,
                  .cube_cores = chip.cube_cores,
                  .ub_bytes = chip.ub_bytes,
                  .l1_bytes = chip.l1_bytes,
                  .l0a_bytes = chip.l0a_bytes,
                  .l0b_bytes = chip.l0b_bytes,
                  .l0c_bytes = chip.l0c_bytes,
                  .bt_bytes = chip.bt_bytes,
                  .starts_saturating = true} {}

  emulator::Module module_;
  emulator::Hardware hardware_;
};

}  // namespace tilesmith::run
