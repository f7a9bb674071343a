#include "core/replay/calls.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/replay/meaning.h"
#include "core/replay/number.h"
#include "core/replay/odometer.h"
#include "core/replay/poison.h"
#include "core/replay/views.h"

namespace tilesmith::replay {
namespace {

struct Element {
  Word word = 0;
  Poison poison = 0;
};

// A scalar, or a view with the UB address of its next element.
struct Cursor {
  const UbTile* tile = nullptr;
  size_t place = 0;
  Odometer addresses;
  Word scalar = 0;
};

class CallRunner {
 public:
  CallRunner(const Program& program, const Call& call, Ub& ub)
      : program_(program), call_(call), meaning_(MeaningOf(call.operation.op)), ub_(ub) {}

  void Run() {
    for (const size_t scratch : call_.scratch) {
      ub_.Spoil(ub_.AddressOf(scratch), program_.tiles[scratch].bytes, Harm::kScratch);
    }
    switch (meaning_.family) {
      case Family::kElementwise:
        Elementwise();
        break;
      case Family::kReduction:
        Reduce();
        break;
      case Family::kIota:
        Iota();
        break;
      case Family::kGather:
      case Family::kTranspose:
      case Family::kCopy:
        Rearrange();
        break;
      // CheckCall refuses these.
      case Family::kCumSum:
      case Family::kTopK:
      case Family::kGatherElements:
      case Family::kScatter:
      case Family::kReshape:
      case Family::kSlice:
      case Family::kConcat:
      case Family::kExpand:
      case Family::kConstant:
      case Family::kInput:
        break;
    }
    for (const Operand& output : call_.outputs) SpoilPadding(output);
  }

 private:
  Cursor OpenView(const Operand& view, const Shape& extents) const {
    const UbTile& tile = program_.tiles[view.tile];
    return {&tile, view.tile,
            Odometer(extents, view.strides, ub_.AddressOf(view.tile) + view.offset * tile.width,
                     tile.width)};
  }

  // An input that the call lacks reads as 0.
  Cursor OpenInput(size_t i) const {
    if (i >= call_.inputs.size()) return {};
    if (call_.inputs[i].is_view()) return OpenView(call_.inputs[i], call_.extents);
    return {.scalar = call_.ScalarInput(i)};
  }

  Element ReadAt(const Cursor& cursor, int64_t address) {
    return {Decode(cursor.tile->dtype, ub_.At(address)), ub_.PoisonAt(cursor.place, address)};
  }

  Element ReadNext(Cursor& cursor) {
    return cursor.tile == nullptr ? Element{cursor.scalar}
                                  : ReadAt(cursor, cursor.addresses.Next());
  }

  void WriteAt(const Cursor& cursor, int64_t address, Element element) {
    Encode(cursor.tile->dtype, element.word, ub_.At(address));
    ub_.MarkWritten(cursor.place, address, element.poison);
  }

  void WriteNext(Cursor& cursor, Element element) {
    WriteAt(cursor, cursor.addresses.Next(), element);
  }

  void SpoilPadding(const Operand& view) {
    const int64_t width = program_.tiles[view.tile].width;
    Box rows = BoxOf(view, call_.extents);
    const auto spare = static_cast<int64_t>(EndOf(BoxOf(view, call_.touched)) - EndOf(rows));
    const int64_t length = TakeRow(rows);
    Odometer ends(rows.extents, rows.strides,
                  ub_.AddressOf(view.tile) + (rows.offset + length) * width, width);
    int64_t count = 1;
    for (const int64_t extent : rows.extents) count *= extent;
    for (; count > 0; --count) ub_.SpoilPadding(ends.Next(), spare * width);
  }

  void Elementwise() {
    std::array<Cursor, 3> inputs = {OpenInput(0), OpenInput(1), OpenInput(2)};
    Cursor output = OpenView(call_.outputs[0], call_.extents);
    const bool selects = meaning_.variation == Variation::kSelection;
    for (int64_t i = 0; i < call_.elements; ++i) {
      const Element a = ReadNext(inputs[0]);
      const Element b = ReadNext(inputs[1]);
      const Element c = ReadNext(inputs[2]);
      const Poison rest = !selects ? Either(b.poison, c.poison) : a.word != 0 ? b.poison : c.poison;
      WriteNext(output, {meaning_.compute(call_.operation, a.word, b.word, c.word),
                         Either(a.poison, rest)});
    }
  }

