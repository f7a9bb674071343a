#include "core/replay/walk.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/replay/core_flags.h"
#include "core/replay/fault.h"
#include "core/replay/history.h"
#include "core/replay/rules.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kStepWork = 2;
constexpr int64_t kTransferWork = 12;
constexpr int64_t kCallCheckWork = 400;
constexpr int64_t kAccessWork = 12;

// A list of steps that a core is in.
struct Frame {
  std::vector<Step>* steps = nullptr;
  size_t next = 0;
  // If they are a loop's: the loop, the turns that it has taken and its end.
  const Step* loop = nullptr;
  int64_t turns = 0;
  int64_t end = 0;
};

// A core with its place in the stage, so that it can stop at a wait and go on later.
struct Thread {
  Core core;
  std::vector<Frame> frames;
};

struct Group {
  Pipes pipes;
  std::vector<Thread> threads;
};

class Walker {
 public:
  Walker(Program& program, Observer& observer, const WalkOptions& options)
      : program_(program),
        formulas_(program.formulas),
        observer_(observer),
        options_(options),
        work_(-formulas_.operators_evaluated()) {}

  absl::StatusOr<int64_t> Run() {
    std::vector<Group> groups(program_.groups, Group{Pipes(program_.rules)});
    for (int64_t stage = 0; stage < std::ssize(program_.stages); ++stage) {
      for (int64_t place = 0; place < program_.groups; ++place) {
        StartStage(stage, place, groups[place]);
        TS_RETURN_IF_ERROR(RunGroup(groups[place]));
      }
      observer_.EndStage();
    }
    for (const Group& group : groups) {
      for (const auto& [core, frames] : group.threads) {
        TS_RETURN_IF_ERROR(Within(group.pipes.CheckFlagsAreDown(core.member), "at the end on ",
                                  program_.NameOf(core.id)));
      }
    }
    return work_ + formulas_.operators_evaluated();
  }

 private:
  void StartStage(int64_t stage, int64_t place, Group& group) {
    for (size_t i = group.threads.size(); i < program_.members.size(); ++i) {
      const Member member = program_.members[i];
      Core core = {member, program_.IndexOf(place, member), program_.IdOf(place, member)};
      core.pipes = &group.pipes;
      core.copies.resize(program_.buffers.size());
      for (const LocalBuffer& buffer : program_.buffers) core.addresses.push_back(buffer.offset);
      group.threads.push_back({core});
    }
    shares_memory_ = program_.stages[stage].shares_memory;
    for (auto& [core, frames] : group.threads) {
      core.stage = stage;
      core.party = shares_memory_ ? program_.IdOfGroup(place) : core.id;
      frames = {{&program_.stages[stage].steps[core.member]}};
      formulas_.Set(program_.core_indices[core.member], core.index);
      on_chip_[core.member].assign(program_.buffers.size(), History());
      observer_.StartCore(core);
    }
    in_regions_.assign(program_.regions.size(), History());
    pipes_ = &group.pipes;
  }

  absl::Status RunGroup(Group& group) {
    const auto unfinished = [](const Thread& thread) { return !thread.frames.empty(); };
    while (std::ranges::any_of(group.threads, unfinished)) {
      const int64_t before = work_;
      for (Thread& thread : group.threads) TS_RETURN_IF_ERROR(RunThread(thread));
      if (work_ == before && std::ranges::any_of(group.threads, unfinished)) return Deadlock(group);
    }
    group.pipes.EndStage();
    const Core& core = group.threads[0].core;
    if (program_.members.size() == 1) return absl::OkStatus();
    return Within(std::exchange(core_flags_, {}).CheckAllTaken(), "at the end of stages[",
                  core.stage, "] on ", program_.NameOf(core.party));
  }

  std::string Whereabouts(const Thread& thread) {
    std::string place =
        absl::StrCat(thread.core.step->label, " on ", program_.NameOf(thread.core.id));
    for (const Frame& frame : thread.frames) {
      if (frame.loop == nullptr) continue;
      absl::StrAppend(&place, ", ", frame.loop->name, " = ",
                      formulas_.Evaluate(frame.loop->variable));
    }
    return place;
  }

  absl::Status Deadlock(const Group& group) {
    std::vector<std::string> states;
    states.reserve(group.threads.size());
    for (const Thread& thread : group.threads) {
      states.push_back(thread.frames.empty()
                           ? absl::StrCat(program_.NameOf(thread.core.id), " has ended the stage")
                           : absl::StrCat(Whereabouts(thread), " waits"));
    }
    return Fault("deadlock: ", absl::StrJoin(states, "; "));
  }

