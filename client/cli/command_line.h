#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/client.h"
#include "core/platform/catalogue.h"

namespace CLI {
class App;
}  // namespace CLI

namespace tilesmith::cli {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

// What the shared options select.
struct Session {
  // Remote with --server, else in process.
  Client client;
  // The built-in chips and those of --platform_dir: what plans are replayed on.
  Catalogue catalogue;
};

// Gives the exit code. A failure is printed as one line, and exits with kExitFailure.
using Action = std::function<absl::StatusOr<int>(const Session&)>;

// One subcommand. Each option's target must live until the action has run, so keep them in a struct
// that the action shares. A name without dashes is a required positional argument.
class Command {
 public:
  explicit Command(CLI::App& app) : app_(&app) {}

  Command& Flag(const std::string& name, bool& target, const std::string& help);
  Command& Text(const std::string& name, std::string& target, const std::string& help);
  Command& RequiredText(const std::string& name, std::string& target, const std::string& help);
  // Takes 1 or more.
  Command& Count(const std::string& name, int64_t& target, const std::string& help);
  // NAME=INTEGER, any number of times.
  Command& Bindings(const std::string& name, google::protobuf::Map<std::string, int64_t>& target,
                    const std::string& help);
  // NAME=MIN:MAX, any number of times.
  Command& Ranges(const std::string& name, google::protobuf::Map<std::string, v1::Range>& target,
                  const std::string& help);

 private:
  CLI::App* app_;
};

// Where a subcommand's answers come from.
enum class Source {
  kEither,
  // The same, and it reads Session::catalogue even with --server.
  kEitherAndReplay,
  // The default address stands in for a missing --server.
  kServer,
};

// The tilesmith command: subcommands that all take --server, the TLS options and --platform_dir.
class CommandLine {
 public:
  explicit CommandLine(const std::string& version);
  ~CommandLine();

  Command Add(const std::string& name, const std::string& help, Action action,
              Source source = Source::kEither);

  // Gives the exit code.
  int Run(int argc, const char* const* argv);

 private:
  struct Shared;
  struct Entry {
    CLI::App* app;
    Action action;
    Source source;
  };

  std::unique_ptr<CLI::App> app_;
  std::unique_ptr<Shared> shared_;
  std::vector<Entry> entries_;
};

}  // namespace tilesmith::cli
