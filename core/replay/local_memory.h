// One memory of one core, such as UB or L1. Each byte has a mark: the tile that wrote it last, or
// its poison. Reading a byte whose mark is not the reader's own tile gives poison.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/replay/chip_rules.h"
#include "core/replay/formula.h"
#include "core/replay/poison.h"
#include "core/replay/program.h"
#include "core/replay/walk.h"

namespace tilesmith::replay {

class LocalMemory {
 public:
  LocalMemory(const Program& program, v1::Scope scope, Causes& causes)
      : program_(program), causes_(causes), bytes_(program.TopOf(scope)), marks_(bytes_.size()) {}

  // Forgets all that it holds.
  void Start(const Core& core) {
    core_ = &core;
    std::ranges::fill(marks_, Causes::kNeverWritten);
  }

  // In the current copy of the tile's buffer.
  int64_t AddressOf(size_t tile) const {
    return core_->addresses[program_.tiles[tile].buffer] + program_.tiles[tile].offset;
  }
  uint8_t* At(int64_t address) { return &bytes_[address]; }

  // Of the element of `tile` at `address`.
  Poison PoisonAt(size_t tile, int64_t address) {
    const auto reader = static_cast<int32_t>(tile);
    for (int64_t byte = address; byte < address + program_.tiles[tile].width; ++byte) {
      const int32_t mark = marks_[byte];
      if (mark == reader) continue;
      if (mark == Causes::kNeverWritten) {
        return causes_.Blame(*core_, Harm::kUnwritten, byte, reader);
      }
      return mark < 0 ? mark : causes_.Blame(*core_, Harm::kOverwritten, byte, reader, mark);
    }
    return 0;
  }

  void MarkWritten(size_t tile, int64_t address, Poison poison) {
    std::fill_n(marks_.begin() + address, program_.tiles[tile].width,
                poison != 0 ? poison : static_cast<int32_t>(tile));
  }

  void Spoil(int64_t address, int64_t bytes, Harm harm) {
    if (bytes > 0)
      std::fill_n(marks_.begin() + address, bytes, causes_.Blame(*core_, harm, address));
  }

  // From a row's end, over `spare` bytes more, to the end of that block.
  void SpoilPadding(int64_t row_end, int64_t spare = 0) {
    Spoil(row_end, RoundUp(row_end + spare, kBlockBytes) - row_end, Harm::kPadding);
  }

 private:
  const Program& program_;
  Causes& causes_;
  const Core* core_ = nullptr;
  std::vector<uint8_t> bytes_;
  std::vector<int32_t> marks_;
};

}  // namespace tilesmith::replay
