#pragma once

#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/flags.h"

namespace tilesmith::server {

// The last TLS files that passed the checks, copied into memory. gRPC reloads whatever a path
// holds, and with a bad pair fails every handshake, so it is given these copies to watch.
class TlsFiles {
 public:
  // Checks the files now, and again at each reload interval. A later failure is logged.
  static absl::StatusOr<std::unique_ptr<TlsFiles>> Watch(const Flags& flags);

  // The key and its chain are one file, so that they change together.
  std::string identity_path() const { return identity_.path(); }
  std::string client_ca_path() const { return client_ca_.path(); }

 private:
  // A file with no name on any disk.
  class MemoryFile {
   public:
    MemoryFile();
    MemoryFile(const MemoryFile&) = delete;
    MemoryFile& operator=(const MemoryFile&) = delete;
    ~MemoryFile();

    std::string path() const;
    // Makes path() lead to the contents of `other`, at once.
    absl::Status Become(const MemoryFile& other) const;

   private:
    int descriptor_;
  };

  explicit TlsFiles(const Flags& flags);
  absl::Status Reload() const;

  std::string cert_source_;
  std::string key_source_;
  std::string client_ca_source_;
  MemoryFile identity_;
  MemoryFile client_ca_;
  std::jthread reloader_;
};

}  // namespace tilesmith::server
