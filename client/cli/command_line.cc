#include "client/cli/command_line.h"

#include <iostream>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "client/cli/table.h"
#include "client/library_logs.h"
#include "core/base/names.h"

namespace tilesmith::cli {
namespace {

int Fail(absl::string_view message, int exit_code) {
  std::cerr << "tilesmith: " << Printable(message) << "\n";
  return exit_code;
}

// An empty value is most often an unset shell variable. For --tls_ca, taking it as "none" would
// send the request in plaintext.
std::string HasValue(const std::string& text) {
  return text.empty() || text.starts_with("--") ? "needs a value" : "";
}

}  // namespace

Command& Command::Flag(const std::string& name, bool& target, const std::string& help) {
  app_->add_flag(name, target, help);
  return *this;
}

Command& Command::Text(const std::string& name, std::string& target, const std::string& help) {
  app_->add_option(name, target, help)->check(HasValue)->required(!absl::StartsWith(name, "-"));
  return *this;
}

Command& Command::RequiredText(const std::string& name, std::string& target,
                               const std::string& help) {
  app_->add_option(name, target, help)->check(HasValue)->required();
  return *this;
}

Command& Command::Count(const std::string& name, int64_t& target, const std::string& help) {
  const auto parse = [name, &target](const std::string& text) {
    if (!absl::SimpleAtoi(text, &target) || target < 1) {
      throw CLI::ValidationError(name, Quote(text) + " is not a whole number of 1 or more");
    }
  };
  app_->add_option_function<std::string>(name, parse, help)->type_name("N");
  return *this;
}

Command& Command::Bindings(const std::string& name,
                           google::protobuf::Map<std::string, int64_t>& target,
                           const std::string& help) {
  const auto parse = [name, &target](const std::vector<std::string>& bindings) {
    for (const std::string& binding : bindings) {
      const std::pair<std::string, std::string> sides =
          absl::StrSplit(binding, absl::MaxSplits('=', 1));
      if (sides.first.empty() || !absl::SimpleAtoi(sides.second, &target[sides.first])) {
        throw CLI::ValidationError(name, Quote(binding) + " is not NAME=INTEGER");
      }
    }
  };
  app_->add_option_function<std::vector<std::string>>(name, parse, help)
      ->type_name("NAME=N")
      ->allow_extra_args(false);
  return *this;
}

Command& Command::Ranges(const std::string& name,
                         google::protobuf::Map<std::string, v1::Range>& target,
                         const std::string& help) {
  const auto parse = [name, &target](const std::vector<std::string>& ranges) {
    using Halves = std::pair<std::string, std::string>;
    for (const std::string& range : ranges) {
      const Halves sides = absl::StrSplit(range, absl::MaxSplits('=', 1));
      const Halves ends = absl::StrSplit(sides.second, absl::MaxSplits(':', 1));
      const std::string& dim = sides.first;
      int64_t min = 0;
      int64_t max = 0;
      if (dim.empty() || !absl::SimpleAtoi(ends.first, &min) ||
          !absl::SimpleAtoi(ends.second, &max)) {
        throw CLI::ValidationError(name, Quote(range) + " is not DIM=MIN:MAX");
      }
      if (target.count(dim) > 0) {
        throw CLI::ValidationError(name,
                                   Quote(dim) + " is given twice; give one range for each dim");
      }
      target[dim].set_min(min);
      target[dim].set_max(max);
    }
  };
  app_->add_option_function<std::vector<std::string>>(name, parse, help)
      ->type_name("DIM=MIN:MAX")
      ->allow_extra_args(false);
  return *this;
}

struct CommandLine::Shared {
  void AddTo(CLI::App& app) {
    const auto add = [&](const std::string& name, std::string& target, const std::string& type,
                         const std::string& help) {
      return app.add_option(name, target, help)
          ->type_name(type)
          ->check(HasValue)
          ->group("Where to plan");
    };
    add("--platform_dir", platform_dir, "DIR", "Add the CANN .ini files in DIR to the chips");
    add("--server", server, "ADDRESS", "Ask this daemon instead of planning in process")
        ->envname("TILESMITH_SERVER");
    add("--timeout", timeout, "DURATION", "For each call to the server")->capture_default_str();
    app.add_flag("--fallback", fallback, "Plan in process if no server answers")
        ->group("Where to plan");
    app.add_flag("--tls", tls, "Use TLS; any of the options below implies it")
        ->group("Where to plan");
    add("--tls_ca", ca, "PEM", "Who signed the server's certificate")->envname("TILESMITH_TLS_CA");
    add("--tls_cert", cert, "PEM", "The client's certificate")->envname("TILESMITH_TLS_CERT");
    add("--tls_key", key, "PEM", "The client's private key")->envname("TILESMITH_TLS_KEY");
    add("--tls_server_name", server_name, "NAME", "The name in the server's certificate")
        ->envname("TILESMITH_TLS_SERVER_NAME");
  }

