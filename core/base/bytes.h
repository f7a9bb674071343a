#pragma once

#include <string>

#include "core/base/error.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/message_lite.h"

namespace tilesmith {

// The wire form with maps sorted by key, so that equal messages give equal bytes.
inline std::string SerializeSorted(const google::protobuf::MessageLite& message) {
  std::string bytes(message.ByteSizeLong(), '\0');
  google::protobuf::io::ArrayOutputStream array(bytes.data(), static_cast<int>(bytes.size()));
  google::protobuf::io::CodedOutputStream stream(&array);
  stream.SetSerializationDeterministic(true);
  message.SerializeWithCachedSizes(&stream);
  stream.Trim();
  return bytes;
}

inline absl::Status Decode(absl::string_view bytes, google::protobuf::MessageLite& request) {
  if (request.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return absl::OkStatus();
  return Malformed("request", "is not a ", request.GetTypeName(),
                   " in Protobuf's wire form, with its strings in UTF-8");
}

}  // namespace tilesmith
