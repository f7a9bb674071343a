// Checks any run of a graph, such as the emulator's, against the naive reference. Start from
// InferModel(request), and refuse a model whose ReferenceWork is more than you can afford.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/base/dtype.h"
#include "core/replay/inputs.h"
#include "core/replay/interval.h"
#include "core/replay/model.h"
#include "core/replay/reference.h"
#include "core/replay/run.h"

namespace tilesmith::replay {

// One of a kernel's tensors, as it lies in device memory. An input with strides is the flat run of
// elements from its first to its last.
struct Parameter {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;
  int64_t bytes = 0;  // It saturates.
  // For an output that is in place: the input whose memory it takes, and so starts as.
  std::optional<size_t> in_place_of;
};

// Both are in the graph's order.
std::vector<Parameter> InputsOf(const Model& model);
std::vector<Parameter> OutputsOf(const Model& model);

// The values that Verify tries, for each of kFlavours.
std::vector<HostTensor> SeededInputs(const Model& model, Flavour flavour);

struct Mismatch {
  size_t output = 0;
  int64_t byte = 0;
  // Names the output and the element, with its value and the right one.
  std::string message;
};

struct Judgement {
  int64_t compared = 0;
  // Results that may hold any value, such as an integer divided by zero.
  int64_t unspecified = 0;
  // The first wrong element.
  std::optional<Mismatch> mismatch;
};

// Judges the outputs' bytes. It allows any order of summation, and the error of a chip's own Exp,
// Tanh and the like. INVALID_ARGUMENT if a tensor is not as InputsOf and OutputsOf say.
absl::StatusOr<Judgement> Judge(const Model& model, absl::Span<const HostTensor> inputs,
                                absl::Span<const std::string> outputs);

// The same for inputs that need no memory, and outputs that are known to have the right sizes.
Judgement Judge(const Model& model, const std::vector<Source>& inputs,
                absl::Span<const std::string> outputs, const Tolerance& tolerance);

// Readers of `inputs`, which must outlive them. INVALID_ARGUMENT unless they are the model's.
absl::StatusOr<std::vector<Source>> ReadersOf(absl::Span<const HostTensor> inputs,
                                              const Model& model);

}  // namespace tilesmith::replay
