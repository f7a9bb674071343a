// A variant's program with the plan's fields bound, its names resolved and its layout checked.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "core/replay/chip_rules.h"
#include "core/replay/coverage.h"
#include "core/replay/formula.h"
#include "core/replay/launch.h"
#include "core/replay/library.h"
#include "core/replay/model.h"
#include "core/replay/step.h"

namespace tilesmith::replay {

struct DeviceTensor {
  std::string name;
  v1::GlobalTensor::Role role = v1::GlobalTensor::ROLE_UNSPECIFIED;
  // Inputs and outputs: the place in the graph's list of them.
  size_t position = 0;
  // The place in Program::regions; none for an input, unless an output takes its memory.
  std::optional<size_t> region;
  DType dtype = DType::kUint8;
  int64_t width = 1;
  int64_t elements = 0;
  int64_t offset_bytes = 0;
};

// Device memory that a program may write: one output, or the whole workspace.
struct Region {
  std::string name;
  int64_t bytes = 0;
  // The narrowest element in it.
  int64_t grain = 8;
  // An output's dtype, and the input that it starts as if it is in place.
  DType dtype = DType::kUint8;
  std::optional<size_t> in_place_of;
};

struct LocalBuffer {
  std::string name;
  v1::LocalBuffer::Position position = v1::LocalBuffer::POSITION_UNSPECIFIED;
  v1::Scope scope = v1::SCOPE_UB;
  // The scope's name.
  std::string memory;
  int64_t offset = 0;
  int64_t bytes = 0;
  int64_t copies = 0;

  bool is_queue() const {
    return scope != v1::SCOPE_UB || position == v1::LocalBuffer::POSITION_VECIN ||
           position == v1::LocalBuffer::POSITION_VECOUT;
  }
};

struct LocalTile {
  std::string name;
  DType dtype = DType::kUint8;
  int64_t width = 1;
  size_t buffer = 0;
  int64_t offset = 0;
  int64_t bytes = 0;
  // In L1.
  int64_t rows = 0;
  int64_t columns = 0;
};

// A core's place in its group. A kernel with one kind of core has groups of one.
enum Member : uint8_t { kFirstVectorCore, kSecondVectorCore, kCubeCore };
inline constexpr std::array kMemberNames = {"first vector core", "second vector core", "cube core"};
inline constexpr size_t kMemberCount = kMemberNames.size();

struct Stage {
  // By member. Each has variables of its own, so that the cores of a group can take turns.
  std::array<std::vector<Step>, kMemberCount> steps;
  // Whether a cube core touches device memory in it, which flags may then order within its group.
  bool shares_memory = false;
};

struct Program {
  // Among the cores of its kind.
  int64_t IndexOf(int64_t group, Member member) const {
    return member == kCubeCore || members.size() == 1 ? group : 2 * group + member;
  }
  // Each core and each group has a number of its own, below id_count().
  int64_t IdOf(int64_t group, Member member) const {
    return (member == kCubeCore ? 2 * groups : 0) + IndexOf(group, member);
  }
  int64_t IdOfGroup(int64_t group) const { return 3 * groups + group; }
  int64_t id_count() const { return 4 * groups; }
  // Such as "core 3", "cube core 1" or "group 1".
  std::string NameOf(int64_t id) const;

  // The end of the last buffer of a scope that is not a reserve.
  int64_t TopOf(v1::Scope scope) const { return tops[scope]; }

  Chip chip;
  ChipRules rules;
  // blockDim, and the cores of each.
  int64_t groups = 0;
  std::vector<Member> members;
  Formulas formulas;
  std::array<Formulas::Id, kMemberCount> core_indices = {};
  std::vector<DeviceTensor> tensors;
  // The graph's outputs in order, then the workspace.
  std::vector<Region> regions;
  std::vector<LocalBuffer> buffers;
  std::vector<LocalTile> tiles;
  std::array<int64_t, v1::Scope_ARRAYSIZE> tops = {};
  int64_t reserved_bytes = 0;
  std::vector<Stage> stages;
};

// The bytes of its region that a transfer touches, for one that has passed its checks.
Stripes StripesOf(const Transfer& transfer, const DeviceTensor& tensor, int64_t party);

// For a plan that launches. Checks all that does not depend on the core or on a loop's index.
absl::StatusOr<Program> BindProgram(const Launch& launch, const Model& model,
                                    const DeviceLibrary& library = {});

}  // namespace tilesmith::replay
