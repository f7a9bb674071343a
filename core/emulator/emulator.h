// Compiles Ascend C with the host's compiler and runs it on an emulated chip.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace tilesmith::emulator {

// The value of __NPU_ARCH__: the 910B class, or the 950.
enum class Arch { k2201 = 2201, k3510 = 3510 };

struct Hardware {
  int64_t vector_cores = 48;
  int64_t cube_cores = 24;
  // What a kernel may allocate. Zero means what the manual gives for the architecture.
  int64_t ub_bytes = 0;
  int64_t l1_bytes = 0;
  int64_t l0a_bytes = 0;
  int64_t l0b_bytes = 0;
  int64_t l0c_bytes = 0;
  int64_t bt_bytes = 0;
  // Whether half and bfloat16 saturate until a kernel says otherwise. The manuals give both as the
  // default, so a kernel that needs infinities or NaN must set the mode.
  bool starts_saturating = false;
};

enum class Role {
  kInput,      // Read only.
  kOutput,     // Starts uninitialised, and every byte must be written.
  kInOut,      // Starts as `bytes`, and may be written.
  kWorkspace,  // Starts uninitialised, and may stay so.
};

// An allocation in device memory.
struct Buffer {
  std::string name;
  Role role = Role::kInput;
  std::string bytes;
  // The size of an output or a workspace, which then needs no `bytes`.
  int64_t size = 0;
  // Whether stores from one source line may hit the same bytes in any order, as those of a scatter
  // with repeated indices do. Any other access still races with each of them.
  bool stores_may_collide = false;
};

enum class FaultKind {
  kDType,
  kRoundMode,
  kAlignment,
  kRange,
  kPlacement,  // An operand is in the wrong memory, or a call on the wrong kind of core.
  kOverlap,
  kBounds,
  kUninitialised,
  kRace,
  kCache,     // The scalar unit's cache was not cleaned.
  kFlag,      // A flag was set twice, or left set.
  kResource,  // Misuse of TPipe, its buffers, its queues or its event ids.
  kDeadlock,
  kCrash,
};

// Such as "race".
std::string_view NameOf(FaultKind kind);

struct Fault {
  FaultKind kind = FaultKind::kCrash;
  std::string file;
  int line = 0;
  // The block index, or -1 if no core is to blame.
  int core = -1;
  bool on_cube = false;
  std::string message;

  // Such as "add.asc:31: race on core 2: Add reads ...".
  std::string ToString() const;
};

// The time that each pipe is busy, without its waits.
struct PipeCycles {
  double scalar = 0;
  double vector = 0;
  double mte2 = 0;
  double mte3 = 0;
  double mte1 = 0;
  double cube = 0;
  double fixpipe = 0;
};

struct Outcome {
  // The first fault, which ended the run. The rest is filled in only if there is none.
  std::optional<Fault> fault;
  // The buffers that were passed in, with the final bytes of outputs and in-outs.
  std::vector<Buffer> buffers;
  // For each physical vector core that ran, and for each cube core.
  std::vector<PipeCycles> cycles;
  std::vector<PipeCycles> cube_cycles;

  // Each pipe's most cycles on any core of that kind.
  PipeCycles Busiest() const;
  PipeCycles BusiestCube() const;
};

// Compiled kernels. Copies share the code. Thread-safe.
class Module {
 public:
  // `library` is what an earlier module's library() gave, in this release and for this `arch`.
  Module(std::string library, std::string_view file_name, Arch arch)
      : library_(std::make_shared<const std::string>(std::move(library))),
        file_name_(file_name),
        arch_(arch) {}

  const std::string& library() const { return *library_; }

  // Calls `extern "C" int entry(void* const* buffers, const void* arguments)`, which launches
  // kernels and returns 0. It runs in a child process, so a crash is only a fault. NOT_FOUND if
  // there is no such entry, INVALID_ARGUMENT if a function is declared but not defined, and
  // FAILED_PRECONDITION if it returns another value.
  absl::StatusOr<Outcome> Run(std::string_view entry, const Hardware& hardware,
                              std::vector<Buffer> buffers, std::string_view arguments = {}) const;

 private:
  // The bytes of a shared library. Only a run's process loads it, so that modules share no symbols
  // and none of their code runs in the caller's.
  std::shared_ptr<const std::string> library_;
  std::string file_name_;
  Arch arch_;
};

// Compiles `source` with $CXX, or else `c++`. Messages call it `file_name`. FAILED_PRECONDITION if
// the compiler cannot be started, and INVALID_ARGUMENT with its first error if it fails.
absl::StatusOr<Module> Compile(std::string_view source, std::string_view file_name, Arch arch);

}  // namespace tilesmith::emulator
