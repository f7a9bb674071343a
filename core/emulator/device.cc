// Sends each of a kernel's calls to the core that is running.
#include "core/emulator/device.h"

#include <cstdint>
#include <functional>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "core/emulator/calls.h"
#include "core/emulator/cube.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"
#include "core/emulator/scheduler.h"

namespace tilesmith::emulator {
namespace {

constexpr int64_t kMostBlocks = 65535;

class Device final : public Runtime {
 public:
  explicit Device(Machine& machine) : machine_(machine) {}

  void Launch(Site site, int64_t blocks, void (*kernel)(void*), void* closure) override {
    if (scheduler_ != nullptr)
      Enter(site, "a launch").core.Fail(FaultKind::kResource, "cannot be made from a kernel");
    if (blocks < 1 || blocks > kMostBlocks) {
      machine_.Fail(
          FaultKind::kRange, site, {},
          absl::StrCat("the launch has ", blocks, " blocks, outside [1, ", kMostBlocks, "]"));
    }
    machine_.report->MoveTo(site);
    Scheduler scheduler(machine_, blocks, [=] { kernel(closure); });
    scheduler_ = &scheduler;
    scheduler.Run();
    scheduler_ = nullptr;
  }
  void SetKernelType(Site site, KernelType type) override {
    Enter(site, "a kernel");
    scheduler_->SetType(type);
  }
  Position Locate(Site site) override {
    const CoreId core = Enter(site, "GetBlockIdx").core.id();
    const Grid& grid = scheduler_->grid();
    return {core.index, grid.blocks, core.is_cube, core.is_cube ? 1 : grid.type.vectors};
  }

  void OpenPipe(Site site) override { Enter(site, "TPipe").tpipe.Open(); }
  void ClosePipe() override { Enter(machine_.report->site, "~TPipe").tpipe.Close(); }
  void ResetState(Site site) override { Enter(site, "InitSocState").tpipe.ResetState(); }
  Tensor InitBuffer(Site site, Scope scope, int64_t bytes) override {
    return Enter(site, "InitBuffer").tpipe.InitBuffer(scope, bytes);
  }
  Tensor Slice(Site site, const Tensor& buffer, int64_t offset, int64_t bytes) override {
    return Enter(site, "TBuf::Get").tpipe.Slice(buffer, offset, bytes);
  }
  Tensor StaticTensor(Site site, Scope scope, Type type, int64_t address, int64_t bytes) override {
    return Enter(site, "LocalTensor").tpipe.StaticTensor(scope, type, address, bytes);
  }
  int FreeEventId(Site site, Event event, bool take) override {
    return Enter(site, take ? "AllocEventID" : "FetchEventID").tpipe.FreeEventId(event, take);
  }
  void ReleaseEventId(Site site, Event event, int id) override {
    Enter(site, "ReleaseEventID").tpipe.ReleaseEventId(event, id);
  }
  int InitQueue(Site site, Scope scope, Event filled, int depth, int copies,
                int64_t bytes) override {
    return Enter(site, "InitBuffer").tpipe.InitQueue(scope, filled, depth, copies, bytes);
  }
  Tensor AllocTensor(Site site, int queue) override {
    return Enter(site, "AllocTensor").tpipe.AllocTensor(queue);
  }
  void EnQue(Site site, int queue, const Tensor& tensor) override {
    Enter(site, "EnQue").tpipe.EnQue(queue, tensor);
  }
  Tensor DeQue(Site site, int queue) override { return Enter(site, "DeQue").tpipe.DeQue(queue); }
  void FreeTensor(Site site, int queue, const Tensor& tensor) override {
    Enter(site, "FreeTensor").tpipe.FreeTensor(queue, tensor);
  }

  void SetFlag(Site site, Event event, int id) override {
    Enter(site, "SetFlag").core.SetFlag(event, id);
  }
  void WaitFlag(Site site, Event event, int id) override {
    Enter(site, "WaitFlag").core.WaitFlag(event, id);
  }
  void Barrier(Site site, Pipe pipe) override { Enter(site, "PipeBarrier").core.Barrier(pipe); }
  void SetCrossCoreFlag(Site site, int mode, Pipe pipe, int id) override {
    Enter(site, "CrossCoreSetFlag");
    scheduler_->SetFlag(mode, pipe, id);
  }
  void WaitCrossCoreFlag(Site site, int mode, Pipe pipe, int id) override {
    Enter(site, "CrossCoreWaitFlag");
    scheduler_->WaitFlag(mode, pipe, id);
  }
  void SyncAll(Site site, bool vector_cores_only) override {
    Enter(site, "SyncAll");
    scheduler_->SyncAll(vector_cores_only);
  }

  uint64_t GetValue(Site site, const Tensor& element) override {
    return Enter(site, "GetValue").scalar_unit.GetValue(element);
  }
  void SetValue(Site site, const Tensor& element, uint64_t bits) override {
    Enter(site, "SetValue").scalar_unit.SetValue(element, bits);
  }
  void CleanCache(Site site, const Tensor& line, bool all_lines) override {
    Enter(site, "DataCacheCleanAndInvalid").scalar_unit.Clean(line, all_lines);
  }

