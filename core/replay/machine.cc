// Each byte of UB has a mark: the tile that wrote it last, or the cause of its poison. Reading a
// byte whose mark is not the reader's own tile gives poison. Poison flows through calls, copies and
// the workspace like a value, and is a fault only when it reaches an output or an index read.
#include "core/replay/machine.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <tuple>
#include <utility>

#include "core/replay/fault.h"
#include "core/replay/odometer.h"
#include "core/replay/walk.h"

namespace tilesmith::replay {
namespace {

// A tile's place, or the complement of a place in the list of causes.
using Mark = int32_t;
// As a mark is for poison; 0 for a sound value.
using Poison = int32_t;

enum class Harm : uint8_t { kUnwritten, kOverwritten, kPadding, kScratch, kAdvanced, kWorkspace };

struct Cause {
  Harm harm = Harm::kUnwritten;
  const Step* step = nullptr;
  // For a harm that a read finds: the tile read, and for kOverwritten the one that wrote there.
  Mark tile = 0;
  Mark other = 0;
  int64_t core = 0;
  // Where it first happened on that core.
  int64_t byte = 0;
};

struct Element {
  Word word = 0;
  Poison poison = 0;
};

// The shadow of one grain of a region.
struct Cell {
  Poison poison = 0;
  int32_t writer = -1;
  int32_t written_in = -1;
  int32_t read_in = -1;
};

struct Memory {
  std::vector<uint8_t> bytes;
  std::vector<Cell> cells;
  int64_t roundings = 0;
};

// A scalar, or a view with the UB address of its next element.
struct Cursor {
  const UbTile* tile = nullptr;
  Mark mark = 0;
  Odometer addresses;
  Word scalar = 0;
};

class Machine final : public Observer {
 public:
  Machine(const Program& program, const std::vector<Source>& inputs)
      : program_(program), inputs_(inputs), ub_(program.ub_top), marks_(program.ub_top) {
    memories_.reserve(program.regions.size());
    for (const Region& region : program.regions) {
      memories_.push_back({std::vector<uint8_t>(region.bytes),
                           std::vector<Cell>(StepsIn(region.bytes, region.grain))});
    }
  }

  void StartCore(int64_t stage, int64_t core) override {
    stage_ = static_cast<int32_t>(stage);
    core_ = static_cast<int32_t>(core);
    std::ranges::fill(marks_, kNeverWritten);
    copies_.assign(program_.buffers.size(), 0);
    tile_roundings_.assign(program_.tiles.size(), 0);
  }

  void Advance(const Step& step) override {
    step_ = &step;
    const UbBuffer& buffer = program_.buffers[step.target];
    if (buffer.copies == 0) return;
    int64_t& copy = copies_[step.target];
    Spoil(buffer.offset + copy * buffer.bytes, buffer.bytes, Harm::kAdvanced);
    copy = (copy + 1) % buffer.copies;
  }

