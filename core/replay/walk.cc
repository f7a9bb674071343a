#include "core/replay/walk.h"

#include <algorithm>
#include <string>
#include <vector>

#include "core/replay/fault.h"
#include "core/replay/rules.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kStepWork = 2;
constexpr int64_t kTransferWork = 12;
constexpr int64_t kCallCheckWork = 400;
constexpr int64_t kAccessWork = 12;

class Walker {
 public:
  Walker(Program& program, Observer& observer, const WalkOptions& options)
      : program_(program),
        formulas_(program.formulas),
        observer_(observer),
        options_(options),
        work_(-formulas_.operators_evaluated()) {}

  absl::StatusOr<int64_t> Run() {
    Core fresh = {0, Pipes(TargetOf(program_.chip)), std::vector<int64_t>(program_.buffers.size())};
    for (const UbBuffer& buffer : program_.buffers) fresh.addresses.push_back(buffer.offset);
    std::vector<Core> cores(program_.cores, fresh);
    for (int64_t stage = 0; stage < std::ssize(program_.stages); ++stage) {
      for (int64_t index = 0; index < program_.cores; ++index) {
        core_ = &cores[index];
        core_->index = index;
        core_->stage = stage;
        formulas_.Set(program_.core_index, index);
        observer_.StartCore(*core_);
        TS_RETURN_IF_ERROR(RunSteps(program_.stages[stage]));
        core_->pipes.EndStage();
      }
      observer_.EndStage();
    }
    for (const Core& core : cores) {
      TS_RETURN_IF_ERROR(Within(core.pipes.CheckFlagsAreDown(), "at the end on core ", core.index));
    }
    return work_ + formulas_.operators_evaluated();
  }

 private:
  absl::Status Locate(const Step& step, const absl::Status& status) {
    std::string place = absl::StrCat(step.label, " on core ", core_->index);
    for (const Step* loop : loops_) {
      absl::StrAppend(&place, ", ", loop->name, " = ", formulas_.Evaluate(loop->variable));
    }
    return Within(status, place);
  }

  static absl::Status ArithmeticFault() {
    return Fault("an expression overflows or divides by zero");
  }

  absl::Status RunSteps(std::vector<Step>& steps) {
    for (Step& step : steps) {
      work_ += kStepWork;
      core_->step = &step;
      absl::Status status;
      switch (step.kind) {
        case v1::Step::kLoop:
        case v1::Step::kBranch:
          TS_RETURN_IF_ERROR(RunBlock(step));
          break;
        case v1::Step::kDefine:
        case v1::Step::kRead:
          status = Define(step);
          break;
        case v1::Step::kAdvance:
          Advance(step);
          break;
        case v1::Step::kLoad:
        case v1::Step::kStore:
        case v1::Step::kCall:
          status = Issue(step);
          break;
        case v1::Step::kSetFlag:
          if (!options_.sampled) status = core_->pipes.Set(step, IdOf(step.flag));
          break;
        case v1::Step::kWaitFlag:
          if (!options_.sampled) status = core_->pipes.Wait(step, IdOf(step.flag));
          break;
        case v1::Step::kBarrier:
          core_->pipes.Barrier(step.flag.source);
          break;
        case v1::Step::kMatrixLoad:
        case v1::Step::kMatrixClear:
        case v1::Step::kMatrixMove:
        case v1::Step::kMultiply:
        case v1::Step::kMatrixStore:
        case v1::Step::kSetCoreFlag:
        case v1::Step::kWaitCoreFlag:
        case v1::Step::KIND_NOT_SET:
          break;
      }
      if (!status.ok()) return Locate(step, status);
    }
    return absl::OkStatus();
  }

  absl::Status RunBlock(Step& step) {
    const int64_t begin = formulas_.Evaluate(step.first);
    const int64_t end = step.kind == v1::Step::kLoop ? formulas_.Evaluate(step.second) : 0;
    if (formulas_.faulted()) return Locate(step, ArithmeticFault());
    if (step.kind == v1::Step::kBranch) return begin != 0 ? RunSteps(step.body) : absl::OkStatus();
    loops_.push_back(&step);
    for (int64_t index = begin; index < end; ++index) {
      if (++work_ + formulas_.operators_evaluated() > options_.budget) {
        return absl::ResourceExhaustedError("the program is too long to replay");
      }
      if (options_.sampled && index == begin + Wide{2} && index < end - 2) index = end - 2;
      formulas_.Set(step.variable, index);
      TS_RETURN_IF_ERROR(RunSteps(step.body));
    }
    loops_.pop_back();
    return absl::OkStatus();
  }

  int64_t IdOf(const Flag& flag) const {
    return flag.first_id + (flag.queue ? core_->copies[*flag.queue] : 0);
  }

  void Advance(const Step& step) {
    observer_.Advance(step);
    const UbBuffer& queue = program_.buffers[step.target];
    int64_t& copy = core_->copies[step.target];
    copy = copy + 1 < queue.copies ? copy + 1 : 0;
    core_->addresses[step.target] = queue.offset + copy * queue.bytes;
  }

  absl::Status Define(const Step& step) {
    int64_t value = formulas_.Evaluate(step.first);
    if (formulas_.faulted()) return ArithmeticFault();
    if (step.kind == v1::Step::kRead) {
      const DeviceTensor& tensor = program_.tensors[step.target];
      if (value < 0 || value >= tensor.elements) {
        return Fault("element ", value, " is not among the ", tensor.elements, " of ", tensor.name);
      }
      TS_ASSIGN_OR_RETURN(value, observer_.ReadIndex(step, value));
    }
    formulas_.Set(step.variable, value);
    return absl::OkStatus();
  }

  absl::Status CheckRaces(const Step& step) {
    core_->pipes.Issue(step.call              ? kVectorPipe
                       : step.transfer->store ? kStorePipe
                                              : kLoadPipe,
                       step);
    for (const Blocks& blocks : step.footprint) {
      work_ += kAccessWork;
      const int64_t start = core_->addresses[blocks.buffer];
      TS_RETURN_IF_ERROR(
          core_->pipes.Access(start + blocks.begin, start + blocks.end, blocks.writes));
    }
    return absl::OkStatus();
  }

  absl::Status Issue(Step& step) {
    // Most steps have the same numbers turn after turn, and need no second check.
    for (size_t i = 0; i < step.variables.size(); ++i) {
      const int64_t value = formulas_.Evaluate(step.variables[i]);
      if (value != step.seen[i]) step.checked = false;
      step.seen[i] = value;
    }
    if (!step.checked) TS_RETURN_IF_ERROR(Check(step));
    step.checked = true;
    if (step.skipped) return absl::OkStatus();
    if (!options_.sampled) TS_RETURN_IF_ERROR(CheckRaces(step));
    if (step.call) {
      observer_.Execute(step);
      return absl::OkStatus();
    }
    work_ += kTransferWork;
    return observer_.Move(step);
  }

  absl::Status Check(Step& step) {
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
    if (least < 0) return Fault("it has an extent of ", least);
    if (step.skipped) return absl::OkStatus();
    step.footprint.clear();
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
  Core* core_ = nullptr;
  std::vector<const Step*> loops_;
};

}  // namespace

absl::StatusOr<int64_t> Walk(Program& program, Observer& observer, const WalkOptions& options) {
  return Walker(program, observer, options).Run();
}

}  // namespace tilesmith::replay
