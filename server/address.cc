#include "server/address.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/error.h"
#include "core/base/names.h"

namespace tilesmith::server {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

absl::StatusOr<AddressList> LookUp(absl::string_view flag, absl::string_view host, int port) {
  const absl::string_view bare = absl::StripSuffix(absl::StripPrefix(host, "["), "]");
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int error =
      getaddrinfo(std::string(bare).c_str(), absl::StrCat(port).c_str(), &hints, &list);
  if (error != 0) return Malformed(flag, "cannot resolve ", Quote(host), ": ", gai_strerror(error));
  return AddressList(list, freeaddrinfo);
}

}  // namespace

std::string Address::WithPort(int bound_port) const { return absl::StrCat(host, ":", bound_port); }

absl::StatusOr<Address> ResolveAddress(absl::string_view flag, absl::string_view text) {
  Address address;
  const size_t colon = text.rfind(':');
  const absl::string_view host = text.substr(0, colon);
  if (colon == absl::string_view::npos || host.empty() ||
      absl::StrContains(host, ':') != (host.front() == '[') ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return Malformed(flag, Quote(text),
                     " is not HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051");
  }
  TS_ASSIGN_OR_RETURN(const AddressList list, LookUp(flag, host, address.port));
  const addrinfo* chosen = list.get();
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = list.get();

  std::array<char, NI_MAXHOST> numeric{};
  const int error = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, numeric.data(), numeric.size(),
                                nullptr, 0, NI_NUMERICHOST);
  if (error != 0) return Malformed(flag, "cannot resolve ", Quote(host), ": ", gai_strerror(error));
  address.host = numeric.data();
  if (chosen->ai_family == AF_INET6) address.host = absl::StrCat("[", address.host, "]");
  address.loopback = absl::StartsWith(address.host, "127.") || address.host == "[::1]";
  return address;
}

absl::Status ListenFailure(absl::string_view flag, const Address& address) {
  TS_ASSIGN_OR_RETURN(const AddressList list, LookUp(flag, address.host, address.port));
  const int probe = socket(list->ai_family, SOCK_STREAM, 0);
  const bool bound = probe >= 0 && bind(probe, list->ai_addr, list->ai_addrlen) == 0;
  const std::string reason = bound ? "" : ": " + std::generic_category().message(errno);
  if (probe >= 0) close(probe);
  return Malformed(flag, "cannot listen on ", address.WithPort(address.port), reason);
}

}  // namespace tilesmith::server