  void SetCounterMode(Site site, bool counts) override {
    Enter(site, "SetMaskCount").core.mask.counts = counts;
  }
  void SetMask(Site site, Type type, const Extent& mask) override {
    SetMaskRegister(Enter(site, "SetVectorMask").core, SizeOf(type), mask);
  }
  Saturation& SaturationOf(Site site) override {
    return Enter(site, "a saturation switch").core.saturation;
  }
  void SetDeqScale(Site site, float scale) override {
    Enter(site, "SetDeqScale").core.deq_scale = scale;
  }
  uint64_t Vector(const VectorCall& call) override;
  void Copy(const CopyCall& call) override {
    Task& task = Enter(call.site, call.op);
    task.scalar_unit.CheckNotDirty(call.src);
    RunCopy(task.core, call);
  }
  void Transpose(const TransposeCall& call) override {
    Task& task = Enter(call.site, Op::kTransDataTo5HD);
    RunTransDataTo5HD(task.core, task.tpipe, call);
  }
  void Merge(const MergeCall& call) override {
    RunMrgSort(Enter(call.site, Op::kMrgSort).core, call);
  }
  void Matrix(const MatrixCall& call) override {
    (call.op == Op::kCumSum ? RunCumSum : RunBroadcast)(Enter(call.site, call.op).core, call);
  }

  void Nd2Nz(const Nd2NzCall& call) override {
    Task& task = Enter(call.site, Op::kNd2Nz);
    task.scalar_unit.CheckNotDirty(call.src);
    RunNd2Nz(task.core, call);
  }
  void Fill(const FillCall& call) override { RunFill(Enter(call.site, Op::kFill).core, call); }
  void LoadRun(const FractalRunCall& call) override {
    const bool squares = call.form == FractalRunCall::Form::kSquares;
    RunLoadData(Enter(call.site, squares ? Op::kLoadDataWithTranspose : Op::kLoadData).core, call);
  }
  void LoadGrid(const FractalGridCall& call) override {
    RunLoadData(Enter(call.site, Op::kLoadData).core, call);
  }
  void LoadImage(const ImageCall& call) override {
    RunLoadData(Enter(call.site, Op::kLoadData).core, call);
  }
  void Mmad(const MmadCall& call) override { RunMmad(Enter(call.site, Op::kMmad).core, call); }
  void Fixpipe(const FixpipeCall& call) override {
    RunFixpipe(Enter(call.site, call.op).core, call);
  }
  FixpipeRegisters& Registers(Site site) override {
    return Enter(site, "a setting of Fixpipe").core.fixpipe;
  }

 private:
  Task& Enter(Site site, absl::string_view name) const {
    if (scheduler_ == nullptr)
      machine_.Fail(FaultKind::kResource, site, {},
                    absl::StrCat(name, " is called outside a launch"));
    scheduler_->running().core.Enter(site, name);
    return scheduler_->running();
  }
  Task& Enter(Site site, Op op) const { return Enter(site, InstructionOf(op).name); }

  Machine& machine_;
  Scheduler* scheduler_ = nullptr;
};

uint64_t Device::Vector(const VectorCall& call) {
  using enum Op;
  Task& task = Enter(call.site, call.op);
  Core& core = task.core;
  // clang-format off
  switch (call.op) {
    case kAdd: case kSub: case kMul: case kDiv: case kMax: case kMin: case kAnd: case kOr:
    case kAdds: case kSubs: case kMuls: case kDivs: case kMaxs: case kMins: case kAnds: case kOrs:
    case kLeakyRelu: case kShiftLeft: case kShiftRight: case kExp: case kLn: case kSqrt:
    case kRsqrt: case kReciprocal: case kAbs: case kRelu: case kNeg: case kNot: case kAxpy:
    case kMulAddDst: case kFusedMulAdd: case kDuplicate:
      RunElementwise(core, WithDenseStrides(call));
      break;
    case kCompare: case kCompares:
      RunCompare(core, call);
      break;
    case kSelect:
      if (static_cast<Selection>(call.mode) != Selection::kSameBitsEachRepeat)
        task.tpipe.CheckLibraryHasItsUb();
      RunSelect(core, call);
      break;
    case kWholeReduceSum: case kWholeReduceMax: case kWholeReduceMin:
      RunWholeReduce(core, call);
      break;
    case kBlockReduceSum: case kBlockReduceMax: case kBlockReduceMin:
      RunBlockReduce(core, call);
      break;
    case kSign: case kPower:
      task.tpipe.CheckLibraryHasItsUb();
      [[fallthrough]];
    case kErf: case kSin: case kCos: case kTanh: case kSigmoid: case kFloor: case kCeil:
      RunMath(core, call);
      break;
    case kCast: RunCast(core, WithDenseStrides(call)); break;
    case kCopy: RunVectorCopy(core, call); break;
    case kBrcb: RunBrcb(core, call); break;
    case kCreateVecIndex: RunCreateVecIndex(core, task.tpipe, call); break;
    case kGather: RunGather(core, call); break;
    case kGatherMask: return RunGatherMask(core, call);
    case kTranspose: RunTranspose(core, call); break;
    case kSort32: RunSort32(core, call); break;
    // These have calls of their own.
    case kTransDataTo5HD: case kMrgSort: case kDataCopy: case kDataCopyPad: case kCumSum:
    case kBroadcast: case kNd2Nz: case kFill: case kLoadData: case kLoadDataWithTranspose:
    case kMmad: case kFixpipe:
      break;
  }
  // clang-format on
  return 0;
}

}  // namespace

void WithDevice(Machine& machine, const std::function<void(Runtime&)>& host) {
  Device device(machine);
  host(device);
}

}  // namespace tilesmith::emulator