  void Iota() {
    Cursor output = OpenView(call_.outputs[0], call_.extents);
    for (int64_t i = 0; i < call_.elements; ++i) {
      WriteNext(output, {Convert(IndexAt(i), DType::kInt64, output.tile->dtype)});
    }
  }

  Word IndexAt(int64_t place) const { return static_cast<Word>(Wide{call_.index_base} + place); }

  // Sums and products of floats are folded in doubles, and rounded once a call.
  Word Fold(Word so_far, Word term) const {
    const DType data = call_.operation.operands;
    const DType dtype = IsFloat(data) ? DType::kFloat64 : data;
    return Compute({meaning_.fold, dtype, dtype}, so_far, term);
  }

  void Reduce() {
    Shape kept = call_.extents;
    Shape reduced = call_.extents;
    int64_t terms = 1;
    for (size_t i = 0; i < kept.size(); ++i) {
      (call_.reduced[i] ? kept : reduced)[i] = 1;
      terms *= reduced[i];
    }
    const bool arg_max = meaning_.reduction == Reduction::kArgMax;
    const DType dtype = call_.operation.operands;
    // With one input or one output, the last is the first.
    Cursor values = OpenView(call_.inputs.front(), kept);
    Cursor places = OpenView(call_.inputs.back(), kept);
    Cursor results = OpenView(call_.outputs.front(), kept);
    Cursor winners = OpenView(call_.outputs.back(), kept);
    Odometer value_steps(reduced, call_.inputs.front().strides, 0, values.tile->width);
    Odometer place_steps(reduced, call_.inputs.back().strides, 0, places.tile->width);
    for (int64_t done = 0; done < call_.elements; done += terms) {
      const int64_t first_value = values.addresses.Next();
      const int64_t first_place = places.addresses.Next();
      const int64_t result_address = results.addresses.Next();
      const int64_t winner_address = winners.addresses.Next();
      Element result = call_.accumulate ? ReadAt(results, result_address) : Element();
      Element winner = call_.accumulate ? ReadAt(winners, winner_address) : Element();
      for (int64_t i = 0; i < terms; ++i) {
        const Element term = ReadAt(values, first_value + value_steps.Next());
        const int64_t place = first_place + place_steps.Next();
        result.poison = Either(result.poison, term.poison);
        if ((i == 0 && !call_.accumulate) || (arg_max && Beats(dtype, term.word, result.word))) {
          result.word = term.word;
          winner = call_.inputs.size() == 2 ? ReadAt(places, place) : Element{IndexAt(i)};
        } else if (!arg_max) {
          result.word = Fold(result.word, term.word);
        }
      }
      result.word = Convert(result.word, dtype, dtype);
      WriteAt(results, result_address, result);
      if (arg_max) {
        WriteAt(winners, winner_address, {winner.word, Either(result.poison, winner.poison)});
      }
    }
  }

  // It moves bytes, so the output may have another dtype of the same width.
  void Rearrange() {
    Cursor input = OpenInput(0);
    Cursor indices = OpenInput(1);
    Cursor output = OpenView(call_.outputs[0], call_.extents);
    const int64_t width = output.tile->width;
    for (int64_t i = 0; i < call_.elements; ++i) {
      const int64_t to = output.addresses.Next();
      const auto [index, bad_index] = ReadNext(indices);
      int64_t from = input.addresses.Next();
      if (input.tile == nullptr || bad_index != 0) {
        WriteAt(output, to, {input.scalar, bad_index});
        continue;
      }
      if (index != 0) from += ClampIndex(index, call_.table_extent) * call_.table_stride * width;
      const Poison poison = ub_.PoisonAt(input.place, from);
      std::memmove(ub_.At(to), ub_.At(from), width);
      ub_.MarkWritten(output.place, to, poison);
    }
  }

  const Program& program_;
  const Call& call_;
  Meaning meaning_;
  Ub& ub_;
};

}  // namespace

void RunCall(const Program& program, const Call& call, Ub& ub) {
  CallRunner(program, call, ub).Run();
}

}  // namespace tilesmith::replay
