#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "grpcpp/security/server_credentials.h"
#include "server/address.h"
#include "server/flags.h"

namespace tilesmith::server {

// TLS if the flags name a certificate, whose files are checked now and read again as they change.
// Refuses plaintext beyond loopback without --plaintext.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(const Flags& flags,
                                                                         const Address& address);

}  // namespace tilesmith::server
