#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/status/status.h"
#include "core/replay/device_memory.h"
#include "core/replay/fractals.h"
#include "core/replay/local_memory.h"
#include "core/replay/poison.h"
#include "core/replay/program.h"
#include "core/replay/walk.h"

namespace tilesmith::replay {

// A cube core's memories, and the effect on them of each step that CheckCubeStep has passed.
class CubeMachine {
 public:
  CubeMachine(const Program& program, Causes& causes);

  // Forgets all that it holds.
  void Start(const Core& core);
  LocalMemory& MemoryOf(size_t buffer) { return memories_.at(program_.buffers[buffer].scope); }

  absl::Status Load(const Transfer& load, DeviceMemory& device);
  absl::Status Store(const Transfer& store, DeviceMemory& device);
  // A clear, a move or a multiply.
  void Execute(const Step& step);

 private:
  // A tile's elements, in the current copy of its buffer.
  struct Elements {
    LocalMemory& memory;
    size_t place;
    const LocalTile& tile;
    int64_t start;

    uint8_t* At(int64_t i) const { return memory.At(start + i * tile.width); }
    Poison PoisonAt(int64_t i) const { return memory.PoisonAt(place, start + i * tile.width); }
    void Mark(int64_t i, Poison poison) const {
      memory.MarkWritten(place, start + i * tile.width, poison);
    }
  };
  // An operand as dense rows of `k` numbers. A row with any poison is all poison.
  struct Rows {
    std::vector<double> numbers;
    std::vector<Poison> poisons;
  };

  Elements Open(size_t tile);
  void Zero(size_t tile, int64_t first, int64_t end);
  void RunMove(const MatrixMove& move);
  Rows Unpack(size_t tile, const OperandLayout& layout, int64_t k);
  void RunMultiply(const Multiply& multiply);

  const Program& program_;
  const Core* core_ = nullptr;
  std::map<v1::Scope, LocalMemory> memories_;
};

}  // namespace tilesmith::replay
