#include "core/replay/machine.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/error.h"
#include "core/replay/calls.h"
#include "core/replay/device_memory.h"
#include "core/replay/fault.h"
#include "core/replay/poison.h"
#include "core/replay/ub.h"
#include "core/replay/walk.h"

namespace tilesmith::replay {
namespace {

class Machine final : public Observer {
 public:
  Machine(const Program& program, const std::vector<Source>& inputs)
      : program_(program),
        causes_(program),
        ub_(program, causes_),
        memory_(program, inputs, causes_),
        region_roundings_(program.regions.size()) {}

  void StartCore(const Core& core) override {
    core_ = &core;
    ub_.Start(core);
    tile_roundings_.assign(program_.tiles.size(), 0);
  }

  void Advance(const Step& step) override {
    const UbBuffer& buffer = program_.buffers[step.target];
    if (buffer.copies > 0) ub_.Spoil(core_->addresses[step.target], buffer.bytes, Harm::kAdvanced);
  }

  absl::Status Move(const Step& step) override {
    const Transfer& transfer = *step.transfer;
    const DeviceTensor& tensor = program_.tensors[transfer.tensor];
    for (int64_t row = 0; row < transfer.rows; ++row) {
      const int64_t first = transfer.tensor_offset + row * transfer.tensor_pitch;
      int64_t address = ub_.AddressOf(transfer.tile) +
                        (transfer.tile_offset + row * transfer.tile_pitch) * tensor.width;
      for (int64_t i = first; i < first + transfer.row_elements; ++i, address += tensor.width) {
        if (transfer.store) {
          TS_RETURN_IF_ERROR(memory_.Write(*core_, tensor, i, ub_.At(address),
                                           ub_.PoisonAt(transfer.tile, address)));
        } else {
          Poison poison = 0;
          TS_RETURN_IF_ERROR(memory_.Read(*core_, tensor, i, ub_.At(address), poison));
          ub_.MarkWritten(transfer.tile, address, poison);
        }
      }
      if (!transfer.store) ub_.SpoilPadding(address);
    }
    int64_t& roundings = tile_roundings_[transfer.tile];
    if (transfer.store) {
      region_roundings_[*tensor.region] = std::max(region_roundings_[*tensor.region], roundings);
    } else {
      roundings = tensor.region ? region_roundings_[*tensor.region] : 0;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> ReadIndex(const Step& step, int64_t offset) override {
    const DeviceTensor& tensor = program_.tensors[step.target];
    std::array<uint8_t, 8> bytes = {};
    Poison poison = 0;
    TS_RETURN_IF_ERROR(memory_.Read(*core_, tensor, offset, bytes.data(), poison));
    if (poison != 0) return Fault("the index is poison: ", causes_.Explain(poison));
    return Decode(tensor.dtype, bytes.data());
  }

  void Execute(const Step& step) override {
    CountRoundings(*step.call);
    RunCall(program_, *step.call, ub_);
  }

  absl::StatusOr<Execution> Finish() {
    TS_ASSIGN_OR_RETURN(std::vector<std::string> outputs, memory_.TakeOutputs());
    return Execution{std::move(outputs), roundings_};
  }

 private:
  void CountRoundings(const Call& call) {
    int64_t& own = tile_roundings_[call.outputs[0].tile];
    int64_t longest = call.accumulate ? own : 0;
    for (const Operand& input : call.inputs) {
      if (input.is_view()) longest = std::max(longest, tile_roundings_[input.tile]);
    }
    const Meaning meaning = MeaningOf(call.operation.op);
    const bool folds = meaning.family == Family::kReduction || meaning.family == Family::kCumSum;
    const Op op = folds ? meaning.fold : call.operation.op;
    own = longest + (op == Op::kAdd || op == Op::kMul ? 1 : 0);
    roundings_ = std::max(roundings_, own);
  }

  const Program& program_;
  const Core* core_ = nullptr;
  Causes causes_;
  Ub ub_;
  DeviceMemory memory_;
  // The longest chain of rounded partial results behind each tile and region, and of all.
  std::vector<int64_t> tile_roundings_;
  std::vector<int64_t> region_roundings_;
  int64_t roundings_ = 0;
};

}  // namespace

absl::StatusOr<Execution> Execute(Program& program, const std::vector<Source>& inputs,
                                  int64_t budget) {
  Machine machine(program, inputs);
  TS_RETURN_IF_ERROR(Walk(program, machine, {budget}).status());
  return machine.Finish();
}

}  // namespace tilesmith::replay
