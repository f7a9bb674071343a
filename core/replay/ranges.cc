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

namespace tilesmith::replay {
namespace {

constexpr int64_t kMaxComparedRows = 4'000'000;
// Filling this many bytes of shadow costs about as much as computing one element.
constexpr int64_t kFilledBytesPerElement = 32;
constexpr int64_t kElementsPerStep = 8;

struct Traffic {
  StripeList reads;
  StripeList writes;
};

struct Access {
  int64_t begin;
  int64_t end;
  // The core that writes, or -1 for a read.
  int64_t writer;
};

// Of accesses that overlap, only reads, or writes by one core, can do without an order.
absl::Status FindRace(std::vector<Access> accesses, const std::string& name) {
  std::ranges::sort(accesses, {},
                    [](const Access& each) { return std::tie(each.begin, each.writer); });
  Access furthest = {0, 0, -1};
  for (const Access& access : accesses) {
    if (access.begin < furthest.end && access.writer != furthest.writer) {
      const auto [first, second] = std::minmax(access.writer, furthest.writer);
      return Fault("bytes ", Range(access.begin, std::min(access.end, furthest.end)), " of ", name,
                   " are written by core ", second, " and ",
                   first < 0 ? "read" : absl::StrCat("by core ", first), " in the same stage");
    }
    if (access.end > furthest.end) furthest = access;
  }
  return absl::OkStatus();
}

Stripes StripesOf(const Transfer& transfer, const DeviceTensor& tensor, int64_t core) {
  const int64_t pitch = transfer.rows > 1 ? transfer.tensor_pitch : transfer.row_elements;
  return {tensor.offset_bytes + transfer.tensor_offset * tensor.width,
          transfer.row_elements * tensor.width, transfer.rows, pitch * tensor.width, core};
}

// Fails at the store that writes one byte.
class Tripwire final : public Observer {
 public:
  Tripwire(const Program& program, size_t region, int64_t byte, absl::Status fault)
      : program_(program), region_(region), byte_(byte), fault_(std::move(fault)) {}

  absl::Status Move(const Step& step) override {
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
        traffic_(program.regions.size()),
        coverage_(model.outputs.size()) {}

  void StartCore(const Core& core) override {
    core_ = core.index;
    work_ += program_.ub_top / kFilledBytesPerElement;
  }

  void EndStage() override {
    for (size_t i = 0; i < traffic_.size(); ++i) {
      // Coverage finds two writers of an output.
      if (i == coverage_.size() || !traffic_[i].reads.all().empty()) CheckRaces(i);
      traffic_[i] = {};
    }
  }

  void Advance(const Step& step) override {
    work_ += program_.buffers[step.target].bytes / kFilledBytesPerElement;
  }

  absl::Status Move(const Step& step) override {
    const Transfer& transfer = *step.transfer;
    const DeviceTensor& tensor = program_.tensors[transfer.tensor];
    ++survey_.transfers;
    work_ += transfer.rows * (transfer.row_elements + 1) + kElementsPerStep;
    if (!tensor.region) return absl::OkStatus();
    const size_t region = *tensor.region;
    // Only a run with data can order these.
    if (program_.regions[region].in_place_of || (transfer.store && transfer.indexed)) {
      survey_.races_checked = false;
      return absl::OkStatus();
    }
    const Stripes stripes = StripesOf(transfer, tensor, core_);
    (transfer.store ? traffic_[region].writes : traffic_[region].reads).Add(stripes);
    if (transfer.store && region < coverage_.size()) coverage_[region].Add(stripes);
    return absl::OkStatus();
  }

  void Execute(const Step& step) override {
    ++survey_.calls;
    work_ += step.call->elements + kElementsPerStep;
    for (const size_t scratch : step.call->scratch) {
      work_ += program_.tiles[scratch].bytes / kFilledBytesPerElement;
    }
  }

  absl::StatusOr<int64_t> ReadIndex(const Step& step, int64_t offset) override {
    const DeviceTensor& tensor = program_.tensors[step.target];
    work_ += kElementsPerStep;
    if (tensor.role != v1::GlobalTensor::ROLE_INPUT) {
      traffic_[*tensor.region].reads.Add(
          {tensor.offset_bytes + offset * tensor.width, tensor.width, 1, tensor.width, core_});
      return 0;
    }
    const int64_t highest = HighestOf(tensor.dtype);
    const int64_t lowest = LowestOf(tensor.dtype);
    const int64_t limit = std::min(model_.values[tensor.position].index_limit, highest);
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
        hulls.push_back({each.begin, each.end(), list == &traffic.writes ? each.core : -1});
        rows += each.rows;
      }
    }
    if (!traffic.reads.complete() || !traffic.writes.complete()) survey_.races_checked = false;
    const std::string& name = program_.regions[region].name;
    if (FindRace(hulls, name).ok()) return;
    if (rows > kMaxComparedRows) {
      survey_.races_checked = false;
      return;
    }
    std::vector<Access> accesses;
    for (const StripeList* list : {&traffic.reads, &traffic.writes}) {
      for (const Stripes& each : list->all()) {
        for (int64_t begin = each.begin; begin < each.end(); begin += each.pitch) {
          accesses.push_back(
              {begin, begin + each.length, list == &traffic.writes ? each.core : -1});
        }
      }
    }
    survey_.verdict = FindRace(std::move(accesses), name);
  }

  const Program& program_;
  const Model& model_;
  std::vector<Traffic> traffic_;
  std::vector<Coverage> coverage_;
  int64_t core_ = 0;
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