  absl::StatusOr<Session> Open(Source source) const {
    EngineOptions engine;
    if (!platform_dir.empty()) TS_RETURN_IF_ERROR(engine.catalogue.AddDirectory(platform_dir));
    for (const SkippedFile& file : engine.catalogue.skipped()) {
      std::cerr << "tilesmith: skipped " << Printable(file.name + ": " + file.reason) << "\n";
    }
    if (server.empty() && source != Source::kServer) {
      return Session{Client::InProcess(engine), engine.catalogue};
    }
    if (!platform_dir.empty() && !fallback && source != Source::kEitherAndReplay) {
      return absl::InvalidArgumentError(
          "--platform_dir cannot change a server's chips; give it to tilesmithd instead");
    }
    absl::Duration duration;
    if (!absl::ParseDuration(timeout, &duration)) {
      return absl::InvalidArgumentError("--timeout: " + Quote(timeout) +
                                        " is not a duration such as 500ms or 10s");
    }
    ClientOptions options{.timeout = absl::ToChronoMilliseconds(duration)};
    if (!server.empty()) options.target = server;
    if (tls || !(ca + cert + key + server_name).empty()) {
      options.tls = ClientTls{.ca = ca, .cert = cert, .key = key, .server_name = server_name};
    }
    if (fallback) options.fallback = engine;
    TS_ASSIGN_OR_RETURN(Client client, Client::Connect(std::move(options)));
    return Session{std::move(client), engine.catalogue};
  }

  std::string platform_dir;
  std::string server;
  std::string timeout = "10s";
  bool fallback = false;
  bool tls = false;
  std::string ca;
  std::string cert;
  std::string key;
  std::string server_name;
};

CommandLine::CommandLine(const std::string& version)
    : app_(std::make_unique<CLI::App>("Tiles kernels for Ascend NPUs.", "tilesmith")),
      shared_(std::make_unique<Shared>()) {
  app_->set_version_flag("--version", "tilesmith " + version);
  app_->require_subcommand(0, 1);
}

CommandLine::~CommandLine() = default;

Command CommandLine::Add(const std::string& name, const std::string& help, Action action,
                         Source source) {
  CLI::App* app = app_->add_subcommand(name, help);
  shared_->AddTo(*app);
  entries_.push_back({app, std::move(action), source});
  return Command(*app);
}

int CommandLine::Run(int argc, const char* const* argv) {
  try {
    app_->parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app_->exit(request);
  } catch (const CLI::ParseError& error) {
    return Fail(absl::StrCat(error.what(), "; see --help"), kExitUsage);
  }
  const auto entry = std::ranges::find_if(entries_, [](const Entry& e) { return e.app->parsed(); });
  if (entry == entries_.end()) {
    std::cerr << app_->help();
    return kExitUsage;
  }
  SilenceLibraryLogs();
  const absl::StatusOr<Session> session = shared_->Open(entry->source);
  if (!session.ok()) return Fail(session.status().message(), kExitUsage);
  const absl::StatusOr<int> exit_code = entry->action(*session);
  if (session->client.fallback_calls() > 0) {
    std::cerr << "tilesmith: no server answered, so this was planned in process\n";
  }
  if (!exit_code.ok()) {
    return Fail(exit_code.status().ToString(absl::StatusToStringMode::kWithNoExtraData),
                kExitFailure);
  }
  if (!std::cout.flush()) return Fail("cannot write to standard output", kExitFailure);
  return *exit_code;
}

}  // namespace tilesmith::cli
