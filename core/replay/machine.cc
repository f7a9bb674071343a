#include "core/replay/machine.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/error.h"
#include "core/replay/calls.h"
#include "core/replay/cube_machine.h"
#include "core/replay/device_memory.h"
#include "core/replay/fault.h"
#include "core/replay/local_memory.h"
#include "core/replay/poison.h"
#include "core/replay/walk.h"

namespace tilesmith::replay {
namespace {

// The cores of one group, which serve for each group in turn, and device memory.
class Machine final : public Observer {
 public:
  Machine(const Program& program, const std::vector<Source>& inputs)
      : program_(program),
        causes_(program),
        cube_(program, causes_),
        memory_(program, inputs, causes_),
        region_roundings_(program.regions.size()) {
    for (const Member member : program.members) {
      if (member != kCubeCore) ubs_.emplace_back(program, v1::SCOPE_UB, causes_);
    }
  }

  void StartCore(const Core& core) override {
    if (core.member == kCubeCore) {
      cube_.Start(core);
    } else {
      ubs_[core.member].Start(core);
    }
    tile_roundings_[core.member].assign(program_.tiles.size(), 0);
  }

  void Advance(const Core& core) override {
    const size_t place = core.step->target;
    const LocalBuffer& buffer = program_.buffers[place];
    LocalMemory& memory = core.member == kCubeCore ? cube_.MemoryOf(place) : ubs_[core.member];
    if (buffer.copies > 0) memory.Spoil(core.addresses[place], buffer.bytes, Harm::kAdvanced);
  }

  absl::Status Move(const Core& core) override {
    const Transfer& transfer = *core.step->transfer;
    const DeviceTensor& tensor = program_.tensors[transfer.tensor];
    int64_t& roundings = tile_roundings_[core.member][transfer.tile];
    if (transfer.store) {
      region_roundings_[*tensor.region] = std::max(region_roundings_[*tensor.region], roundings);
    } else {
      roundings = tensor.region ? region_roundings_[*tensor.region] : 0;
    }
    if (core.member != kCubeCore) return MoveRows(core, transfer, tensor);
    return transfer.store ? cube_.Store(transfer, memory_) : cube_.Load(transfer, memory_);
  }

  absl::StatusOr<int64_t> ReadIndex(const Core& core, int64_t offset) override {
    const DeviceTensor& tensor = program_.tensors[core.step->target];
    std::array<uint8_t, 8> bytes = {};
    Poison poison = 0;
    TS_RETURN_IF_ERROR(memory_.Read(core, tensor, offset, bytes.data(), poison));
    if (poison != 0) return Fault("the index is poison: ", causes_.Explain(poison));
    return Decode(tensor.dtype, bytes.data());
  }

  void Execute(const Core& core) override {
    const Step& step = *core.step;
    std::vector<int64_t>& roundings = tile_roundings_[core.member];
    if (step.call) {
      CountRoundings(*step.call, roundings);
      RunCall(program_, *step.call, ubs_[core.member]);
      return;
    }
    if (step.multiply) {
      int64_t& own = roundings[step.multiply->sums];
      own = step.multiply->starts != 0 ? 1 : own + 1;
      roundings_ = std::max(roundings_, own);
    }
    cube_.Execute(step);
  }

  absl::StatusOr<Execution> Finish() {
    TS_ASSIGN_OR_RETURN(std::vector<std::string> outputs, memory_.TakeOutputs());
    return Execution{std::move(outputs), roundings_};
  }

 private:
  absl::Status MoveRows(const Core& core, const Transfer& transfer, const DeviceTensor& tensor) {
    LocalMemory& ub = ubs_[core.member];
    for (int64_t row = 0; row < transfer.rows; ++row) {
      const int64_t first = transfer.tensor_offset + row * transfer.tensor_pitch;
      int64_t address = ub.AddressOf(transfer.tile) +
                        (transfer.tile_offset + row * transfer.tile_pitch) * tensor.width;
      for (int64_t i = first; i < first + transfer.row_elements; ++i, address += tensor.width) {
        if (transfer.store) {
          TS_RETURN_IF_ERROR(
              memory_.Write(core, tensor, i, ub.At(address), ub.PoisonAt(transfer.tile, address)));
        } else {
          Poison poison = 0;
          TS_RETURN_IF_ERROR(memory_.Read(core, tensor, i, ub.At(address), poison));
          ub.MarkWritten(transfer.tile, address, poison);
        }
      }
      if (!transfer.store) ub.SpoilPadding(address);
    }
    return absl::OkStatus();
  }

  void CountRoundings(const Call& call, std::vector<int64_t>& of_tiles) {
    int64_t& own = of_tiles[call.outputs[0].tile];
    int64_t longest = call.accumulate ? own : 0;
    for (const Operand& input : call.inputs) {
      if (input.is_view()) longest = std::max(longest, of_tiles[input.tile]);
    }
    const Meaning meaning = MeaningOf(call.operation.op);
    const bool folds = meaning.family == Family::kReduction || meaning.family == Family::kCumSum;
    const Op op = folds ? meaning.fold : call.operation.op;
    own = longest + (op == Op::kAdd || op == Op::kMul ? 1 : 0);
    roundings_ = std::max(roundings_, own);
  }

  const Program& program_;
  Causes causes_;
  std::vector<LocalMemory> ubs_;
  CubeMachine cube_;
  DeviceMemory memory_;
  // The longest chain of rounded partial results behind each core's tiles and each region, and of
  // all.
  std::array<std::vector<int64_t>, kMemberCount> tile_roundings_;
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
