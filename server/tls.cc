#include "server/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <system_error>

#include "core/base/error.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"

namespace tilesmith::server {
namespace {

absl::Status BadTlsFile(absl::string_view flag, const std::string& path, absl::string_view wanted) {
  const auto error = ERR_get_error();
  const char* reason = ERR_reason_error_string(error);
  if (ERR_GET_LIB(error) == ERR_LIB_SYS) {
    return Malformed(flag, "cannot read ", path, ": ",
                     std::generic_category().message(ERR_GET_REASON(error)));
  }
  return Malformed(flag, path, " is not ", wanted, " (", reason == nullptr ? "" : reason, ")");
}

// gRPC would start with bad files and then fail every handshake.
absl::Status CheckTlsFiles(const Flags& flags) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_server_method()),
                                                             SSL_CTX_free);
  if (context == nullptr) return absl::InternalError("OpenSSL did not start");
  // Without this, an encrypted key makes OpenSSL wait for a password from the terminal.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context.get(), flags.tls_cert.c_str()) != 1) {
    return BadTlsFile("--tls_cert", flags.tls_cert, "a usable PEM certificate");
  }
  if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context.get()))) < 0) {
    return Malformed("--tls_cert", flags.tls_cert, " has expired; renew it");
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), flags.tls_key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return BadTlsFile("--tls_key", flags.tls_key, "the unencrypted PEM key of --tls_cert");
  }
  if (!flags.tls_client_ca.empty() &&
      SSL_CTX_load_verify_locations(context.get(), flags.tls_client_ca.c_str(), nullptr) != 1) {
    return BadTlsFile("--tls_client_ca", flags.tls_client_ca, "a PEM certificate");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(const Flags& flags,
                                                                         const Address& address) {
  if (flags.tls_cert.empty()) {
    if (address.loopback || flags.plaintext) return grpc::InsecureServerCredentials();
    return Malformed("--listen", flags.listen,
                     " is not a loopback address; give --tls_cert and --tls_key, or --plaintext to "
                     "serve anyone on the network unencrypted");
  }
  TS_RETURN_IF_ERROR(CheckTlsFiles(flags));
  const auto interval = std::chrono::duration_cast<std::chrono::seconds>(flags.tls_reload_interval);
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          flags.tls_key, flags.tls_cert, flags.tls_client_ca, interval.count()));
  options.watch_identity_key_cert_pairs();
  if (!flags.tls_client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

}  // namespace tilesmith::server
