#include "server/flags.h"

#include <algorithm>
#include <map>
#include <thread>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace tilesmith::server {
namespace {

// An empty value is most often an unset shell variable. For --tls_client_ca, taking it as "none"
// would let everybody in.
CLI::Option* AddText(CLI::App& app, const std::string& name, std::string& target,
                     const std::string& type, const std::string& help) {
  const auto parse = [name, &target](const std::string& text) {
    if (text.empty() || text.starts_with("--")) throw CLI::ValidationError(name, "needs a value");
    target = text;
  };
  return app.add_option_function<std::string>(name, parse, help)
      ->type_name(type)
      ->default_str(target);
}

void AddNumber(CLI::App& app, const std::string& name, int64_t& target, int64_t least,
               const std::string& help) {
  const auto parse = [name, &target, least](const std::string& text) {
    if (!absl::SimpleAtoi(text, &target) || target < least) {
      throw CLI::ValidationError(
          name, absl::StrCat("'", text, "' is not a whole number of ", least, " or more"));
    }
  };
  app.add_option_function<std::string>(name, parse, help)
      ->type_name("N")
      ->default_str(absl::StrCat(target));
}

void AddDuration(CLI::App& app, const std::string& name, std::chrono::milliseconds& target,
                 absl::Duration least, const std::string& help) {
  const auto parse = [name, &target, least](const std::string& text) {
    absl::Duration duration;
    if (!absl::ParseDuration(text, &duration) || duration < least || duration > absl::Hours(24)) {
      throw CLI::ValidationError(
          name, absl::StrCat("'", text, "' is not a duration from ", absl::FormatDuration(least),
                             " to 24h, such as 5s or 2m"));
    }
    target = absl::ToChronoMilliseconds(duration);
  };
  app.add_option_function<std::string>(name, parse, help)
      ->type_name("DURATION")
      ->default_str(absl::FormatDuration(absl::FromChrono(target)));
}

}  // namespace

absl::StatusOr<std::optional<Flags>> ParseFlags(int argc, const char* const* argv) {
  Flags flags;
  CLI::App app("Serves tilesmith.v1.TilingService over gRPC.", "tilesmithd");
  app.set_version_flag("--version", "tilesmithd " TILESMITH_VERSION);
  app.option_defaults()->take_last();

  AddText(app, "--listen", flags.listen, "HOST:PORT", "Where to serve; port 0 picks a free one");
  auto* cert = AddText(app, "--tls_cert", flags.tls_cert, "PEM", "The server's certificate chain");
  auto* key = AddText(app, "--tls_key", flags.tls_key, "PEM", "Its private key");
  cert->needs(key);
  key->needs(cert);
  AddText(app, "--tls_client_ca", flags.tls_client_ca, "PEM", "Admit only clients that it signed")
      ->needs(cert);
  AddDuration(app, "--tls_reload_interval", flags.tls_reload_interval, absl::Seconds(1),
              "How often the TLS files are read again");
  app.add_flag("--plaintext", flags.plaintext, "Allow an address beyond loopback without TLS")
      ->excludes(cert);
  AddText(app, "--metrics_listen", flags.metrics_listen, "HOST:PORT", "Serve /metrics over HTTP");
  AddText(app, "--platform_dir", flags.platform_dir, "DIR", "Add the CANN .ini files in DIR");
  AddNumber(app, "--plan_cache_bytes", flags.engine.plan_cache_bytes, 0,
            "Bounds the cache of solved shapes; 0 turns it off");
  AddNumber(app, "--kernel_cache_bytes", flags.engine.kernel_cache_bytes, 0,
            "Bounds the cache of compiled kernels; 0 turns it off");
  // A container may see many more cores than its quota, so the default stays small.
  flags.engine.batch_threads = std::clamp(std::thread::hardware_concurrency(), 1U, 4U) - 1;
  AddNumber(app, "--batch_threads", flags.engine.batch_threads, 0,
            "Extra threads that all batches share");
  AddNumber(app, "--max_in_flight", flags.max_in_flight, 1,
            "Calls worked on at once; more get UNAVAILABLE");
  AddDuration(app, "--max_connection_age", flags.max_connection_age, absl::Seconds(1),
              "Clients then reconnect, and so find new replicas");
  AddDuration(app, "--drain_delay", flags.drain_delay, absl::ZeroDuration(),
              "After SIGTERM, how long to serve on while health is NOT_SERVING");
  AddDuration(app, "--drain_timeout", flags.drain_timeout, absl::ZeroDuration(),
              "After that, how long the calls in flight may take");
  const std::map<std::string, LogCalls> choices = {
      {"none", LogCalls::kNone}, {"failures", LogCalls::kFailures}, {"all", LogCalls::kAll}};
  std::string log_calls = "failures";
  AddText(app, "--log_calls", log_calls, "WHICH", "Which calls get a log line")
      ->check(CLI::IsMember(choices));

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::optional<Flags>();
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(absl::StrCat(error.what(), "; see --help"));
  }
  flags.log_calls = choices.at(log_calls);
  return std::optional(std::move(flags));
}

}  // namespace tilesmith::server