  absl::Status Move(const Step& step) override {
    step_ = &step;
    const Transfer& transfer = *step.transfer;
    const DeviceTensor& tensor = program_.tensors[transfer.tensor];
    const auto mark = static_cast<Mark>(transfer.tile);
    const int64_t width = tensor.width;
    for (int64_t row = 0; row < transfer.rows; ++row) {
      const int64_t first = transfer.tensor_offset + row * transfer.tensor_pitch;
      int64_t address =
          AddressOf(transfer.tile) + (transfer.tile_offset + row * transfer.tile_pitch) * width;
      for (int64_t index = first; index < first + transfer.row_elements;
           ++index, address += width) {
        if (transfer.store) {
          TS_RETURN_IF_ERROR(Put(tensor, index, address, PoisonAt(address, width, mark)));
        } else {
          Poison poison = 0;
          TS_RETURN_IF_ERROR(Fetch(tensor, index, &ub_[address], poison));
          SetMarks(address, width, poison != 0 ? poison : mark);
        }
      }
      if (!transfer.store) SpoilPadding(address);
    }
    int64_t& roundings = tile_roundings_[transfer.tile];
    if (tensor.role == v1::GlobalTensor::ROLE_INPUT) {
      roundings = 0;
    } else if (transfer.store) {
      memories_[tensor.home].roundings = std::max(memories_[tensor.home].roundings, roundings);
    } else {
      roundings = memories_[tensor.home].roundings;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> ReadIndex(const Step& step, int64_t offset) override {
    step_ = &step;
    std::array<uint8_t, 8> bytes = {};
    Poison poison = 0;
    TS_RETURN_IF_ERROR(Fetch(program_.tensors[step.target], offset, bytes.data(), poison));
    if (poison != 0) return Fault("the index is poison: ", Explain(poison));
    return Decode(program_.tensors[step.target].dtype, bytes.data());
  }

  absl::Status Execute(const Step& step) override {
    step_ = &step;
    const Call& call = *step.call;
    for (const size_t scratch : call.scratch) {
      Spoil(AddressOf(scratch), program_.tiles[scratch].bytes, Harm::kScratch);
    }
    CountRoundings(call);
    if ((FamilyOf(call.operation.op) == Family::kElementwise)) {
      Elementwise(call);
    } else if ((FamilyOf(call.operation.op) == Family::kReduction)) {
      Reduce(call);
    } else {
      return Rearrange(call);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Execution> Finish() {
    Execution execution = {.roundings = roundings_};
    for (size_t i = 0; i + 1 < memories_.size(); ++i) {
      const std::vector<Cell>& cells = memories_[i].cells;
      const auto begin = std::ranges::find(cells, -1, &Cell::writer);
      if (begin != cells.end()) {
        const auto end =
            std::find_if(begin, cells.end(), [](const Cell& cell) { return cell.writer >= 0; });
        const Region& region = program_.regions[i];
        return Fault(
            "bytes ",
            Range((begin - cells.begin()) * region.grain, (end - cells.begin()) * region.grain),
            " of ", region.name, " are never written");
      }
      execution.outputs.emplace_back(memories_[i].bytes.begin(), memories_[i].bytes.end());
    }
    return execution;
  }

 private:
  // The first cause, which a read replaces by one that names the reader.
  static constexpr Mark kNeverWritten = ~0;

  int64_t AddressOf(size_t place) const {
    const UbTile& tile = program_.tiles[place];
    const UbBuffer& buffer = program_.buffers[tile.buffer];
    return buffer.offset + copies_[tile.buffer] * buffer.bytes + tile.offset;
  }

  Poison Blame(Harm harm, int64_t byte, Mark tile = 0, Mark other = 0) {
    const CauseKey key = {step_, core_, harm, tile, other};
    if (key == latest_key_) return latest_poison_;
    const auto [entry, added] = known_causes_.emplace(key, ~static_cast<Poison>(causes_.size()));
    if (added) causes_.push_back({harm, step_, tile, other, core_, byte});
    latest_key_ = key;
    return latest_poison_ = entry->second;
  }

  std::string Explain(Poison poison) const {
    const Cause& cause = causes_[~poison];
    const std::string who = absl::StrCat(cause.step->label, " on core ", cause.core);
    const std::string where = absl::StrCat(" (first at UB byte ", cause.byte, ")");
    switch (cause.harm) {
      case Harm::kUnwritten:
        return absl::StrCat(who, " read ", program_.tiles[cause.tile].name,
                            " where this stage had written nothing", where);
      case Harm::kOverwritten:
        return absl::StrCat(who, " read ", program_.tiles[cause.tile].name, " where ",
                            program_.tiles[cause.other].name, " wrote last", where);
      case Harm::kPadding:
        return absl::StrCat("it comes from the row padding left by ", who, where);
      case Harm::kScratch:
        return absl::StrCat("it comes from bytes used as scratch by ", who, where);
      case Harm::kAdvanced:
        return absl::StrCat("it comes from a queue's copy given up by ", who, where);
      default:
        return absl::StrCat(who, " read device memory that nothing had written (first at byte ",
                            cause.byte, ")");
    }
  }

  void SetMarks(int64_t address, int64_t bytes, Mark mark) {
    std::fill_n(marks_.begin() + address, bytes, mark);
  }

  void Spoil(int64_t address, int64_t bytes, Harm harm) {
    if (bytes > 0) SetMarks(address, bytes, Blame(harm, address));
  }

  void SpoilPadding(int64_t row_end) {
    Spoil(row_end, RoundUp(row_end, kBlockBytes) - row_end, Harm::kPadding);
  }

  Poison PoisonAt(int64_t address, int64_t bytes, Mark reader) {
    for (int64_t byte = address; byte < address + bytes; ++byte) {
      const Mark mark = marks_[byte];
      if (mark == reader) continue;
      if (mark == kNeverWritten) return Blame(Harm::kUnwritten, byte, reader);
      return mark < 0 ? mark : Blame(Harm::kOverwritten, byte, reader, mark);
    }
    return 0;
  }

  absl::Status Fetch(const DeviceTensor& tensor, int64_t index, uint8_t* bytes, Poison& poison) {
    if (tensor.role == v1::GlobalTensor::ROLE_INPUT) {
      Encode(tensor.dtype, inputs_[tensor.home](index), bytes);
      return absl::OkStatus();
    }
    Memory& memory = memories_[tensor.home];
    const Region& region = program_.regions[tensor.home];
    const int64_t begin = tensor.offset_bytes + index * tensor.width;
    std::memcpy(bytes, &memory.bytes[begin], tensor.width);
    for (int64_t byte = begin; byte < begin + tensor.width; byte += region.grain) {
      Cell& cell = memory.cells[byte / region.grain];
      if (cell.written_in == stage_) {
        return Fault("it reads byte ", byte, " of ", region.name, ", which core ", cell.writer,
                     " writes in the same stage");
      }
      cell.read_in = stage_;
      if (poison == 0) poison = cell.writer < 0 ? Blame(Harm::kWorkspace, byte) : cell.poison;
    }
    return absl::OkStatus();
  }

  absl::Status Put(const DeviceTensor& tensor, int64_t index, int64_t address, Poison poison) {
    Memory& memory = memories_[tensor.home];
    const Region& region = program_.regions[tensor.home];
    const int64_t begin = tensor.offset_bytes + index * tensor.width;
    const bool is_output = tensor.role == v1::GlobalTensor::ROLE_OUTPUT;
    const auto place = [&] {
      return absl::StrCat("bytes ", Range(begin, begin + tensor.width), " of ", region.name);
    };
    if (is_output && poison != 0) {
      return Fault("poison at UB byte ", address, " reaches ", place(), ": ", Explain(poison));
    }
    std::memcpy(&memory.bytes[begin], &ub_[address], tensor.width);
    for (int64_t byte = begin; byte < begin + tensor.width; byte += region.grain) {
      Cell& cell = memory.cells[is_output ? index : byte / region.grain];
      if (is_output ? cell.writer >= 0 : cell.written_in == stage_ && cell.writer != core_) {
        return Fault(place(), " are written twice, first by core ", cell.writer);
      }
      if (cell.read_in == stage_)
        return Fault("it writes ", place(), ", which the same stage reads");
      cell = {poison, core_, stage_};
    }
    return absl::OkStatus();
  }

  Cursor OpenView(const Operand& view, const Shape& extents) const {
    const UbTile& tile = program_.tiles[view.tile];
    return {&tile, static_cast<Mark>(view.tile),
            Odometer(extents, view.strides, AddressOf(view.tile) + view.offset * tile.width,
                     tile.width)};
  }

  Cursor OpenInput(const Call& call, size_t i) const {
    const DType dtype =
        call.operation.op == Op::kWhere && i == 0 ? DType::kBool : call.operation.operands;
    if (i >= call.inputs.size() || call.inputs[i].kind == v1::Operand::KIND_NOT_SET) {
      return {.scalar = Extreme(dtype, i == 2)};
    }
    const Operand& input = call.inputs[i];
    if (input.is_view()) return OpenView(input, call.extents);
    const DType from = input.kind == v1::Operand::kValue ? DType::kFloat64 : DType::kInt64;
    return {.scalar = Convert(input.scalar, from, dtype)};
  }

  Element ReadAt(const Cursor& cursor, int64_t address) {
    return {Decode(cursor.tile->dtype, &ub_[address]),
            PoisonAt(address, cursor.tile->width, cursor.mark)};
  }

  Element ReadNext(Cursor& cursor) {
    return cursor.tile == nullptr ? Element{cursor.scalar}
                                  : ReadAt(cursor, cursor.addresses.Next());
  }

  void WriteAt(const Cursor& cursor, int64_t address, Element element) {
    Encode(cursor.tile->dtype, element.word, &ub_[address]);
    SetMarks(address, cursor.tile->width, element.poison != 0 ? element.poison : cursor.mark);
  }

  static Poison Either(Poison first, Poison second) { return first != 0 ? first : second; }

  void CountRoundings(const Call& call) {
    const Op op = call.operation.op;
    int64_t& own = tile_roundings_[call.outputs[0].tile];
    int64_t longest = call.accumulate ? own : 0;
    for (const Operand& input : call.inputs) {
      if (input.is_view()) longest = std::max(longest, tile_roundings_[input.tile]);
    }
    const bool folds =
        op == Op::kReduceSum || op == Op::kReduceProd || op == Op::kAdd || op == Op::kMul;
    own = longest + (folds ? 1 : 0);
    roundings_ = std::max(roundings_, own);
  }

  void Elementwise(const Call& call) {
    Operation operation = call.operation;
    // The 910B has no bool: a cast to it is a cast to uint8.
    if (operation.result == DType::kBool && program_.chip.arch == kArch910B) {
      operation.result = DType::kUint8;
    }
    std::array<Cursor, 3> inputs = {OpenInput(call, 0), OpenInput(call, 1), OpenInput(call, 2)};
    Cursor output = OpenView(call.outputs[0], call.extents);
    const int64_t row = call.extents.empty() ? 1 : call.extents.back();
    for (int64_t done = 0; done < call.elements; done += row) {
      int64_t address = 0;
      for (int64_t i = 0; i < row; ++i) {
        const Element a = ReadNext(inputs[0]);
        const Element b = ReadNext(inputs[1]);
        const Element c = ReadNext(inputs[2]);
        const Poison rest = operation.op != Op::kWhere ? Either(b.poison, c.poison)
                            : a.word != 0              ? b.poison
                                                       : c.poison;
        address = output.addresses.Next();
        WriteAt(output, address,
                {Compute(operation, a.word, b.word, c.word), Either(a.poison, rest)});
      }
      SpoilPadding(address + output.tile->width);
    }
  }

  // Sums and products of floats are folded in doubles, and rounded once a call.
  static Word Fold(const Operation& operation, Word so_far, Word term) {
    const DType dtype = IsFloat(operation.operands) ? DType::kFloat64 : operation.operands;
    const Op op = operation.op == Op::kReduceSum    ? Op::kAdd
                  : operation.op == Op::kReduceProd ? Op::kMul
                  : operation.op == Op::kReduceMax  ? Op::kMax
                                                    : Op::kMin;
    return Compute({op, dtype, dtype}, so_far, term);
  }

  void Reduce(const Call& call) {
    Shape kept = call.extents;
    Shape reduced = call.extents;
    int64_t terms = 1;
    for (size_t i = 0; i < kept.size(); ++i) {
      (call.reduced[i] ? kept : reduced)[i] = 1;
      terms *= reduced[i];
    }
    const bool arg_max = call.operation.op == Op::kArgMax;
    const DType dtype = call.operation.operands;
    // With one input or one output, the last is the first.
    Cursor values = OpenView(call.inputs.front(), kept);
    Cursor places = OpenView(call.inputs.back(), kept);
    Cursor results = OpenView(call.outputs.front(), kept);
    Cursor winners = OpenView(call.outputs.back(), kept);
    Odometer value_steps(reduced, call.inputs.front().strides, 0, values.tile->width);
    Odometer place_steps(reduced, call.inputs.back().strides, 0, places.tile->width);
    for (int64_t done = 0; done < call.elements; done += terms) {
      const int64_t first_value = values.addresses.Next();
      const int64_t first_place = places.addresses.Next();
      const int64_t result_address = results.addresses.Next();
      const int64_t winner_address = winners.addresses.Next();
      Element result = call.accumulate ? ReadAt(results, result_address) : Element();
      Element winner = call.accumulate ? ReadAt(winners, winner_address) : Element();
      for (int64_t i = 0; i < terms; ++i) {
        const Element term = ReadAt(values, first_value + value_steps.Next());
        const int64_t place = first_place + place_steps.Next();
        result.poison = Either(result.poison, term.poison);
        if ((i == 0 && !call.accumulate) || (arg_max && Beats(dtype, term.word, result.word))) {
          result.word = term.word;
          winner = call.inputs.size() == 2 ? ReadAt(places, place)
                                           : Element{static_cast<Word>(Wide{call.index_base} + i)};
        } else if (!arg_max) {
          result.word = Fold(call.operation, result.word, term.word);
        }
      }
      if (IsFloat(dtype)) result.word = AsWord(RoundTo(dtype, AsReal(result.word)));
      WriteAt(results, result_address, result);
      if (arg_max)
        WriteAt(winners, winner_address, {winner.word, Either(result.poison, winner.poison)});
    }
    if (!call.spoils_input) return;
    Cursor spoilt = OpenView(call.inputs[0], call.extents);
    for (int64_t i = 0; i < call.elements; ++i) {
      Spoil(spoilt.addresses.Next(), spoilt.tile->width, Harm::kScratch);
    }
  }

  absl::Status Rearrange(const Call& call) {
    Cursor input = OpenInput(call, 0);
    Cursor indices = call.operation.op == Op::kGather ? OpenInput(call, 1) : Cursor();
    Cursor output = OpenView(call.outputs[0], call.extents);
    const int64_t width = output.tile->width;
    for (int64_t i = 0; i < call.elements; ++i) {
      const int64_t to = output.addresses.Next();
      const auto [index, bad_index] = ReadNext(indices);
      int64_t from = input.addresses.Next();
      if (input.tile == nullptr || bad_index != 0) {
        WriteAt(output, to, {input.scalar, bad_index});
        continue;
      }
      if (index != 0) {
        if (index < -call.table_extent || index >= call.table_extent) {
          return Fault("index ", index, " is outside the table of ", call.table_extent);
        }
        from += (index < 0 ? index + call.table_extent : index) * width;
      }
      const Poison poison = PoisonAt(from, width, input.mark);
      std::memcpy(&ub_[to], &ub_[from], width);
      SetMarks(to, width, poison != 0 ? poison : output.mark);
    }
    return absl::OkStatus();
  }

  using CauseKey = std::tuple<const Step*, int32_t, Harm, Mark, Mark>;

  const Program& program_;
  const std::vector<Source>& inputs_;
  std::vector<uint8_t> ub_;
  std::vector<Mark> marks_;
  std::vector<Memory> memories_;
  std::vector<int64_t> copies_;
  std::vector<int64_t> tile_roundings_;
  int64_t roundings_ = 0;
  int32_t stage_ = 0;
  int32_t core_ = 0;
  const Step* step_ = nullptr;
  std::vector<Cause> causes_ = {Cause()};
  absl::flat_hash_map<CauseKey, Poison> known_causes_;
  CauseKey latest_key_;
  Poison latest_poison_ = 0;
};

}  // namespace

absl::StatusOr<Execution> Execute(Program& program, const std::vector<Source>& inputs,
                                  int64_t budget) {
  Machine machine(program, inputs);
  TS_RETURN_IF_ERROR(Walk(program, machine, {budget}).status());
  return machine.Finish();
}

}  // namespace tilesmith::replay
