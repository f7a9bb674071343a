// Reads and checks the parts of a request that are not the kernel's own.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

using DimMap = google::protobuf::Map<std::string, int64_t>;

// A field from a later release may change what the request means.
absl::Status CheckAllKnown(const google::protobuf::Message& message, absl::string_view field);

// The same for the message's own fields, and not those inside them.
absl::Status CheckOwnFieldsKnown(const google::protobuf::Message& message, absl::string_view field);

// All of `request` but its platform, kernel and dims.
absl::Status CheckOptions(const v1::TileRequest& request);

absl::Status NegativeDim(const std::string& name, int64_t size);

// The sizes of `names`, in their order.
absl::StatusOr<std::vector<int64_t>> BindDims(const std::vector<std::string>& names,
                                              const DimMap& dims);

// The wire form of a TileRequest that holds just these two.
std::string EncodeKernelPart(const v1::Platform& platform, const v1::Kernel& kernel);

// The platform and kernel fields at the start of a TileRequest's wire form, where encoders put
// them. It does not look inside them.
absl::string_view LeadingKernelPart(absl::string_view request);

}  // namespace tilesmith
