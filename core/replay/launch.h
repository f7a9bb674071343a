// What every kind of kernel has: a tiling struct, cores, occupancy and workspace.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "core/replay/formula.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::replay {

// A plan and its context, all of which must outlive it.
struct Launch {
  const v1::TileRequest& request;
  const Chip& chip;
  const v1::Variant& variant;
  const v1::Plan& plan;
  // Decoded from the plan's bytes, with arrays as "startX[0]".
  std::map<std::string, int64_t> fields;
};

// Decodes the struct, and checks the plan against its variant, the chip and the options.
absl::StatusOr<Launch> OpenLaunch(const v1::TileRequest& request, const Chip& chip,
                                  const v1::Variant& variant, const v1::Plan& plan);

// 0 for a scope that the plan does not list.
int64_t UsedBytes(const v1::Plan& plan, v1::Scope scope);

// That the plan's workspace holds the chip library's and `own_bytes` more.
absl::Status CheckWorkspace(const Launch& launch, int64_t own_bytes);

// The request's dims as constants of `formulas`.
Formulas::Names BindDims(const v1::TileRequest& request, Formulas& formulas);

}  // namespace tilesmith::replay
