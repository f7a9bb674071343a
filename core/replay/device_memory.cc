#include "core/replay/device_memory.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/replay/fault.h"
#include "core/replay/formula.h"
#include "core/replay/number.h"

namespace tilesmith::replay {

DeviceMemory::DeviceMemory(const Program& program, const std::vector<Source>& inputs,
                           Causes& causes)
    : program_(program), inputs_(inputs), causes_(causes) {
  for (const Region& region : program.regions) {
    Memory& memory = memories_.emplace_back();
    memory.bytes.resize(region.bytes);
    memory.cells.resize(StepsIn(region.bytes, region.grain));
    for (int64_t i = 0; region.in_place_of && i < std::ssize(memory.cells); ++i) {
      Encode(region.dtype, inputs[*region.in_place_of](i),
             reinterpret_cast<uint8_t*>(&memory.bytes[i * region.grain]));
    }
  }
}

int32_t DeviceMemory::VisitOf(const Core& core) const {
  return static_cast<int32_t>(core.stage * program_.id_count() + core.party);
}

bool DeviceMemory::InStage(const Core& core, Touch touch) const {
  return touch.visit >= core.stage * program_.id_count();
}

std::string DeviceMemory::PartyOf(Touch touch) const {
  return program_.NameOf(touch.visit % program_.id_count());
}

bool DeviceMemory::IsOrdered(const Core& core, Touch touch) const {
  return program_.stages[core.stage].shares_memory && core.step->transfer &&
         !core.step->transfer->indexed && touch.visit == VisitOf(core) && touch.number != 0 &&
         touch.number != kSeveralCores;
}

absl::Status DeviceMemory::Read(const Core& core, const DeviceTensor& tensor, int64_t index,
                                uint8_t* bytes, Poison& poison) {
  if (!tensor.region) {
    Encode(tensor.dtype, inputs_[tensor.position](index), bytes);
    return absl::OkStatus();
  }
  Memory& memory = memories_[*tensor.region];
  const Region& region = program_.regions[*tensor.region];
  const int64_t begin = tensor.offset_bytes + index * tensor.width;
  const Touch own = {VisitOf(core),
                     static_cast<uint32_t>(core.step->transfer ? core.pipes->current().number : 0)};
  std::memcpy(bytes, &memory.bytes[begin], tensor.width);
  for (int64_t byte = begin; byte < begin + tensor.width; byte += region.grain) {
    Cell& cell = memory.cells[byte / region.grain];
    if (InStage(core, cell.write) && !IsOrdered(core, cell.write)) {
      return Fault("it reads byte ", byte, " of ", region.name, ", which ", PartyOf(cell.write),
                   " writes in the same stage");
    }
    const uint32_t earlier = !InStage(core, cell.read)      ? 0
                             : cell.read.visit == own.visit ? cell.read.number
                                                            : kSeveralCores;
    cell.read = {own.visit, std::max(own.number, earlier)};
    const bool defined = cell.write.visit >= 0 || region.in_place_of;
    if (poison == 0) poison = defined ? cell.poison : causes_.Blame(core, Harm::kWorkspace, byte);
  }
  return absl::OkStatus();
}

absl::Status DeviceMemory::Write(const Core& core, const DeviceTensor& tensor, int64_t index,
                                 const uint8_t* bytes, Poison poison) {
  Memory& memory = memories_[*tensor.region];
  const Region& region = program_.regions[*tensor.region];
  const int64_t begin = tensor.offset_bytes + index * tensor.width;
  const bool is_output = tensor.role == v1::GlobalTensor::ROLE_OUTPUT;
  const bool indexed = core.step->transfer->indexed;
  const Touch own = {VisitOf(core),
                     static_cast<uint32_t>(indexed ? 0 : core.pipes->current().number)};
  const auto place = [&] {
    return absl::StrCat("bytes ", Range(begin, begin + tensor.width), " of ", region.name);
  };
  const auto follows = [&](Pipe pipe, Touch touch) {
    return core.party == core.id && touch.visit == own.visit &&
           core.pipes->HasEnded({core.member, pipe}, touch.number);
  };
  if (is_output && poison != 0) {
    return Fault("poison reaches ", place(), ": ", causes_.Explain(poison));
  }
  std::memcpy(&memory.bytes[begin], bytes, tensor.width);
  for (int64_t byte = begin; byte < begin + tensor.width; byte += region.grain) {
    Cell& cell = memory.cells[byte / region.grain];
    const bool may_overwrite = !InStage(core, cell.write) || IsOrdered(core, cell.write) ||
                               (cell.write.number == 0 ? indexed : follows(kStorePipe, cell.write));
    if (!may_overwrite || (is_output && !indexed && cell.write.visit >= 0)) {
      return Fault(place(), " are written twice, first by ", PartyOf(cell.write));
    }
    const bool read_has_ended = !InStage(core, cell.read) || IsOrdered(core, cell.read) ||
                                (region.in_place_of && follows(kLoadPipe, cell.read));
    if (!read_has_ended) return Fault("it writes ", place(), ", which the same stage reads");
    cell.poison = poison;
    cell.write = own;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> DeviceMemory::TakeOutputs() {
  const auto written = [](const Cell& cell) { return cell.write.visit >= 0; };
  std::vector<std::string> outputs;
  for (size_t i = 0; i + 1 < memories_.size(); ++i) {
    const Region& region = program_.regions[i];
    const std::vector<Cell>& cells = memories_[i].cells;
    const auto begin = std::ranges::find_if_not(cells, written);
    if (begin != cells.end() && !region.in_place_of) {
      const auto end = std::find_if(begin, cells.end(), written);
      return Fault(
          "bytes ",
          Range((begin - cells.begin()) * region.grain, (end - cells.begin()) * region.grain),
          " of ", region.name, " are never written");
    }
    outputs.push_back(std::move(memories_[i].bytes));
  }
  return outputs;
}

}  // namespace tilesmith::replay
