#include "core/engine/request.h"

#include <memory>
#include <utility>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/engine/engine.h"
#include "google/protobuf/arena.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"

namespace tilesmith {
namespace {

// Gives the parser a block at a time, and ends the input once the message has grown too large. A
// few bytes on the wire can stand for hundreds in memory.
class MeteredInput final : public google::protobuf::io::CopyingInputStream {
 public:
  MeteredInput(absl::string_view bytes, const google::protobuf::Arena& arena, Hold& hold)
      : whole_bytes_(static_cast<int64_t>(bytes.size())),
        rest_(bytes),
        arena_(arena),
        hold_(hold) {}

  int Read(void* buffer, int size) override {
    if (!Check().ok()) return -1;
    const size_t count = rest_.copy(static_cast<char*>(buffer), size);
    rest_.remove_prefix(count);
    return static_cast<int>(count);
  }

  absl::Status Check() {
    const auto decoded_bytes = static_cast<int64_t>(arena_.SpaceAllocated());
    if (decoded_bytes > kMaxDecodedBytes) {
      return Refuse(v1::REASON_LIMIT, "request", "passes the limit of ", kMaxDecodedBytes,
                    " B once it is decoded; send fewer kernels or nodes at a time");
    }
    // Long strings lie outside the arena, and a kernel is encoded again for its key.
    status_.Update(hold_.Set(decoded_bytes + 2 * whole_bytes_));
    return status_;
  }

 private:
  const int64_t whole_bytes_;
  absl::string_view rest_;
  const google::protobuf::Arena& arena_;
  Hold& hold_;
  absl::Status status_;
};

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

absl::Status DecodeRequest(absl::string_view bytes, google::protobuf::Message& request,
                           Hold& hold) {
  MeteredInput input(bytes, *request.GetArena(), hold);
  google::protobuf::io::CopyingInputStreamAdaptor stream(&input);
  const bool parsed = request.ParseFromZeroCopyStream(&stream);
  TS_RETURN_IF_ERROR(input.Check());
  if (parsed) return absl::OkStatus();
  return Malformed("request", "is not a ", request.GetTypeName(),
                   " in Protobuf's wire form, with its strings in UTF-8");
}

absl::Status CheckReplySize(int64_t bytes, absl::string_view field, absl::string_view remedy) {
  if (bytes <= kMaxReplyBytes) return absl::OkStatus();
  return Refuse(v1::REASON_LIMIT, field, "the reply passes the limit of ", kMaxReplyBytes, " B; ",
                remedy);
}

}  // namespace tilesmith