  static absl::Status ArithmeticFault() {
    return Fault("an expression overflows or divides by zero");
  }

  // Until the stage ends, or the core must wait for another.
  absl::Status RunThread(Thread& thread) {
    Core& core = thread.core;
    while (!thread.frames.empty()) {
      Frame& frame = thread.frames.back();
      absl::Status status;
      if (frame.next == frame.steps->size()) {
        status = EndTurn(thread);
      } else {
        Step& step = (*frame.steps)[frame.next];
        core.step = &step;
        if (step.kind == v1::Step::kWaitCoreFlag && !options_.sampled &&
            !core_flags_.TryWait(*pipes_, core.member, step)) {
          break;
        }
        ++frame.next;
        work_ += kStepWork;
        status = RunStep(thread, step);
      }
      if (!status.ok()) return Within(status, Whereabouts(thread));
    }
    return absl::OkStatus();
  }

  absl::Status RunStep(Thread& thread, Step& step) {
    Core& core = thread.core;
    switch (step.kind) {
      case v1::Step::kLoop:
      case v1::Step::kBranch:
        return Enter(thread, step);
      case v1::Step::kDefine:
      case v1::Step::kRead:
        return Define(core, step);
      case v1::Step::kAdvance:
        Advance(core, step);
        break;
      case v1::Step::kLoad:
      case v1::Step::kStore:
      case v1::Step::kCall:
      case v1::Step::kMatrixLoad:
      case v1::Step::kMatrixClear:
      case v1::Step::kMatrixMove:
      case v1::Step::kMultiply:
      case v1::Step::kMatrixStore:
        return Issue(core, step);
      case v1::Step::kSetFlag:
        if (options_.sampled) break;
        return pipes_->Set(core.member, step, IdOf(core, step.flag));
      case v1::Step::kWaitFlag:
        if (options_.sampled) break;
        return pipes_->Wait(core.member, step, IdOf(core, step.flag));
      case v1::Step::kSetCoreFlag:
        if (options_.sampled) break;
        return core_flags_.Set(*pipes_, core.member, step);
      case v1::Step::kBarrier:
        pipes_->Barrier({core.member, step.flag.source});
        break;
      case v1::Step::kWaitCoreFlag:
      case v1::Step::KIND_NOT_SET:
        break;
    }
    return absl::OkStatus();
  }

  absl::Status Enter(Thread& thread, Step& step) {
    const bool is_loop = step.kind == v1::Step::kLoop;
    const int64_t first = formulas_.Evaluate(step.first);
    const int64_t end = is_loop ? formulas_.Evaluate(step.second) : 0;
    for (const Carried& each : step.carried) {
      formulas_.Set(each.variable, formulas_.Evaluate(each.initial));
    }
    if (formulas_.faulted()) return ArithmeticFault();
    if (is_loop ? first >= end : first == 0) return absl::OkStatus();
    formulas_.Set(step.variable, first);
    thread.frames.push_back({&step.body, 0, is_loop ? &step : nullptr, 0, end});
    return absl::OkStatus();
  }

  // After the last step of a list.
  absl::Status EndTurn(Thread& thread) {
    Frame& frame = thread.frames.back();
    if (frame.loop != nullptr) {
      const Step& loop = *(thread.core.step = frame.loop);
      if (++work_ + formulas_.operators_evaluated() > options_.budget) {
        return absl::ResourceExhaustedError("the program is too long to replay");
      }
      for (const Carried& each : loop.carried) {
        formulas_.Set(each.variable, formulas_.Evaluate(each.next));
      }
      if (formulas_.faulted()) return ArithmeticFault();
      int64_t index = formulas_.Evaluate(loop.variable) + 1;
      ++frame.turns;
      if (options_.sampled && frame.turns == (loop.carried.empty() ? 2 : 4)) {
        index = loop.carried.empty() ? std::max(index, frame.end - 2) : frame.end;
      }
      if (index < frame.end) {
        formulas_.Set(loop.variable, index);
        frame.next = 0;
        return absl::OkStatus();
      }
    }
    thread.frames.pop_back();
    return absl::OkStatus();
  }

  static int64_t IdOf(const Core& core, const Flag& flag) {
    return flag.first_id + (flag.queue ? core.copies[*flag.queue] : 0);
  }

  void Advance(Core& core, const Step& step) {
    observer_.Advance(core);
    const LocalBuffer& queue = program_.buffers[step.target];
    int64_t& copy = core.copies[step.target];
    copy = copy + 1 < queue.copies ? copy + 1 : 0;
    core.addresses[step.target] = queue.offset + copy * queue.bytes;
  }

