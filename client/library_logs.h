#pragma once

#include <cstdlib>

#include "google/protobuf/message.h"

#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include "absl/log/globals.h"
#endif

namespace tilesmith {

// Keeps gRPC's and Protobuf's free-form lines off standard error, unless GRPC_VERBOSITY asks for
// them. For a program to call before any thread starts.
inline void SilenceLibraryLogs() {
  if (std::getenv("GRPC_VERBOSITY") != nullptr) return;
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/1);
#if GOOGLE_PROTOBUF_VERSION < 4022000
  static const google::protobuf::LogSilencer silencer;
#else
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kInfinity);
#endif
}

}  // namespace tilesmith
