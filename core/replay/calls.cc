#include "core/replay/calls.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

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
  const LocalTile* tile = nullptr;
  size_t place = 0;
  Odometer addresses;
  Word scalar = 0;
};

class CallRunner {
 public:
  CallRunner(const Program& program, const Call& call, LocalMemory& ub)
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
      case Family::kCumSum:
        Scan();
        break;
      case Family::kTopK:
        Rank();
        break;
      case Family::kGather:
      case Family::kGatherElements:
      case Family::kTranspose:
      case Family::kCopy:
        Rearrange();
        break;
      // CheckCall refuses these.
      case Family::kScatter:
      case Family::kReshape:
      case Family::kSlice:
      case Family::kConcat:
      case Family::kExpand:
      case Family::kConstant:
      case Family::kMatMul:
      case Family::kGroupedMatMul:
      case Family::kAttention:
      case Family::kInput:
        break;
    }
    for (const Operand& output : call_.outputs) SpoilPadding(output);
  }

 private:
  Cursor OpenView(const Operand& view, const Shape& extents) const {
    const LocalTile& tile = program_.tiles[view.tile];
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
    Box rows = BoxOf(view, call_.ExtentsOfOutputs(call_.extents));
    const auto spare = static_cast<int64_t>(
        EndOf(BoxOf(view, call_.ExtentsOfOutputs(call_.touched))) - EndOf(rows));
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

  // Goes through `view` in the order of the results: for each, along the reduced axes.
  Cursor OpenRows(const Operand& view, const Shape& extents) const {
    Operand rows = view;
    Shape sorted = extents;
    size_t next = 0;
    for (const bool reduced : {false, true}) {
      for (size_t i = 0; i < extents.size(); ++i) {
        if (call_.reduced[i] != reduced) continue;
        sorted[next] = extents[i];
        rows.strides[next++] = view.strides[i];
      }
    }
    return OpenView(rows, sorted);
  }

  // The same for a view that has one element for each row.
  Cursor OpenTotals(const Operand& view) const {
    Shape kept = call_.extents;
    for (size_t i = 0; i < kept.size(); ++i) {
      if (call_.reduced[i]) kept[i] = 1;
    }
    return OpenView(view, kept);
  }

  int64_t RowLength() const {
    int64_t terms = 1;
    for (size_t i = 0; i < call_.extents.size(); ++i) {
      if (call_.reduced[i]) terms *= call_.extents[i];
    }
    return terms;
  }

  Element Rounded(Element sum) const {
    return {Convert(sum.word, call_.operation.operands, call_.operation.operands), sum.poison};
  }

  void Reduce() {
    const int64_t terms = RowLength();
    const bool arg_max = meaning_.reduction == Reduction::kArgMax;
    // With one input or one output, the last is the first.
    Cursor values = OpenRows(call_.inputs.front(), call_.extents);
    Cursor places = OpenRows(call_.inputs.back(), call_.extents);
    Cursor results = OpenTotals(call_.outputs.front());
    Cursor winners = OpenTotals(call_.outputs.back());
    for (int64_t done = 0; done < call_.elements; done += terms) {
      const int64_t result_address = results.addresses.Next();
      const int64_t winner_address = winners.addresses.Next();
      Element result = call_.accumulate ? ReadAt(results, result_address) : Element();
      Element winner = call_.accumulate ? ReadAt(winners, winner_address) : Element();
      for (int64_t i = 0; i < terms; ++i) {
        const Element term = ReadNext(values);
        const int64_t place = places.addresses.Next();
        result.poison = Either(result.poison, term.poison);
        if ((i == 0 && !call_.accumulate) ||
            (arg_max && RanksAhead(call_.operation, term.word, result.word))) {
          result.word = term.word;
          winner = call_.inputs.size() == 2 ? ReadAt(places, place) : Element{IndexAt(i)};
        } else if (!arg_max) {
          result.word = Fold(result.word, term.word);
        }
      }
      WriteAt(results, result_address, Rounded(result));
      if (arg_max) {
        WriteAt(winners, winner_address, {winner.word, Either(result.poison, winner.poison)});
      }
    }
  }

  void Scan() {
    const int64_t terms = RowLength();
    Cursor values = OpenRows(call_.inputs[0], call_.extents);
    Cursor sums = OpenRows(call_.outputs[0], call_.extents);
    Cursor totals = OpenTotals(call_.outputs.back());
    for (int64_t done = 0; done < call_.elements; done += terms) {
      const int64_t total_address = totals.addresses.Next();
      Element sum = call_.accumulate ? ReadAt(totals, total_address) : Element();
      for (int64_t i = 0; i < terms; ++i) {
        const Element term = ReadNext(values);
        const Element before =
            std::exchange(sum, {Fold(sum.word, term.word), Either(sum.poison, term.poison)});
        WriteNext(sums, Rounded(call_.operation.exclusive ? before : sum));
      }
      if (call_.outputs.size() == 2) WriteAt(totals, total_address, Rounded(sum));
    }
  }

  void Rank() {
    const int64_t terms = RowLength();
    Cursor values = OpenView(call_.inputs.front(), call_.extents);
    Cursor places = OpenView(call_.inputs.back(), call_.extents);
    Cursor best = OpenView(call_.outputs[0], call_.ExtentsOfOutputs(call_.extents));
    Cursor winners = OpenView(call_.outputs[1], call_.ExtentsOfOutputs(call_.extents));
    for (int64_t done = 0; done < call_.elements; done += terms) {
      // Each value with its index.
      std::vector<std::pair<Element, Element>> row;
      Cursor held_values = best;
      Cursor held_places = winners;
      for (int64_t i = 0; call_.accumulate && i < call_.held; ++i) {
        row.emplace_back(ReadNext(held_values), ReadNext(held_places));
      }
      for (int64_t i = 0; i < terms; ++i) {
        row.emplace_back(ReadNext(values),
                         call_.inputs.size() == 2 ? ReadNext(places) : Element{IndexAt(i)});
      }
      Poison poison = 0;
      for (const auto& [value, place] : row) poison = Either(poison, value.poison);
      std::ranges::stable_sort(row, [&](const auto& a, const auto& b) {
        return RanksAhead(call_.operation, a.first.word, b.first.word);
      });
      for (int64_t i = 0; i < call_.k; ++i) {
        const auto& [value, place] = row[i];
        WriteNext(best, {value.word, poison});
        WriteNext(winners, {place.word, Either(poison, place.poison)});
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
  LocalMemory& ub_;
};

}  // namespace

void RunCall(const Program& program, const Call& call, LocalMemory& ub) {
  CallRunner(program, call, ub).Run();
}

}  // namespace tilesmith::replay
