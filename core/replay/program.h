// A variant's program with the plan's fields bound, its names resolved and its layout checked.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "core/replay/formula.h"
#include "core/replay/launch.h"
#include "core/replay/model.h"

namespace tilesmith::replay {

struct DeviceTensor {
  std::string name;
  v1::GlobalTensor::Role role = v1::GlobalTensor::ROLE_UNSPECIFIED;
  // Inputs and outputs: the place in the graph's list of them.
  size_t position = 0;
  // The place in Program::regions; none for an input, unless an output takes its memory.
  std::optional<size_t> region;
  DType dtype = DType::kUint8;
  int64_t width = 1;
  int64_t elements = 0;
  int64_t offset_bytes = 0;
};

// Device memory that a program may write: one output, or the whole workspace.
struct Region {
  std::string name;
  int64_t bytes = 0;
  // The narrowest element in it.
  int64_t grain = 8;
  // An output's dtype, and the input that it starts as if it is in place.
  DType dtype = DType::kUint8;
  std::optional<size_t> in_place_of;
};

struct UbBuffer {
  std::string name;
  v1::LocalBuffer::Position position = v1::LocalBuffer::POSITION_UNSPECIFIED;
  int64_t offset = 0;
  int64_t bytes = 0;
  int64_t copies = 0;

  bool is_queue() const {
    return position == v1::LocalBuffer::POSITION_VECIN ||
           position == v1::LocalBuffer::POSITION_VECOUT;
  }
};

struct UbTile {
  std::string name;
  DType dtype = DType::kUint8;
  int64_t width = 1;
  size_t buffer = 0;
  int64_t offset = 0;
  int64_t bytes = 0;
};

// Whole blocks that a step touches, as bytes from the start of a buffer's current copy.
struct Blocks {
  size_t buffer = 0;
  int64_t begin = 0;
  int64_t end = 0;
  bool writes = false;
};

enum Pipe : uint8_t { kLoadPipe, kVectorPipe, kStorePipe };
inline constexpr std::array kPipeNames = {"MTE2", "V", "MTE3"};
inline constexpr size_t kPipeCount = kPipeNames.size();

struct Flag {
  Pipe source = kLoadPipe;
  Pipe target = kLoadPipe;
  int64_t first_id = 0;
  std::optional<size_t> queue;
};

struct Transfer {
  bool store = false;
  bool whole_blocks = false;
  size_t tensor = 0;
  size_t tile = 0;
  int64_t rows = 0;
  int64_t row_elements = 0;
  int64_t tensor_offset = 0;
  int64_t tensor_pitch = 0;
  int64_t tile_offset = 0;
  int64_t tile_pitch = 0;
  // Where it goes depends on an index read, as in a scatter.
  bool indexed = false;
};

struct Operand {
  v1::Operand::KindCase kind = v1::Operand::KIND_NOT_SET;
  size_t tile = 0;
  int64_t offset = 0;
  Shape strides;
  // A scalar: the bits of a double, or an integer.
  Word scalar = 0;

  bool is_view() const { return kind == v1::Operand::kView; }
};

// What the device library's function for a call needs: see Implementation.
struct DeviceFunction {
  bool works_in_place = false;
  bool uses_library_ub = false;
  int64_t element_multiple = 1;
  int64_t scratch_bytes = 0;
};

struct Call {
  // `operands` is the dtype of the data operands.
  Operation operation;
  Shape extents;
  std::vector<Operand> outputs;
  std::vector<Operand> inputs;
  std::vector<size_t> scratch;
  // One for each extent.
  std::vector<bool> reduced;
  bool accumulate = false;
  int64_t index_base = 0;
  int64_t table_extent = 0;
  int64_t table_stride = 1;
  int64_t k = 0;
  int64_t held = 0;
  v1::BroadcastForm form = v1::FORM_UNSPECIFIED;
  // None if the library lacks one.
  std::optional<DeviceFunction> function;
  // Set by CheckCall.
  int64_t elements = 0;
  // The extents, with what the device function may touch beyond them.
  Shape touched;

  bool gathers() const {
    return operation.op == Op::kGather || operation.op == Op::kGatherElements;
  }
  // TopK's results run over `k` places in place of the last extent.
  Shape ExtentsOfOutputs(Shape box) const {
    if (operation.op == Op::kTopK) box.back() = k;
    return box;
  }
  // Of a data operand or of Where's condition.
  DType DTypeOfInput(size_t i) const {
    return operation.op == Op::kWhere && i == 0 ? DType::kBool : operation.operands;
  }
  Word ScalarInput(size_t i) const {
    const DType from = inputs[i].kind == v1::Operand::kValue ? DType::kFloat64 : DType::kInt64;
    return Convert(inputs[i].scalar, from, DTypeOfInput(i));
  }
};

struct Step {
  // An expression and the member of `transfer` or `call` that holds its latest value.
  struct Binding {
    Formulas::Id formula;
    int64_t* value;
  };

  v1::Step::KindCase kind = v1::Step::KIND_NOT_SET;
  // Its path in the program and what it does, for messages.
  std::string label;
  // What a definition, a loop or an index read sets.
  std::string name;
  Formulas::Id variable = 0;
  // The value, the condition, the loop's begin or the read's offset; then the loop's end.
  Formulas::Id first = 0;
  Formulas::Id second = 0;
  // The queue that advances, or the tensor that is read.
  size_t target = 0;
  std::vector<Step> body;
  // A barrier has only the source.
  Flag flag;

  std::unique_ptr<Transfer> transfer;
  std::unique_ptr<Call> call;
  std::vector<Binding> extents;
  std::vector<Binding> other_numbers;
  // The variables under the bindings, and their values when the step was last checked.
  std::vector<Formulas::Id> variables;
  std::vector<int64_t> seen;
  bool checked = false;
  bool skipped = false;
  std::vector<Blocks> footprint;
};

struct Program {
  Chip chip;
  int64_t cores = 0;
  Formulas formulas;
  Formulas::Id core_index = 0;
  std::vector<DeviceTensor> tensors;
  // The graph's outputs in order, then the workspace.
  std::vector<Region> regions;
  std::vector<UbBuffer> buffers;
  std::vector<UbTile> tiles;
  // The end of the last buffer that is not a reserve.
  int64_t ub_top = 0;
  int64_t reserved_bytes = 0;
  std::vector<std::vector<Step>> stages;
};

// For a plan that launches. Checks all that does not depend on the core or on a loop's index.
absl::StatusOr<Program> BindProgram(const Launch& launch, const Model& model);

}  // namespace tilesmith::replay
