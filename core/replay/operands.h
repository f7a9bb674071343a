// Binds the steps that do work: transfers, calls and the cube's steps.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "core/replay/program.h"
#include "core/replay/steps.h"
#include "tilesmith/v1/program.pb.h"

namespace tilesmith::replay {

// What each needs to resolve its names. It fills in `step`, whose label it extends.
struct StepScope {
  const Declarations& declared;
  Program& program;
  Step& step;
};

absl::Status BindWork(const v1::Transfer& source, const StepScope& scope);
absl::Status BindWork(const v1::Call& source, const StepScope& scope);
absl::Status BindWork(const v1::MatrixLoad& source, const StepScope& scope);
absl::Status BindWork(const v1::MatrixMove& source, const StepScope& scope);
absl::Status BindWork(const v1::Multiply& source, const StepScope& scope);
absl::Status BindWork(const v1::MatrixStore& source, const StepScope& scope);
absl::Status BindClear(const std::string& tile, const StepScope& scope);

}  // namespace tilesmith::replay
