#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "grpcpp/security/server_credentials.h"
#include "server/address.h"
#include "server/flags.h"
#include "server/tls_files.h"

namespace tilesmith::server {

struct Security {
  std::unique_ptr<TlsFiles> files;  // Null for plaintext. It must outlive the server.
  std::shared_ptr<grpc::ServerCredentials> credentials;
};

// TLS if the flags name a certificate. Refuses plaintext beyond loopback without --plaintext.
absl::StatusOr<Security> MakeSecurity(const Flags& flags, const Address& address);

}  // namespace tilesmith::server
