// One step of a bound program. Its numbers hold their latest values in a walk.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/replay/formula.h"
#include "core/replay/library.h"
#include "core/replay/meaning.h"
#include "core/replay/model.h"
#include "tilesmith/v1/program.pb.h"

namespace tilesmith::replay {

// Whole blocks that a step touches, as bytes from the start of a buffer's current copy.
struct Blocks {
  size_t buffer = 0;
  int64_t begin = 0;
  int64_t end = 0;
  bool writes = false;
};

// Both kinds of core have the first and the last. No step names the last, where a core waits for
// other cores.
enum Pipe : uint8_t {
  kLoadPipe,
  kVectorPipe,
  kStorePipe,
  kMovePipe,
  kMultiplyPipe,
  kFixPipe,
  kScalarPipe,
};
inline constexpr std::array kPipeNames = {"MTE2", "V", "MTE3", "MTE1", "M", "FIX", "S"};
inline constexpr size_t kPipeCount = kPipeNames.size();

struct Flag {
  Pipe source = kLoadPipe;
  Pipe target = kLoadPipe;
  int64_t first_id = 0;
  std::optional<size_t> queue;
};

// Between device memory and a tile, on either kind of core.
struct Transfer {
  bool store = false;
  bool whole_blocks = false;
  size_t tensor = 0;
  size_t tile = 0;
  int64_t rows = 0;
  int64_t row_elements = 0;
  int64_t tensor_offset = 0;
  int64_t tensor_pitch = 0;
  // In UB.
  int64_t tile_offset = 0;
  int64_t tile_pitch = 0;
  // Into L1.
  int64_t tile_row = 0;
  // Out of L0C.
  int64_t tile_rows = 0;
  bool relu = false;
  // It is a scatter's store, whose place depends on an index read.
  bool indexed = false;
};

struct MatrixMove {
  size_t source = 0;
  size_t target = 0;
  int64_t first_depth = 0;
  int64_t extent = 0;
  int64_t depth = 0;
  bool transposed = false;
};

struct Multiply {
  size_t sums = 0;
  size_t left = 0;
  size_t right = 0;
  std::optional<size_t> bias;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t starts = 0;
  bool pads_depth = false;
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
  CallNeeds needs;
  // The value of `needs.scratch_bytes`.
  int64_t scratch_bytes = 0;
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

struct Carried {
  Formulas::Id variable = 0;
  Formulas::Id initial = 0;
  Formulas::Id next = 0;
};

struct Step {
  // An expression and the member of the step's work that holds its latest value.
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
  // The value, the condition, the loop's begin or the read's offset; then the loop's end, or
  // the read's condition.
  Formulas::Id first = 0;
  Formulas::Id second = 0;
  // The queue that advances, the tensor that is read or the tile that is cleared.
  size_t target = 0;
  std::vector<Step> body;
  std::vector<Carried> carried;
  // A barrier has only the source, and a flag between cores no target.
  Flag flag;

  // The step's work, which is at most one of the four below.
  Pipe pipe = kScalarPipe;
  std::unique_ptr<Transfer> transfer;
  std::unique_ptr<MatrixMove> move;
  std::unique_ptr<Multiply> multiply;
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

}  // namespace tilesmith::replay
