// What a compiled kernel asks of the emulator. The templates in kernel_operator.h only pack their
// arguments into these structs, so that kernels compile quickly.
#pragma once

#include <cstdint>

namespace tilesmith::emulator {

// As a default argument, this is the place of the call.
struct Site {
  explicit Site(int line_number = __builtin_LINE(), const char* file_name = __builtin_FILE())
      : line(line_number), file(file_name) {}
  int line;
  const char* file;
};

// clang-format off
enum class Type : uint8_t {
  kBool, kInt4, kInt8, kUint8, kInt16, kUint16, kInt32, kUint32, kInt64, kUint64,
  kHalf, kBfloat16, kFloat, kDouble,
};

enum class Op : uint8_t {
  kAdd, kSub, kMul, kDiv, kMax, kMin, kAnd, kOr,
  kAdds, kSubs, kMuls, kDivs, kMaxs, kMins, kAnds, kOrs, kLeakyRelu, kShiftLeft, kShiftRight,
  kExp, kLn, kSqrt, kRsqrt, kReciprocal, kAbs, kRelu, kNeg, kNot,
  kAxpy, kMulAddDst, kFusedMulAdd, kDuplicate, kCopy, kCast, kCompare, kCompares, kSelect,
  kWholeReduceSum, kWholeReduceMax, kWholeReduceMin,
  kBlockReduceSum, kBlockReduceMax, kBlockReduceMin,
  kBrcb, kCreateVecIndex, kGather, kGatherMask, kTranspose, kTransDataTo5HD, kSort32, kMrgSort,
  kDataCopy, kDataCopyPad,
  kErf, kSin, kCos, kTanh, kSigmoid, kSign, kFloor, kCeil, kPower, kCumSum, kBroadcast,
  kNd2Nz, kFill, kLoadData, kLoadDataWithTranspose, kMmad, kFixpipe,
};
// clang-format on

enum class Pipe : uint8_t { kS, kV, kMte2, kMte3, kMte1, kM, kFix, kAll };
inline constexpr int kPipes = static_cast<int>(Pipe::kAll);

// A flag goes from one pipe to another.
struct Event {
  Pipe from;
  Pipe to;
};

// A vector core has UB, and a cube core those after it.
enum class Scope : uint8_t { kNone, kGm, kUb, kL1, kL0A, kL0B, kL0C, kBias, kFixpipe };
inline constexpr int kScopes = static_cast<int>(Scope::kFixpipe) + 1;

struct Tensor {
  Type type = Type::kUint8;
  Scope scope = Scope::kNone;
  int64_t address = 0;
  // The buffer that the tensor came from. In GM, `begin` is any address in the allocation.
  int64_t begin = 0;
  int64_t end = 0;
  // The tensor's own size.
  int64_t bytes = 0;
};

// A tensor with strides in blocks, a scalar, or nothing.
struct Operand {
  Tensor tensor;
  int64_t block_stride = 1;
  int64_t repeat_stride = 8;
  enum class Kind : uint8_t { kTensor, kScalar, kAbsent } kind = Kind::kTensor;
  uint64_t scalar = 0;
};
inline constexpr Operand kAbsent = {{}, 1, 8, Operand::Kind::kAbsent};

// The lanes that a call covers: a count in all, or a mask and a number of repeats.
struct Extent {
  enum class Form : uint8_t { kCount, kLanes, kBits } form = Form::kCount;
  uint64_t low = 0;
  uint64_t high = 0;
  int64_t repeats = 1;
  // If false, the mask register stands in for `low` and `high`.
  bool sets_mask = true;
};

// These three are in the order of their counterparts in AscendC.
enum class Comparison : uint8_t { kLt, kGt, kEq, kLe, kGe, kNe };
enum class Selection : uint8_t { kSameBitsEachRepeat, kTensorScalar, kTensorTensor };
enum class Order : uint8_t { kValueIndex, kIndexValue, kValue, kIndex };

struct VectorCall {
  Site site;
  Op op;
  Extent extent;
  Operand dst;
  Operand a = kAbsent;
  Operand b = kAbsent;
  // A Rounding, Comparison, Selection or Order; whether ShiftRight rounds; Gather's base; or
  // whether GatherMask counts.
  int64_t mode = 0;
  // Select's bits, or the high-level calls' scratch.
  Operand extra = kAbsent;
};

struct CopyCall {
  Site site;
  Op op;
  Tensor dst;
  Tensor src;
  int64_t rows = 1;
  int64_t row_bytes = 0;
  // Whether the length was given in elements.
  bool by_count = false;
  // In blocks, except on the GM side of DataCopyPad.
  int64_t src_gap = 0;
  int64_t dst_gap = 0;
  bool fills = false;
  int64_t left_elements = 0;
  int64_t right_elements = 0;
  uint64_t fill = 0;
};

struct TransposeCall {
  Site site;
  Type type;
  // Sixteen addresses each.
  const uint64_t* dst;
  const uint64_t* src;
  bool dst_high;
  bool src_high;
  int64_t repeats;
  int64_t dst_stride;
  int64_t src_stride;
};

struct MergeCall {
  Site site;
  Tensor dst;
  // Four of each.
  const Tensor* lists;
  const uint16_t* lengths;
  bool stops_early;
  int valid_bits;
  int repeats;
};

// CumSum or Broadcast along `axis` of a result of `rows` × `columns`.
struct MatrixCall {
  Site site;
  Op op;
  Tensor dst;
  Tensor src;
  Tensor scratch;
  int64_t rows;
  int64_t columns;
  int axis;
  int64_t src_rows = rows;
  int64_t src_columns = columns;
  Operand last_row = kAbsent;
};

// The cores of each block. Only a mixed type has flags between cores.
struct KernelType {
  int cubes = 0;
  int vectors = 1;
  bool is_mixed = false;
};

// Where a core stands in its launch.
struct Position {
  int64_t index;
  int64_t blocks;
  bool is_cube;
  // How many cores of this kind a block has.
  int64_t ratio;
};

// The switches of a core's control register.
struct Saturation {
  // Whether a half or a bfloat16 result turns infinity into the largest number, and NaN into 0.
  bool floats;
  // If false, a cast to an integer keeps the low bits.
  bool casts = true;
};

// In emulator_cube_calls.h.
struct Nd2NzCall;
struct FillCall;
struct FractalRunCall;
struct FractalGridCall;
struct ImageCall;
struct MmadCall;
struct FixpipeCall;
struct FixpipeRegisters;

// A fault ends the run, so no call returns an error.
class Runtime {
 public:
  virtual void Launch(Site site, int64_t blocks, void (*kernel)(void*), void* closure) = 0;
  virtual void SetKernelType(Site site, KernelType type) = 0;
  virtual Position Locate(Site site) = 0;

