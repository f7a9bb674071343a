#include "server/tls_files.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <utility>

#include "client/files.h"
#include "core/base/error.h"
#include "server/log.h"

namespace tilesmith::server {
namespace {

absl::Status BadTlsFile(absl::string_view flag, const std::string& path, absl::string_view wanted) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return Malformed(flag, path, " is not ", wanted, " (", reason == nullptr ? "" : reason, ")");
}

absl::StatusOr<std::string> ReadTlsFile(absl::string_view flag, const std::string& path) {
  absl::StatusOr<std::string> text = path.empty() ? "" : ReadFile(path);
  if (!text.ok()) return Malformed(flag, text.status().message());
  return text;
}

}  // namespace

TlsFiles::MemoryFile::MemoryFile() : descriptor_(memfd_create("tls", MFD_CLOEXEC)) {}

TlsFiles::MemoryFile::~MemoryFile() { close(descriptor_); }

std::string TlsFiles::MemoryFile::path() const {
  return absl::StrCat("/proc/self/fd/", descriptor_);
}

absl::Status TlsFiles::MemoryFile::Become(const MemoryFile& other) const {
  if (dup3(other.descriptor_, descriptor_, O_CLOEXEC) >= 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot keep the TLS files in memory");
}

TlsFiles::TlsFiles(const Flags& flags)
    : cert_source_(flags.tls_cert),
      key_source_(flags.tls_key),
      client_ca_source_(flags.tls_client_ca) {}

// It checks the copies, since the sources may change again meanwhile.
absl::Status TlsFiles::Reload() const {
  TS_ASSIGN_OR_RETURN(const std::string cert, ReadTlsFile("--tls_cert", cert_source_));
  TS_ASSIGN_OR_RETURN(const std::string key, ReadTlsFile("--tls_key", key_source_));
  TS_ASSIGN_OR_RETURN(const std::string authority,
                      ReadTlsFile("--tls_client_ca", client_ca_source_));
  const MemoryFile identity;
  const MemoryFile client_ca;
  TS_RETURN_IF_ERROR(WriteFile(identity.path(), cert));
  TS_RETURN_IF_ERROR(WriteFile(client_ca.path(), authority));

  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_server_method()),
                                                             SSL_CTX_free);
  if (context == nullptr) return absl::InternalError("OpenSSL did not start");
  // Without this, an encrypted key makes OpenSSL wait for a password from the terminal.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context.get(), identity.path().c_str()) != 1) {
    return BadTlsFile("--tls_cert", cert_source_, "a usable PEM certificate");
  }
  if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context.get()))) < 0) {
    return Malformed("--tls_cert", cert_source_, " has expired; renew it");
  }
  TS_RETURN_IF_ERROR(WriteFile(identity.path(), absl::StrCat(cert, "\n", key == cert ? "" : key)));
  if (SSL_CTX_use_PrivateKey_file(context.get(), identity.path().c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return BadTlsFile("--tls_key", key_source_, "the unencrypted PEM key of --tls_cert");
  }
  if (!client_ca_source_.empty() &&
      SSL_CTX_load_verify_locations(context.get(), client_ca.path().c_str(), nullptr) != 1) {
    return BadTlsFile("--tls_client_ca", client_ca_source_, "a PEM certificate");
  }
  TS_RETURN_IF_ERROR(identity_.Become(identity));
  return client_ca_.Become(client_ca);
}

absl::StatusOr<std::unique_ptr<TlsFiles>> TlsFiles::Watch(const Flags& flags) {
  std::unique_ptr<TlsFiles> files(new TlsFiles(flags));
  TS_RETURN_IF_ERROR(files->Reload());
  files->reloader_ = std::jthread(
      [self = files.get(), interval = flags.tls_reload_interval](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any sleeper;
        while (!sleeper.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
          const absl::Status status = self->Reload();
          if (!status.ok())
            Log(Level::kError, "tls_reload_failed", {{"message", status.message()}});
        }
      });
  return files;
}

}  // namespace tilesmith::server
