// The outputs and the workspace, with a shadow that finds races between cores and between
// transfers.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/replay/model.h"
#include "core/replay/poison.h"
#include "core/replay/program.h"
#include "core/replay/walk.h"

namespace tilesmith::replay {

class DeviceMemory {
 public:
  DeviceMemory(const Program& program, const std::vector<Source>& inputs, Causes& causes);

  // Both move element `index` of `tensor`, for the step that `core` is at.
  absl::Status Read(const Core& core, const DeviceTensor& tensor, int64_t index, uint8_t* bytes,
                    Poison& poison);
  absl::Status Write(const Core& core, const DeviceTensor& tensor, int64_t index,
                     const uint8_t* bytes, Poison poison);

  // Fails if one that is not in place is not wholly written.
  absl::StatusOr<std::vector<std::string>> TakeOutputs();

 private:
  struct Touch {
    // The stage and the party, as one number that rises with the stage.
    int32_t visit = -1;
    // The transfer's number in its pipe. It is 0 where nothing needs to be ordered after it: for an
    // index read, and for an indexed store, any one of which may win.
    uint32_t number = 0;
  };
  // In place of the number, if several cores read.
  static constexpr uint32_t kSeveralCores = std::numeric_limits<uint32_t>::max();

  // The shadow of one grain of a region.
  struct Cell {
    Poison poison = 0;
    Touch write;
    Touch read;
  };
  struct Memory {
    std::string bytes;
    std::vector<Cell> cells;
  };

  int32_t VisitOf(const Core& core) const;
  bool InStage(const Core& core, Touch touch) const;
  std::string PartyOf(Touch touch) const;
  // Whether the walk has already checked the order of this step and an earlier transfer.
  bool IsOrdered(const Core& core, Touch touch) const;

  const Program& program_;
  const std::vector<Source>& inputs_;
  Causes& causes_;
  std::vector<Memory> memories_;
};

}  // namespace tilesmith::replay
