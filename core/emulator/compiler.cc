// Turns a kernel's text into a shared library in a temporary folder.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/emulator/emulator.h"
#include "core/emulator/translate.h"

namespace tilesmith::emulator {
namespace {

constexpr auto kHeaders = std::to_array<std::pair<std::string_view, std::string_view>>({
#include "emulator_headers.inc"
});

bool WriteText(const std::string& path, std::string_view text) {
  std::ofstream file(path, std::ios::binary);
  return !(file << text).flush().fail();
}

// The log's first error. If that is in our headers, the user's line that led there comes first.
std::string FirstError(const std::string& log_path, const std::string& folder) {
  std::ifstream log(log_path);
  std::string error;
  std::string origin;
  std::string last;
  for (std::string line; std::getline(log, line); last = line) {
    const bool is_ours = line.starts_with(folder);
    if (!is_ours && (absl::StrContains(line, "required from here") ||
                     (origin.empty() && absl::StrContains(line, "requested here")))) {
      origin = line.substr(0, line.find(": ") + 2);
    } else if (error.empty() && absl::StrContains(line, "error")) {
      if (!is_ours) return line;
      error = line.substr(line.find("error"));
    }
    if (!error.empty() && !origin.empty()) break;
  }
  return error.empty() ? last : origin + error;
}

absl::Status RunCompiler(Arch arch, const std::string& folder) {
  const char* chosen = std::getenv("CXX");
  std::vector<std::string> words =
      absl::StrSplit(chosen != nullptr ? chosen : "", ' ', absl::SkipEmpty());
  if (words.empty()) words = {"c++"};
  // The library takes what little it needs of libc from the process that loads it, which makes
  // linking quick.
  words.insert(words.end(), {"-std=c++17",
                             "-O0",
                             "-pipe",
                             "-shared",
                             "-fPIC",
                             "-nodefaultlibs",
                             "-Wl,-Bsymbolic",
                             "-fno-exceptions",
                             "-fno-rtti",
                             "-fno-threadsafe-statics",
                             "-fno-strict-aliasing",
                             "-fno-asynchronous-unwind-tables",
                             "-Werror=narrowing",
                             "-Werror=return-type",
                             absl::StrCat("-D__NPU_ARCH__=", static_cast<int>(arch)),
                             "-I",
                             folder,
                             "-include",
                             folder + "/kernel_operator.h",
                             folder + "/kernel.cc",
                             "-o",
                             folder + "/kernel.so"});
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  // FirstError reads English.
  std::string locale = "LC_ALL=C";
  std::vector<char*> environment = {locale.data()};
  for (char** entry = environ; *entry != nullptr; ++entry)
    if (!std::string_view(*entry).starts_with("LC_ALL=")) environment.push_back(*entry);
  environment.push_back(nullptr);

  const std::string log = folder + "/log";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    return absl::FailedPreconditionError(absl::StrCat("cannot start the C++ compiler '", words[0],
                                                      "': ", std::strerror(error),
                                                      "; install g++ or set CXX"));
  }
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (status == 0) return absl::OkStatus();
  const std::string message = FirstError(log, folder);
  if (!message.empty()) return absl::InvalidArgumentError(message);
  return absl::FailedPreconditionError(
      absl::StrCat("the C++ compiler '", words[0], "' failed without a message"));
}

}  // namespace

absl::StatusOr<Module> Compile(std::string_view source, std::string_view file_name, Arch arch) {
  std::error_code ignored;
  std::string folder =
      std::filesystem::absolute(std::filesystem::temp_directory_path(ignored) / "tilesmith-XXXXXX");
  if (mkdtemp(folder.data()) == nullptr)
    return absl::ErrnoToStatus(errno, "cannot make a temporary folder");
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder, ignored); };

  bool written = WriteText(folder + "/kernel.cc",
                           absl::StrCat("#line 1 \"", absl::CEscape(std::string(file_name)), "\"\n",
                                        Translate(source), "\n"));
  for (const auto& [name, text] : kHeaders)
    written = written && WriteText(folder + "/" + std::string(name), text);
  if (!written) return absl::ErrnoToStatus(errno, absl::StrCat("cannot write to ", folder));
  if (absl::Status status = RunCompiler(arch, folder); !status.ok()) return status;

  std::ostringstream library;
  library << std::ifstream(folder + "/kernel.so", std::ios::binary).rdbuf();
  return Module(library.str(), file_name, arch);
}

}  // namespace tilesmith::emulator
