#pragma once

#include <cstdlib>

#include "google/protobuf/message.h"

namespace tilesmith {

// Keeps gRPC's and Protobuf's free-form lines off standard error, unless GRPC_VERBOSITY asks for
// them. For a program to call before any thread starts.
inline void SilenceLibraryLogs() {
  if (std::getenv("GRPC_VERBOSITY") != nullptr) return;
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/1);
  // Later releases log through Abseil, which that variable silences too.
#if GOOGLE_PROTOBUF_VERSION < 4022000
  static const google::protobuf::LogSilencer silencer;
#endif
}

}  // namespace tilesmith
