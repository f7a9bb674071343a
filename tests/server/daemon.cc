#include "tests/server/daemon.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace tilesmith::test {

Daemon::Daemon(std::vector<std::string> flags) {
  // Nobody reads the log after its first line, so calls must not fill the pipe.
  flags.insert(flags.begin(), {TILESMITHD, "--listen=127.0.0.1:0", "--log_calls=none"});
  std::vector<char*> argv;
  argv.reserve(flags.size() + 1);
  for (std::string& flag : flags) argv.push_back(flag.data());
  argv.push_back(nullptr);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDERR_FILENO);
    execv(argv[0], argv.data());
    _exit(127);
  }
  close(ends[1]);
  log_ = fdopen(ends[0], "r");

  std::array<char, 1024> line{};
  if (std::fgets(line.data(), line.size(), log_) == nullptr) {
    throw std::runtime_error("tilesmithd did not run");
  }
  const std::pair<std::string, std::string> halves = absl::StrSplit(line.data(), R"("address":")");
  address_ = halves.second.substr(0, halves.second.find('"'));
  if (address_.empty()) throw std::runtime_error(line.data());
}

Daemon::~Daemon() {
  Signal(SIGKILL);
  if (pid_ > 0) Wait();
  std::fclose(log_);
}

void Daemon::Signal(int signal) const {
  if (pid_ > 0) kill(pid_, signal);
}

int Daemon::Wait() {
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int64_t Daemon::MemoryBytes(const std::string& name) const {
  std::ifstream status(absl::StrCat("/proc/", pid_, "/status"));
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == name + ":" && status >> kibibytes) return kibibytes * 1024;
  }
  throw std::runtime_error("the daemon has no " + name);
}

}  // namespace tilesmith::test
