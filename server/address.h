#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tilesmith::server {

// One numeric address to listen on.
struct Address {
  std::string WithPort(int bound_port) const;

  std::string host;  // IPv6 in brackets.
  int port = 0;      // 0 lets the system choose.
  bool loopback = false;
};

// Resolves HOST:PORT, which was given to `flag`. A name stands for its first address, IPv4 if it
// has one: gRPC would count one free address among several as success, and share a busy port.
absl::StatusOr<Address> ResolveAddress(absl::string_view flag, absl::string_view text);

// The failure to give when `address` could not be listened on, with the system's reason, which
// gRPC and the metrics server both keep to themselves.
absl::Status ListenFailure(absl::string_view flag, const Address& address);

}  // namespace tilesmith::server
