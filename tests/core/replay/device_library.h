// Joins the replayer to the planner's table of device functions, which it may not include itself.
#pragma once

#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "core/replay/meaning.h"
#include "core/replay/verify.h"
#include "core/target/op_table.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::test {

// The other side's op of the same name. It throws if there is none.
replay::Op ReplayOp(Op op);
Op PlannerOp(replay::Op op);

// replay::Verify, and that each call has a device function and all that the function needs.
absl::StatusOr<replay::Report> VerifyWithLibrary(const v1::TileRequest& request, const Chip& chip,
                                                 const v1::Variant& variant, const v1::Plan& plan,
                                                 const replay::Effort& effort = {});

}  // namespace tilesmith::test
