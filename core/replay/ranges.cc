#include "core/replay/ranges.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "core/replay/coverage.h"
#include "core/replay/fault.h"
#include "core/replay/inputs.h"
#include "core/replay/products.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kMaxComparedRows = 4'000'000;
// Filling this many bytes of shadow costs about as much as computing one element.
constexpr int64_t kFilledBytesPerElement = 32;
constexpr int64_t kElementsPerStep = 8;
constexpr int64_t kAnyParty = -1;

struct Traffic {
  StripeList reads;
  StripeList writes;
};

struct Access {
  int64_t begin = 0;
  int64_t end = 0;
  // kAnyParty for a read that even its own party must not write.
  int64_t party = 0;
  bool writes = false;
};

// Of accesses that overlap, only reads, or those of one party, can do without a barrier.
absl::Status FindRace(std::vector<Access> accesses, const Program& program,
                      const std::string& name) {
  std::ranges::sort(accesses, {},
                    [](const Access& each) { return std::tie(each.begin, each.party); });
  // What reaches furthest: a write, a read, and a read by another party than that one's.
  Access write;
  std::array<Access, 2> reads;
  for (const Access& access : accesses) {
    for (const Access& other : {write, reads[0], reads[1]}) {
      if (access.begin >= other.end || access.party == other.party ||
          !(access.writes || other.writes)) {
        continue;
      }
      const Access& writer = access.writes ? access : other;
      const Access& rival = access.writes ? other : access;
      return Fault("bytes ", Range(access.begin, std::min(access.end, other.end)), " of ", name,
                   " are written by ", program.NameOf(writer.party), " and ",
                   rival.writes ? "written" : "read",
                   rival.party == kAnyParty ? "" : " by " + program.NameOf(rival.party),
                   " in the same stage");
    }
    Access& slot = access.writes ? write : reads[access.party == reads[0].party ? 0 : 1];
    if (access.end > slot.end) slot = access;
    if (reads[1].end > reads[0].end) std::swap(reads[0], reads[1]);
  }
  return absl::OkStatus();
}

// Fails at the store that writes one byte.
class Tripwire final : public Observer {
 public:
  Tripwire(const Program& program, size_t region, int64_t byte, absl::Status fault)
      : program_(program), region_(region), byte_(byte), fault_(std::move(fault)) {}

  absl::Status Move(const Core& core) override {
    const Step& step = *core.step;
    const DeviceTensor& tensor = program_.tensors[step.transfer->tensor];
    const bool writes = step.transfer->store && tensor.region == region_ &&
                        StripesOf(*step.transfer, tensor, 0).Covers(byte_);
    return writes ? fault_ : absl::OkStatus();
  }

 private:
  const Program& program_;
  size_t region_;
  int64_t byte_;
  absl::Status fault_;
};

class Surveyor final : public Observer {
 public:
  Surveyor(const Program& program, const Model& model)
      : program_(program),
        model_(model),
        inputs_(MakeInputs(model, Flavour::kSigned)),
        traffic_(program.regions.size()),
        coverage_(model.outputs.size()) {}

  void StartCore(const Core& core) override {
    const v1::Scope largest = core.member == kCubeCore ? v1::SCOPE_L1 : v1::SCOPE_UB;
    work_ += program_.TopOf(largest) / kFilledBytesPerElement;
  }

  void EndStage() override {
    for (size_t i = 0; i < traffic_.size(); ++i) {
      // Coverage finds two writers of an output.
      if (i == coverage_.size() || !traffic_[i].reads.all().empty()) CheckRaces(i);
      traffic_[i] = {};
    }
  }

  void Advance(const Core& core) override {
    work_ += program_.buffers[core.step->target].bytes / kFilledBytesPerElement;
  }

  absl::Status Move(const Core& core) override {
    const Transfer& transfer = *core.step->transfer;
    const DeviceTensor& tensor = program_.tensors[transfer.tensor];
    ++survey_.transfers;
    work_ += transfer.rows * (transfer.row_elements + 1) + kElementsPerStep;
    if (!tensor.region) return absl::OkStatus();
    const size_t region = *tensor.region;
    // Only a run with data can order these.
    if (program_.regions[region].in_place_of || transfer.indexed) {
      survey_.races_checked = false;
      return absl::OkStatus();
    }
    // The walk orders the transfers of a group that shares memory.
    const bool ordered = transfer.store || program_.stages[core.stage].shares_memory;
    Stripes stripes = StripesOf(transfer, tensor, ordered ? core.party : kAnyParty);
    (transfer.store ? traffic_[region].writes : traffic_[region].reads).Add(stripes);
    stripes.core = core.index;
    if (transfer.store && region < coverage_.size()) coverage_[region].Add(stripes);
    return absl::OkStatus();
  }

