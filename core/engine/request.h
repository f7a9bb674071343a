// Reads and checks the parts of a request that are not the kernel's own.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/engine/memory_gate.h"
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

// Parses `bytes` into `request`, which is on an arena, and claims its memory as it grows.
absl::Status DecodeRequest(absl::string_view bytes, google::protobuf::Message& request, Hold& hold);

absl::Status CheckReplySize(int64_t bytes, absl::string_view field, absl::string_view remedy);

}  // namespace tilesmith
