// All that Tilesmith knows of an architecture, as one table for each. No other code asks which
// architecture it is on, so a new one is a new table in target.cc.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "core/base/dtype.h"
#include "core/platform/chip.h"
#include "core/target/cube.h"

namespace tilesmith {

// UB is addressed in blocks, and one repeat of a vector instruction covers eight of them.
inline constexpr int64_t kBlockBytes = 32;
inline constexpr int64_t kRepeatBytes = 256;
inline constexpr int64_t kMaxRepeats = 255;
// The most that one operand of a call may span.
inline constexpr int64_t kMaxTileBytes = kMaxRepeats * kRepeatBytes;
inline constexpr int64_t kMaxRowsPerCopy = 4095;

// How the cores wait for one another between two stages.
enum class CoreBarrier : uint8_t {
  kHardware,
  kSoftware,  // It needs a block for each core in UB, and in device memory that starts as zeros.
  kNone,      // A kernel with several stages runs on one core.
};

struct CopyLimits {
  // The widest element that DataCopyPad takes. Wider ones move only in whole blocks.
  int64_t widest_padded_bytes = 0;
  // Of DataCopyPad, from one row's end to the next one's start.
  int64_t max_gm_gap_bytes = 0;
};

// docs/cost-model.md gives the source of each.
struct MemoryRates {
  // The sustained bandwidth, as a share of the platform file's.
  int64_t sustained_percent = 100;
  // How many vector cores share one AI core's path to L2.
  int64_t cores_per_path = 1;
  // To issue one copy instruction.
  int64_t copy_call_cycles = 0;
  // From a tile's first request to its last write, beyond the time that its bytes take.
  int64_t tile_latency_cycles = 0;
  // Bandwidth lost by each run of bytes that does not continue the one before.
  int64_t run_overhead_bytes = 0;
  // A run that starts or ends inside a block moves one more of these.
  int64_t line_bytes = 0;
  // To hand a kernel to its cores.
  int64_t launch_cycles = 0;
  int64_t launch_cycles_per_core = 0;
  // A core's first instructions, and the pages of its first load and store, miss every cache.
  int64_t cold_start_cycles = 0;
};

struct InstructionSet;

struct Target {
  int arch = 0;  // CANN's NpuArch.
  absl::string_view name;
  bool has_generator = false;

  const InstructionSet* instructions = nullptr;
  CopyLimits copies;
  // For each ordered pair of pipes.
  int event_ids = 0;
  // Whether a vector instruction waits by itself for those that it depends on.
  bool orders_vector_pipe = false;
  CoreBarrier core_barrier = CoreBarrier::kNone;
  // The top of a kernel's UB, which some of the vendor's calls overwrite.
  int64_t library_ub_bytes = 0;
  // Whether AutoFuse has kernels of another kind for it, which need less scratch. PlanCall gives
  // their rules.
  bool autofuse_works_in_registers = false;

  MemoryRates memory;
  // Nothing if products are not planned for it.
  std::optional<Cube> cube;
};

// The catalogue holds only chips whose architecture has a table.
const Target& TargetOf(const Chip& chip);

// Whether the chip moves `dtype` only with DataCopy, in whole blocks.
bool CopiesWholeBlocks(const Chip& chip, DType dtype);

}  // namespace tilesmith