  absl::Status Define(const Core& core, const Step& step) {
    const bool is_read = step.kind == v1::Step::kRead;
    const bool skipped = is_read && formulas_.Evaluate(step.second) == 0;
    int64_t value = skipped ? 0 : formulas_.Evaluate(step.first);
    if (formulas_.faulted()) return ArithmeticFault();
    if (is_read && !skipped) {
      const DeviceTensor& tensor = program_.tensors[step.target];
      if (value < 0 || value >= tensor.elements) {
        return Fault("element ", value, " is not among the ", tensor.elements, " of ", tensor.name);
      }
      TS_ASSIGN_OR_RETURN(value, observer_.ReadIndex(core, value));
    }
    formulas_.Set(step.variable, value);
    return absl::OkStatus();
  }

  absl::Status CheckRaces(const Core& core, const Step& step) {
    pipes_->Issue(core.member, step);
    for (const Blocks& blocks : step.footprint) {
      work_ += kAccessWork;
      const int64_t start = core.addresses[blocks.buffer];
      TS_RETURN_IF_ERROR(on_chip_[core.member][blocks.buffer].Access(
          *pipes_, start + blocks.begin, start + blocks.end, blocks.writes,
          program_.buffers[blocks.buffer].memory));
    }
    if (!step.transfer || step.transfer->indexed || !shares_memory_) return absl::OkStatus();
    const DeviceTensor& tensor = program_.tensors[step.transfer->tensor];
    if (!tensor.region) return absl::OkStatus();
    const Stripes stripes = StripesOf(*step.transfer, tensor, core.party);
    for (int64_t begin = stripes.begin; begin < stripes.end(); begin += stripes.pitch) {
      work_ += kAccessWork;
      TS_RETURN_IF_ERROR(in_regions_[*tensor.region].Access(
          *pipes_, begin, begin + stripes.length, step.transfer->store,
          tensor.role == v1::GlobalTensor::ROLE_WORKSPACE ? "workspace" : tensor.name.c_str()));
    }
    return absl::OkStatus();
  }

  absl::Status Issue(const Core& core, Step& step) {
    // Most steps have the same numbers turn after turn, and need no second check.
    for (size_t i = 0; i < step.variables.size(); ++i) {
      const int64_t value = formulas_.Evaluate(step.variables[i]);
      if (value != step.seen[i]) step.checked = false;
      step.seen[i] = value;
    }
    if (!step.checked) TS_RETURN_IF_ERROR(Check(core, step));
    step.checked = true;
    if (step.skipped) return absl::OkStatus();
    if (!options_.sampled) TS_RETURN_IF_ERROR(CheckRaces(core, step));
    if (!step.transfer) {
      observer_.Execute(core);
      return absl::OkStatus();
    }
    work_ += kTransferWork;
    return observer_.Move(core);
  }

  absl::Status Check(const Core& core, Step& step) {
    int64_t least = 1;
    step.skipped = false;
    for (const auto& [formula, value] : step.extents) {
      *value = formulas_.Evaluate(formula);
      least = std::min(least, *value);
      if (*value == 0) step.skipped = true;
    }
    for (const auto& [formula, value] : step.other_numbers) {
      if (!step.skipped) *value = formulas_.Evaluate(formula);
    }
    if (formulas_.faulted()) return ArithmeticFault();
    const bool on_cube = core.member == kCubeCore;
    if (least < (on_cube ? 1 : 0)) return Fault("it has an extent of ", least);
    if (step.skipped) return absl::OkStatus();
    step.footprint.clear();
    if (on_cube) return CheckCubeStep(program_, step);
    if (step.transfer) return CheckTransfer(program_, *step.transfer, step.footprint);
    work_ += kCallCheckWork;
    return CheckCall(program_, *step.call, step.footprint);
  }

  Program& program_;
  Formulas& formulas_;
  Observer& observer_;
  WalkOptions options_;
  // With the evaluator's running count, the work of this walk.
  int64_t work_;

  // Of the group and the stage in hand.
  bool shares_memory_ = false;
  Pipes* pipes_ = nullptr;
  CoreFlags core_flags_;
  // By core and buffer, and by region of device memory.
  std::array<std::vector<History>, kMemberCount> on_chip_;
  std::vector<History> in_regions_;
};

}  // namespace

absl::StatusOr<int64_t> Walk(Program& program, Observer& observer, const WalkOptions& options) {
  return Walker(program, observer, options).Run();
}

}  // namespace tilesmith::replay