  virtual void OpenPipe(Site site) = 0;
  virtual void ClosePipe() = 0;
  virtual void ResetState(Site site) = 0;
  virtual Tensor InitBuffer(Site site, Scope scope, int64_t bytes) = 0;
  virtual Tensor Slice(Site site, const Tensor& buffer, int64_t offset, int64_t bytes) = 0;
  virtual Tensor StaticTensor(Site site, Scope scope, Type type, int64_t address,
                              int64_t bytes) = 0;
  virtual int FreeEventId(Site site, Event event, bool take) = 0;
  virtual void ReleaseEventId(Site site, Event event, int id) = 0;
  // Returns the queue's number.
  virtual int InitQueue(Site site, Scope scope, Event filled, int depth, int copies,
                        int64_t bytes) = 0;
  virtual Tensor AllocTensor(Site site, int queue) = 0;
  virtual void EnQue(Site site, int queue, const Tensor& tensor) = 0;
  virtual Tensor DeQue(Site site, int queue) = 0;
  virtual void FreeTensor(Site site, int queue, const Tensor& tensor) = 0;

  virtual void SetFlag(Site site, Event event, int id) = 0;
  virtual void WaitFlag(Site site, Event event, int id) = 0;
  virtual void Barrier(Site site, Pipe pipe) = 0;
  virtual void SetCrossCoreFlag(Site site, int mode, Pipe pipe, int id) = 0;
  virtual void WaitCrossCoreFlag(Site site, int mode, Pipe pipe, int id) = 0;
  virtual void SyncAll(Site site, bool vector_cores_only) = 0;

  virtual uint64_t GetValue(Site site, const Tensor& element) = 0;
  virtual void SetValue(Site site, const Tensor& element, uint64_t bits) = 0;
  virtual void CleanCache(Site site, const Tensor& line, bool all_lines) = 0;

  virtual void SetCounterMode(Site site, bool counts) = 0;
  virtual void SetMask(Site site, Type type, const Extent& mask) = 0;
  virtual Saturation& SaturationOf(Site site) = 0;
  virtual void SetDeqScale(Site site, float scale) = 0;
  // Returns the number of elements that GatherMask kept.
  virtual uint64_t Vector(const VectorCall& call) = 0;
  virtual void Copy(const CopyCall& call) = 0;
  virtual void Transpose(const TransposeCall& call) = 0;
  virtual void Merge(const MergeCall& call) = 0;
  virtual void Matrix(const MatrixCall& call) = 0;

  virtual void Nd2Nz(const Nd2NzCall& call) = 0;
  virtual void Fill(const FillCall& call) = 0;
  virtual void LoadRun(const FractalRunCall& call) = 0;
  virtual void LoadGrid(const FractalGridCall& call) = 0;
  virtual void LoadImage(const ImageCall& call) = 0;
  virtual void Mmad(const MmadCall& call) = 0;
  virtual void Fixpipe(const FixpipeCall& call) = 0;
  virtual FixpipeRegisters& Registers(Site site) = 0;

 protected:
  ~Runtime() = default;
};

}  // namespace tilesmith::emulator
