// The replay of each kind of kernel, once OpenLaunch has passed its plan.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/replay/launch.h"
#include "core/replay/model.h"
#include "core/replay/run.h"
#include "core/replay/verify.h"

namespace tilesmith::replay {

absl::StatusOr<Report> VerifyGraph(const Launch& launch, const Effort& effort,
                                   const DeviceLibrary& library);
absl::StatusOr<Report> VerifyPackV2(const Launch& launch, const Effort& effort);
absl::StatusOr<Report> VerifyMatmul(const Launch& launch, const Effort& effort);
absl::StatusOr<Report> VerifySpace(const Launch& launch);

absl::StatusOr<std::vector<HostTensor>> RunGraph(const Launch& launch,
                                                 absl::Span<const HostTensor> inputs);
absl::StatusOr<std::vector<HostTensor>> RunMatmul(const Launch& launch,
                                                  absl::Span<const HostTensor> inputs);

// Readers of `inputs`, which must outlive them. INVALID_ARGUMENT unless they have these types.
absl::StatusOr<std::vector<Source>> ReadersOf(absl::Span<const HostTensor> inputs,
                                              const std::vector<TensorType>& types);

}  // namespace tilesmith::replay
