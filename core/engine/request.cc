#include "core/engine/request.h"

#include <memory>
#include <utility>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"

namespace tilesmith {
namespace {

// The tag of a field that holds a message.
constexpr uint32_t TagOf(uint32_t field_number) { return field_number << 3U | 2U; }

constexpr uint32_t kPlatformTag = TagOf(v1::TileRequest::kPlatformFieldNumber);
constexpr uint32_t kKernelTag = TagOf(v1::TileRequest::kKernelFieldNumber);

absl::Status UnknownField(absl::string_view field) {
  return Malformed(field, "holds a field that this release does not know; upgrade the daemon");
}

}  // namespace

absl::Status CheckAllKnown(const google::protobuf::Message& message, absl::string_view field) {
  const std::unique_ptr<google::protobuf::Message> known(message.New());
  known->CopyFrom(message);
  known->DiscardUnknownFields();
  if (known->ByteSizeLong() == message.ByteSizeLong()) return absl::OkStatus();
  return UnknownField(field);
}

absl::Status CheckOwnFieldsKnown(const google::protobuf::Message& message,
                                 absl::string_view field) {
  if (message.GetReflection()->GetUnknownFields(message).empty()) return absl::OkStatus();
  return UnknownField(field);
}

absl::Status CheckOptions(const v1::TileRequest& request) {
  const v1::Options& options = request.options();
  TS_RETURN_IF_ERROR(CheckOwnFieldsKnown(request, "request"));
  TS_RETURN_IF_ERROR(CheckOwnFieldsKnown(options, "options"));
  for (const auto& [field, value] :
       {std::pair<const char*, int64_t>{"options.topK", options.top_k()},
        {"options.maxCores", options.max_cores()},
        {"options.maxTileElements", options.max_tile_elements()},
        {"options.tilingKey", options.tiling_key()}}) {
    if (value < 0) return Malformed(field, "is ", value, "; it must not be negative");
  }
  if (options.buffer_copies() < 0 || options.buffer_copies() > 2) {
    return Malformed("options.bufferCopies", "is ", options.buffer_copies(),
                     "; use 1 or 2, or leave it out");
  }
  TS_RETURN_IF_ERROR(CheckLimit(options.pin_size(), kMaxVariables, "pins", "options.pin"));
  TS_RETURN_IF_ERROR(CheckLimit(options.fingerprints_size(), kMaxSpaceItems, "fingerprints",
                                "options.fingerprints"));
  return CheckLimit(options.top_k(), kMaxTopK, "plans", "options.topK");
}

absl::Status NegativeDim(const std::string& name, int64_t size) {
  return Malformed("dims", Quote(name), " is ", size, "; a size is 0 or more");
}

absl::StatusOr<std::vector<int64_t>> BindDims(const std::vector<std::string>& names,
                                              const DimMap& dims) {
  std::vector<int64_t> sizes;
  sizes.reserve(names.size());
  for (const std::string& name : names) {
    const auto found = dims.find(name);
    if (found == dims.end()) return Malformed("dims", "has no size for ", Quote(name), "; add one");
    if (found->second < 0) return NegativeDim(name, found->second);
    sizes.push_back(found->second);
  }
  return sizes;
}

std::string EncodeKernelPart(const v1::Platform& platform, const v1::Kernel& kernel) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    const auto write = [&](uint32_t tag, const google::protobuf::Message& field) {
      stream.WriteTag(tag);
      stream.WriteVarint64(field.ByteSizeLong());
      field.SerializeWithCachedSizes(&stream);
    };
    write(kPlatformTag, platform);
    write(kKernelTag, kernel);
  }
  return bytes;
}

absl::string_view LeadingKernelPart(absl::string_view request) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(request.data()),
                                                static_cast<int>(request.size()));
  size_t end = 0;
  for (uint32_t tag = stream.ReadTag(); tag == kPlatformTag || tag == kKernelTag;
       tag = stream.ReadTag()) {
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size)) break;
    end = stream.CurrentPosition();
  }
  return request.substr(0, end);
}

}  // namespace tilesmith
