#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

namespace tilesmith::test {

// A real tilesmithd on a free loopback port, killed when this object or this process ends.
class Daemon {
 public:
  // Returns once it listens; throws if it does not start.
  explicit Daemon(std::vector<std::string> flags = {});
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon();

  const std::string& address() const { return address_; }

  void Signal(int signal) const;

  // Gives the exit code, or minus the signal that ended it.
  int Wait();

  // A figure of /proc/PID/status, such as "VmRSS".
  int64_t MemoryBytes(const std::string& name) const;

 private:
  pid_t pid_ = 0;
  std::FILE* log_ = nullptr;
  std::string address_;
};

}  // namespace tilesmith::test