  void Execute(const Core& core) override {
    const Step& step = *core.step;
    ++survey_.calls;
    work_ += kElementsPerStep;
    if (!step.call) {
      for (const Blocks& blocks : step.footprint) work_ += (blocks.end - blocks.begin) / 4;
      if (!step.multiply) return;
      work_ += step.multiply->m * step.multiply->n * step.multiply->k / kTermsPerElement;
      return;
    }
    work_ += step.call->elements;
    for (const size_t scratch : step.call->scratch) {
      work_ += program_.tiles[scratch].bytes / kFilledBytesPerElement;
    }
  }

  absl::StatusOr<int64_t> ReadIndex(const Core& core, int64_t offset) override {
    const DeviceTensor& tensor = program_.tensors[core.step->target];
    work_ += kElementsPerStep;
    if (tensor.role != v1::GlobalTensor::ROLE_INPUT) {
      traffic_[*tensor.region].reads.Add(
          {tensor.offset_bytes + offset * tensor.width, tensor.width, 1, tensor.width, kAnyParty});
      return 0;
    }
    const int64_t highest = HighestOf(tensor.dtype);
    const int64_t lowest = LowestOf(tensor.dtype);
    const Role role = model_.values[tensor.position].role;
    if (role.kind == Role::kGroupEnds) return inputs_[tensor.position](offset);
    const int64_t limit = role.kind == Role::kIndices ? std::min(role.extent, highest) : 0;
    if (limit < 1) return 0;
    return std::array{limit - 1, std::max(-limit, lowest), highest, lowest}[offset % 4];
  }

  Survey Finish(int64_t walk_work, bool sampled) {
    for (size_t i = 0; i < coverage_.size() && !sampled && survey_.verdict.ok(); ++i) {
      if (program_.regions[i].in_place_of) continue;
      survey_.verdict = coverage_[i].Check(program_.regions[i].bytes, program_.regions[i].name);
    }
    for (const Region& region : program_.regions) work_ += region.bytes / region.grain;
    survey_.data_work = static_cast<int64_t>(
        std::min<Wide>(work_ + walk_work / 8, std::numeric_limits<int64_t>::max() / 2));
    return survey_;
  }

 private:
  void CheckRaces(size_t region) {
    const Traffic& traffic = traffic_[region];
    if (traffic.writes.all().empty() || !survey_.verdict.ok()) return;
    std::vector<Access> hulls;
    Wide rows = 0;
    for (const StripeList* list : {&traffic.reads, &traffic.writes}) {
      for (const Stripes& each : list->all()) {
        hulls.push_back({each.begin, each.end(), each.core, list == &traffic.writes});
        rows += each.rows;
      }
    }
    if (!traffic.reads.complete() || !traffic.writes.complete()) survey_.races_checked = false;
    const std::string& name = program_.regions[region].name;
    if (FindRace(hulls, program_, name).ok()) return;
    if (rows > kMaxComparedRows) {
      survey_.races_checked = false;
      return;
    }
    std::vector<Access> accesses;
    for (const StripeList* list : {&traffic.reads, &traffic.writes}) {
      for (const Stripes& each : list->all()) {
        for (int64_t begin = each.begin; begin < each.end(); begin += each.pitch) {
          accesses.push_back({begin, begin + each.length, each.core, list == &traffic.writes});
        }
      }
    }
    survey_.verdict = FindRace(std::move(accesses), program_, name);
  }

  const Program& program_;
  const Model& model_;
  std::vector<Source> inputs_;
  std::vector<Traffic> traffic_;
  std::vector<Coverage> coverage_;
  Wide work_ = 0;
  Survey survey_;
};

}  // namespace

absl::StatusOr<Survey> SurveyRanges(Program& program, const Model& model,
                                    const WalkOptions& options) {
  Surveyor surveyor(program, model);
  TS_ASSIGN_OR_RETURN(const int64_t work, Walk(program, surveyor, options));
  return surveyor.Finish(work, options.sampled);
}

absl::Status BlameStore(Program& program, size_t region, int64_t byte, const absl::Status& fault) {
  Tripwire tripwire(program, region, byte, fault);
  const absl::Status found =
      Walk(program, tripwire, {std::numeric_limits<int64_t>::max()}).status();
  return absl::EndsWith(found.message(), fault.message()) ? found : fault;
}

}  // namespace tilesmith::replay
