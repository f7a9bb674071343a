#include "core/replay/cube_machine.h"

#include <array>
#include <cstring>
#include <optional>

#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/replay/meaning.h"
#include "core/replay/number.h"

namespace tilesmith::replay {

CubeMachine::CubeMachine(const Program& program, Causes& causes) : program_(program) {
  for (const LocalBuffer& buffer : program.buffers) {
    if (buffer.scope == v1::SCOPE_UB) continue;
    memories_.try_emplace(buffer.scope, program, buffer.scope, causes);
  }
}

void CubeMachine::Start(const Core& core) {
  core_ = &core;
  for (auto& [scope, memory] : memories_) memory.Start(core);
}

CubeMachine::Elements CubeMachine::Open(size_t tile) {
  LocalMemory& memory = MemoryOf(program_.tiles[tile].buffer);
  return {memory, tile, program_.tiles[tile], memory.AddressOf(tile)};
}

void CubeMachine::Zero(size_t tile, int64_t first, int64_t end) {
  const Elements elements = Open(tile);
  for (int64_t i = first; i < end; ++i) {
    std::memset(elements.At(i), 0, elements.tile.width);
    elements.Mark(i, 0);
  }
}

absl::Status CubeMachine::Load(const Transfer& load, DeviceMemory& device) {
  const DeviceTensor& tensor = program_.tensors[load.tensor];
  const Elements matrix = Open(load.tile);
  for (int64_t row = 0; row < load.rows; ++row) {
    const int64_t first = load.tensor_offset + row * load.tensor_pitch;
    int64_t place = 0;
    for (int64_t column = 0; column < load.row_elements; ++column) {
      place = PlaceInL1(matrix.tile, load.tile_row + row, column);
      Poison poison = 0;
      TS_RETURN_IF_ERROR(device.Read(*core_, tensor, first + column, matrix.At(place), poison));
      matrix.Mark(place, poison);
    }
    Zero(load.tile, place + 1, RoundUp(place + 1, BlockElements(matrix.tile)));
  }
  return absl::OkStatus();
}

absl::Status CubeMachine::Store(const Transfer& store, DeviceMemory& device) {
  const DeviceTensor& tensor = program_.tensors[store.tensor];
  const Elements sums = Open(store.tile);
  const DType wide = sums.tile.dtype;
  for (int64_t row = 0; row < store.rows; ++row) {
    const int64_t first = store.tensor_offset + row * store.tensor_pitch;
    for (int64_t column = 0; column < store.row_elements; ++column) {
      const int64_t place = PlaceInL0C(store.tile_rows, row, column);
      Word sum = Decode(wide, sums.At(place));
      if (store.relu) sum = Compute({Op::kRelu, wide, wide}, sum);
      std::array<uint8_t, 8> bytes = {};
      Encode(tensor.dtype, Convert(sum, wide, tensor.dtype), bytes.data());
      TS_RETURN_IF_ERROR(
          device.Write(*core_, tensor, first + column, bytes.data(), sums.PoisonAt(place)));
    }
  }
  return absl::OkStatus();
}

void CubeMachine::Execute(const Step& step) {
  if (step.move) {
    RunMove(*step.move);
  } else if (step.multiply) {
    RunMultiply(*step.multiply);
  } else {
    const LocalTile& tile = program_.tiles[step.target];
    Zero(step.target, 0, tile.bytes / tile.width);
  }
}

void CubeMachine::RunMove(const MatrixMove& move) {
  const Elements source = Open(move.source);
  const Elements target = Open(move.target);
  const auto copy = [&](int64_t from, int64_t to) {
    std::memcpy(target.At(to), source.At(from), source.tile.width);
    target.Mark(to, source.PoisonAt(from));
  };
  if (program_.buffers[target.tile.buffer].scope == v1::SCOPE_BT) {
    for (int64_t i = 0; i < move.extent; ++i) copy(i, i);
    return;
  }
  const OperandLayout layout = LayoutOf(program_, move);
  for (int64_t i = 0; i < layout.extent; ++i) {
    for (int64_t k = 0; k < layout.depth; ++k) {
      copy(move.transposed ? PlaceInL1(source.tile, move.first_depth + k, i)
                           : PlaceInL1(source.tile, i, move.first_depth + k),
           layout.PlaceOf(i, k));
    }
  }
}

CubeMachine::Rows CubeMachine::Unpack(size_t tile, const OperandLayout& layout, int64_t k) {
  const Elements operand = Open(tile);
  const DType dtype = operand.tile.dtype;
  Rows rows = {std::vector<double>(layout.extent * k), std::vector<Poison>(layout.extent)};
  for (int64_t i = 0; i < layout.extent; ++i) {
    for (int64_t column = 0; column < k && rows.poisons[i] == 0; ++column) {
      const int64_t place = layout.PlaceOf(i, column);
      const Word word = Decode(dtype, operand.At(place));
      rows.numbers[i * k + column] = IsFloat(dtype) ? AsReal(word) : static_cast<double>(word);
      rows.poisons[i] = operand.PoisonAt(place);
    }
  }
  return rows;
}

// Each sum is taken in a double and rounded once, as a call's reduction is.
void CubeMachine::RunMultiply(const Multiply& multiply) {
  const int64_t k = multiply.k;
  const Rows left = Unpack(multiply.left, LeftLayoutOf(program_, multiply), k);
  const Rows right = Unpack(multiply.right, RightLayoutOf(program_, multiply), k);
  const Elements sums = Open(multiply.sums);
  const DType dtype = sums.tile.dtype;
  const bool from_bias = multiply.starts != 0 && multiply.bias;
  const bool from_zero = multiply.starts != 0 && !multiply.bias;
  const Elements starts = from_bias ? Open(*multiply.bias) : sums;
  for (int64_t i = 0; i < multiply.m; ++i) {
    for (int64_t j = 0; j < multiply.n; ++j) {
      const int64_t place = PlaceInL0C(multiply.m, i, j);
      const int64_t from = from_bias ? j : place;
      const Word start = from_zero ? 0 : Decode(dtype, starts.At(from));
      const Poison poison =
          Either(Either(left.poisons[i], right.poisons[j]), from_zero ? 0 : starts.PoisonAt(from));
      sums.Mark(place, poison);
      if (poison != 0) continue;
      const double* const row = &left.numbers[i * k];
      const double* const column = &right.numbers[j * k];
      double sum = 0;
      for (int64_t term = 0; term < k; ++term) sum += row[term] * column[term];
      Encode(dtype,
             IsFloat(dtype) ? AsWord(RoundTo(dtype, AsReal(start) + sum))
                            : WrapTo(dtype, start + static_cast<int64_t>(sum)),
             sums.At(place));
    }
  }
}

}  // namespace tilesmith::replay
