#include "core/replay/launch.h"

#include <algorithm>
#include <set>
#include <vector>

#include "core/base/names.h"
#include "core/replay/fault.h"
#include "core/replay/number.h"

namespace tilesmith::replay {
namespace {

absl::Status DecodeFields(Launch& launch) {
  std::vector<uint8_t> rest(launch.plan.tiling_data().begin(), launch.plan.tiling_data().end());
  const int64_t size = std::ssize(rest);
  if (size != launch.variant.tiling_data_bytes()) {
    return Fault("tilingData has ", size, " B, but the variant's struct has ",
                 launch.variant.tiling_data_bytes());
  }
  int64_t end = 0;
  for (const v1::Field& field : launch.variant.fields()) {
    const absl::StatusOr<DType> dtype = ParseDType(field.type(), "type");
    if (!dtype.ok() || !IsInteger(*dtype)) return Fault("field ", field.name(), " is no integer");
    const int64_t width = BytesOf(*dtype);
    const int64_t count = std::max<int64_t>(field.count(), 1);
    if (field.offset() != RoundUp(end, width) || count > (size - field.offset()) / width) {
      return Fault("field ", field.name(), " at byte ", field.offset(),
                   " is not at its natural place in the struct of ", size, " B");
    }
    end = field.offset();
    for (int64_t i = 0; i < count; ++i, end += width) {
      const std::string name = count > 1 ? absl::StrCat(field.name(), "[", i, "]") : field.name();
      if (!launch.fields.emplace(name, Decode(*dtype, &rest[end])).second) {
        return Fault("field ", name, " is declared twice");
      }
      Encode(*dtype, 0, &rest[end]);
    }
  }
  const auto stray = std::ranges::find_if(rest, [](uint8_t byte) { return byte != 0; });
  if (stray != rest.end()) return Fault("padding byte ", stray - rest.begin(), " is not zero");

  const auto& listed = launch.plan.fields();
  if (launch.request.options().brief() && listed.empty()) return absl::OkStatus();
  for (const auto& [name, value] : launch.fields) {
    const auto found = listed.find(name);
    if (found == listed.end() || found->second != value) {
      return Fault("field ", name, " is ", value, " in tilingData, but ",
                   found == listed.end() ? "absent" : absl::StrCat(found->second), " in fields");
    }
  }
  if (listed.size() != launch.fields.size()) return Fault("fields names more than the struct has");
  return absl::OkStatus();
}

absl::Status CheckIdentity(const Launch& launch) {
  const v1::Plan& plan = launch.plan;
  const v1::Variant& variant = launch.variant;
  const v1::Options& options = launch.request.options();
  if (!plan.has_tiling_key() || plan.tiling_key() < 0 ||
      (variant.has_tiling_key() && plan.tiling_key() != variant.tiling_key()) ||
      (options.has_tiling_key() && plan.tiling_key() != options.tiling_key())) {
    return Fault("tilingKey ", plan.tiling_key(),
                 " is not the variant's, or not the one asked for");
  }
  if (plan.variant() != variant.name() || plan.fingerprint() != variant.fingerprint()) {
    return Fault("the plan is for variant ", plan.variant(), " with fingerprint ",
                 plan.fingerprint(), ", not ", variant.name(), " with ", variant.fingerprint());
  }
  const auto& compiled = options.fingerprints();
  if (!compiled.empty() && std::ranges::find(compiled, plan.fingerprint()) == compiled.end()) {
    return Fault("fingerprint ", plan.fingerprint(),
                 " is not among those that the caller compiled");
  }
  if (plan.block_dim() == 0 || variant.guard().empty()) return absl::OkStatus();
  Formulas formulas;
  Formulas::Names dims;
  for (const auto& [name, size] : launch.request.dims())
    dims[CppName(name)] = formulas.Constant(size);
  const absl::StatusOr<int64_t> allowed = formulas.ValueOf(variant.guard(), dims);
  TS_RETURN_IF_ERROR(Within(allowed.status(), "guard"));
  if (*allowed == 0) return Fault("the variant's guard, ", variant.guard(), ", does not hold");
  return absl::OkStatus();
}

absl::Status CheckCores(const Launch& launch) {
  // A block that uses any of the cube's scopes needs a cube core, whatever else it uses.
  const bool on_cube =
      launch.request.kernel().has_matmul() ||
      launch.variant.program().cores() != v1::Program::CORES_VECTOR ||
      std::ranges::any_of(launch.plan.occupancy(), [](const v1::Occupancy& occupancy) {
        return occupancy.scope() != v1::SCOPE_UB && occupancy.scope() != v1::SCOPE_GM;
      });
  int64_t cores = on_cube ? launch.chip.cube_cores : launch.chip.vector_cores;
  const int64_t asked = launch.request.options().max_cores();
  if (asked > 0) cores = std::min(cores, asked);
  const int64_t used = launch.plan.block_dim();
  if (!launch.plan.has_block_dim() || used < 0 || used > std::min<int64_t>(cores, 65535)) {
    return Fault("blockDim ", used, " is unset or beyond the ", cores, " cores allowed");
  }
  return absl::OkStatus();
}

absl::Status CheckOccupancy(const Launch& launch, const v1::Occupancy& occupancy) {
  const std::optional<int64_t> capacity = CapacityBytes(launch.chip, occupancy.scope());
  const int64_t used = occupancy.used_bytes();
  if (!occupancy.has_used_bytes() || used < 0) return Fault("usedBytes is unset or negative");
  if (capacity && occupancy.capacity_bytes() != *capacity) {
    return Fault("capacityBytes is ", occupancy.capacity_bytes(), ", but the chip has ", *capacity);
  }
  if (capacity && used > *capacity) return Fault(used, " B overflow the ", *capacity, " B it has");
  if (launch.request.options().brief() && occupancy.buffers().empty()) return absl::OkStatus();

  std::multimap<int64_t, const v1::Buffer*> by_offset;
  for (const v1::Buffer& buffer : occupancy.buffers()) by_offset.emplace(buffer.offset(), &buffer);
  int64_t end = 0;
  int64_t total = 0;
  for (const auto& [offset, buffer] : by_offset) {
    const Wide bytes = Wide{buffer->bytes()} * buffer->copies();
    if (bytes == 0) continue;
    if (buffer->bytes() < 0 || bytes < 0 || offset + bytes > used) {
      return Fault("buffer ", buffer->name(), " (", buffer->copies(), " x ", buffer->bytes(),
                   " B from byte ", offset, ") leaves the ", used, " B used");
    }
    if (offset < end) {
      return Fault("buffer ", buffer->name(), " overlaps another in bytes ", Range(offset, end));
    }
    end = offset + static_cast<int64_t>(bytes);
    total += static_cast<int64_t>(bytes);
  }
  if (total != used) return Fault("its buffers add up to ", total, " B, not ", used);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Launch> OpenLaunch(const v1::TileRequest& request, const Chip& chip,
                                  const v1::Variant& variant, const v1::Plan& plan) {
  Launch launch = {request, chip, variant, plan};
  TS_RETURN_IF_ERROR(CheckIdentity(launch));
  TS_RETURN_IF_ERROR(DecodeFields(launch));
  TS_RETURN_IF_ERROR(CheckCores(launch));
  std::set<v1::Scope> scopes;
  for (const v1::Occupancy& occupancy : plan.occupancy()) {
    if (occupancy.scope() == v1::SCOPE_UNSPECIFIED || !v1::Scope_IsValid(occupancy.scope()) ||
        !scopes.insert(occupancy.scope()).second) {
      return Fault("the occupancy lists a scope twice, or an unknown one");
    }
    TS_RETURN_IF_ERROR(
        Within(CheckOccupancy(launch, occupancy), "occupancy of ", ScopeName(occupancy.scope())));
  }
  if (plan.block_dim() == 0) return launch;
  TS_RETURN_IF_ERROR(CheckWorkspace(launch, UsedBytes(plan, v1::SCOPE_GM)));
  // Only in a caller's space may a field bear a variable's name and hold something else.
  if (request.kernel().has_space()) return launch;
  for (const auto& [name, value] : request.options().pin()) {
    const auto found = launch.fields.find(name);
    if (found != launch.fields.end() && found->second != value) {
      return Fault("field ", name, " is ", found->second, ", but is pinned to ", value);
    }
  }
  return launch;
}

int64_t UsedBytes(const v1::Plan& plan, v1::Scope scope) {
  for (const v1::Occupancy& occupancy : plan.occupancy()) {
    if (occupancy.scope() == scope) return occupancy.used_bytes();
  }
  return 0;
}

absl::Status CheckWorkspace(const Launch& launch, int64_t own_bytes) {
  if (launch.plan.workspace_bytes() < Wide{launch.chip.library_workspace_bytes} + own_bytes) {
    return Fault("workspaceBytes is ", launch.plan.workspace_bytes(), ", but the library needs ",
                 launch.chip.library_workspace_bytes, " B and the kernel ", own_bytes, " more");
  }
  return absl::OkStatus();
}

Formulas::Names BindDims(const v1::TileRequest& request, Formulas& formulas) {
  Formulas::Names names;
  for (const auto& [name, size] : request.dims()) names[name] = formulas.Constant(size);
  return names;
}

}  // namespace tilesmith::replay
