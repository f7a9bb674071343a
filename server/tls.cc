#include "server/tls.h"

#include "core/base/error.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"

namespace tilesmith::server {

absl::StatusOr<Security> MakeSecurity(const Flags& flags, const Address& address) {
  if (flags.tls_cert.empty()) {
    if (address.loopback || flags.plaintext)
      return Security{.credentials = grpc::InsecureServerCredentials()};
    return Malformed("--listen", flags.listen,
                     " is not a loopback address; give --tls_cert and --tls_key, or --plaintext to "
                     "serve anyone on the network unencrypted");
  }
  TS_ASSIGN_OR_RETURN(std::unique_ptr<TlsFiles> files, TlsFiles::Watch(flags));
  constexpr unsigned kSecondsBetweenLooks = 1;
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          files->identity_path(), files->identity_path(),
          flags.tls_client_ca.empty() ? "" : files->client_ca_path(), kSecondsBetweenLooks));
  options.watch_identity_key_cert_pairs();
  if (!flags.tls_client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return Security{std::move(files), grpc::experimental::TlsServerCredentials(options)};
}

}  // namespace tilesmith::server
