#include "core/base/error.h"

#include <string>

#include "absl/strings/cord.h"
#include "core/base/bytes.h"
#include "core/base/names.h"

namespace tilesmith {
namespace {

constexpr absl::string_view kDetailUrl = "type.googleapis.com/tilesmith.v1.ErrorDetail";
constexpr size_t kMaxMessageBytes = 1200;

absl::StatusCode CodeOf(v1::Reason reason) {
  switch (reason) {
    case v1::REASON_UNKNOWN_CHIP:
      return absl::StatusCode::kNotFound;
    case v1::REASON_DOES_NOT_FIT:
    case v1::REASON_UNSATISFIABLE:
    case v1::REASON_NO_COMPILED_VARIANT:
      return absl::StatusCode::kFailedPrecondition;
    case v1::REASON_OVERFLOW:
      return absl::StatusCode::kOutOfRange;
    case v1::REASON_UNSUPPORTED:
      return absl::StatusCode::kUnimplemented;
    case v1::REASON_BUDGET:
      return absl::StatusCode::kResourceExhausted;
    case v1::REASON_BUSY:
      return absl::StatusCode::kUnavailable;
    case v1::REASON_STOPPED:
      return absl::StatusCode::kCancelled;
    default:
      return absl::StatusCode::kInvalidArgument;
  }
}

absl::Status MakeFailure(const v1::ErrorDetail& detail, absl::string_view problem,
                         absl::string_view message) {
  absl::Status status(CodeOf(detail.reason()), Shorten(message, kMaxMessageBytes));
  v1::ErrorDetail whole = detail;
  whole.set_problem(Shorten(problem, kMaxMessageBytes));
  // Not Cord's constructor from a temporary string, which Clang 18 and later cannot find in a
  // library that g++ built.
  const std::string payload = SerializeSorted(whole);
  status.SetPayload(kDetailUrl, absl::Cord(payload));
  return status;
}

}  // namespace

absl::Status Refuse(const v1::ErrorDetail& detail, absl::string_view problem,
                    absl::string_view subject) {
  return MakeFailure(detail, problem,
                     absl::StrCat(detail.field(), detail.field().empty() ? "" : ": ", subject,
                                  subject.empty() ? "" : ": ", problem));
}

absl::Status WithRemark(const absl::Status& failure, absl::string_view remark) {
  const v1::ErrorDetail detail = DetailOf(failure);
  return MakeFailure(detail, absl::StrCat(detail.problem(), remark),
                     absl::StrCat(failure.message(), remark));
}

v1::ErrorDetail DetailOf(const absl::Status& status) {
  v1::ErrorDetail detail;
  const auto payload = status.GetPayload(kDetailUrl);
  if (payload && !detail.ParseFromString(std::string(*payload))) detail.Clear();
  return detail;
}

v1::Error ToProto(const absl::Status& status) {
  v1::Error error;
  error.set_code(static_cast<int>(status.code()));
  error.set_message(std::string(status.message()));
  status.ForEachPayload([&](absl::string_view url, const absl::Cord& payload) {
    google::protobuf::Any* detail = error.add_details();
    detail->set_type_url(std::string(url));
    detail->set_value(std::string(payload));
  });
  return error;
}

absl::Status FromProto(const v1::Error& error) {
  absl::Status status(static_cast<absl::StatusCode>(error.code()), error.message());
  for (const google::protobuf::Any& detail : error.details()) {
    status.SetPayload(detail.type_url(), absl::Cord(detail.value()));
  }
  return status;
}

}  // namespace tilesmith
