#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "tilesmith/v1/error.pb.h"

namespace tilesmith {

// A failure with the status code of `detail.reason()`, reading "field: subject: problem". Its
// detail holds `problem` too. Long text is cut, since gRPC drops a status whose trailers pass 8
// KiB.
absl::Status Refuse(const v1::ErrorDetail& detail, absl::string_view problem,
                    absl::string_view subject = {});

// `field` is the path in the request; the message says what is wrong and what to do.
template <typename... Parts>
absl::Status Refuse(v1::Reason reason, absl::string_view field, const Parts&... message) {
  v1::ErrorDetail detail;
  detail.set_reason(reason);
  detail.set_field(std::string(field));
  return Refuse(detail, absl::StrCat(message...));
}

template <typename... Parts>
absl::Status Malformed(absl::string_view field, const Parts&... message) {
  return Refuse(v1::REASON_MALFORMED, field, message...);
}

// A failure made by Refuse, with more text at the end of its problem.
absl::Status WithRemark(const absl::Status& failure, absl::string_view remark);

// The detail of a failure made by Refuse or FromProto; empty for any other.
v1::ErrorDetail DetailOf(const absl::Status& status);

v1::Error ToProto(const absl::Status& status);
absl::Status FromProto(const v1::Error& error);

}  // namespace tilesmith

#define TS_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status ts_status = (expression); !ts_status.ok()) return ts_status; \
  } while (false)

#define TS_JOIN_TOKENS(a, b) a##b
#define TS_JOIN(a, b) TS_JOIN_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define TS_ASSIGN_OR_RETURN(target, expression)                                           \
  auto TS_JOIN(ts_result_, __LINE__) = (expression);                                      \
  if (!TS_JOIN(ts_result_, __LINE__).ok()) return TS_JOIN(ts_result_, __LINE__).status(); \
  target = *std::move(TS_JOIN(ts_result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
