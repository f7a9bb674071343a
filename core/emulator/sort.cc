// Sort32 and MrgSort. A record has its score at byte 0 and its index at byte 4.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "core/emulator/calls.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace {

constexpr int kRecordBytes = 8;
constexpr int kSortedAtOnce = 32;

struct SortRecord {
  std::array<uint8_t, kRecordBytes> data = {};
  std::array<uint8_t, kRecordBytes> known = {};
};

double ScoreOf(Type type, const SortRecord& record) {
  return DecodeReal(type, LoadBits(record.data.data(), SizeOf(type)));
}

// The manual does not say where a NaN goes, so it leaves the order as unknown as junk does.
bool HasRank(Type type, const SortRecord& record) {
  return LoadBits(record.known.data(), SizeOf(type)) == AllBits(SizeOf(type)) &&
         !std::isnan(ScoreOf(type, record));
}

void WriteRecords(Core& core, const Tensor& dst, int64_t first,
                  const std::vector<SortRecord>& records, bool is_ordered) {
  for (const SortRecord& record : records) {
    core.Write(dst, first++ * kRecordBytes, kRecordBytes, record.data.data(),
               is_ordered ? record.known.data() : SortRecord().known.data());
  }
}

void MergeOnce(Core& core, const MergeCall& call, int lists, int64_t first) {
  const Type type = call.dst.type;
  std::array<std::vector<SortRecord>, 4> inputs;
  bool is_ordered = true;
  for (int list = 0; list < lists; ++list) {
    inputs[list].resize(call.lengths[list]);
    for (int64_t at = first; SortRecord & record : inputs[list]) {
      core.Read(call.lists[list], at++ * kRecordBytes, kRecordBytes, record.data.data(),
                record.known.data());
      is_ordered = is_ordered && HasRank(type, record);
    }
    // The next record is then at the back.
    std::ranges::reverse(inputs[list]);
  }
  std::vector<SortRecord> merged;
  while (true) {
    std::vector<SortRecord>* best = nullptr;
    for (std::vector<SortRecord>& input : inputs) {
      if (!input.empty() &&
          (best == nullptr || ScoreOf(type, input.back()) > ScoreOf(type, best->back())))
        best = &input;
    }
    if (best == nullptr) break;
    merged.push_back(best->back());
    best->pop_back();
    if (call.stops_early && best->empty()) break;
  }
  WriteRecords(core, call.dst, first, merged, is_ordered);
  core.Charge(Pipe::kV,
              InstructionOf(Op::kMrgSort).wide_repeat_cycles * merged.size() / kSortedAtOnce);
}

}  // namespace

void RunSort32(Core& core, const VectorCall& call) {
  const Type type = call.dst.tensor.type;
  const int size = SizeOf(type);
  core.CheckType(call.op, type);
  CheckOperandsAligned(core, call);
  CheckAmount(core, "a repeat count of", call.extent.repeats, kMostRepeats);
  core.Issue(Pipe::kV, Overlap::kNone);
  std::vector<SortRecord> records(kSortedAtOnce);
  for (int64_t first = 0; first < call.extent.repeats * kSortedAtOnce; first += kSortedAtOnce) {
    bool is_ordered = true;
    for (int64_t at = first; SortRecord & record : records) {
      record.known.fill(0xFF);
      core.Read(call.a.tensor, at * size, size, record.data.data(), record.known.data());
      core.Read(call.b.tensor, at++ * 4, 4, &record.data[4], &record.known[4]);
      is_ordered = is_ordered && HasRank(type, record);
    }
    // An insertion sort, which is stable.
    for (auto next = records.begin(); is_ordered && next != records.end(); ++next) {
      const auto place = std::partition_point(records.begin(), next, [&](const SortRecord& record) {
        return ScoreOf(type, record) >= ScoreOf(type, *next);
      });
      std::rotate(place, next, next + 1);
    }
    WriteRecords(core, call.dst.tensor, first, records, is_ordered);
  }
  core.Charge(Pipe::kV, InstructionOf(call.op).Cycles(size, call.extent.repeats));
}

void RunMrgSort(Core& core, const MergeCall& call) {
  core.CheckType(Op::kMrgSort, call.dst.type);
  core.CheckAligned("destination", call.dst);
  if (call.valid_bits != 3 && call.valid_bits != 7 && call.valid_bits != 15)
    core.Fail(FaultKind::kRange, "has validBit ", call.valid_bits, ", not 3, 7 or 15");
  CheckAmount(core, "a repeat count of", call.repeats, kMostRepeats);
  const int lists = call.valid_bits == 3 ? 2 : call.valid_bits == 7 ? 3 : 4;
  const int64_t length = call.lengths[0];
  for (int list = 0; list < lists; ++list) {
    core.CheckAligned("sources", call.lists[list], kRecordBytes);
    core.CheckRange("a length of", call.lengths[list], 0, 4095);
    const bool follows =
        call.lengths[list] == length &&
        call.lists[list].address == call.lists[0].address + list * length * kRecordBytes;
    if (call.repeats > 1 && (lists != 4 || call.stops_early || !follows))
      core.Fail(FaultKind::kRange,
                "repeats only over four adjacent lists of one length, to their ends");
  }
  core.Issue(Pipe::kV, Overlap::kNone);
  core.Charge(Pipe::kV, InstructionOf(Op::kMrgSort).issue_cycles);
  for (int repeat = 0; repeat < call.repeats; ++repeat)
    MergeOnce(core, call, lists, repeat * 4 * length);
}

}  // namespace tilesmith::emulator
