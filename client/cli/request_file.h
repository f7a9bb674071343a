#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/command_line.h"
#include "google/protobuf/message.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::cli {

// Reads UTF-8 JSON or textproto from `path`, or from standard input if it is "-". An unknown field
// is refused by name.
absl::Status ReadRequest(const std::string& path, google::protobuf::Message& request);

// Indented proto3 JSON that ends in a newline.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message);

// A subcommand's FILE, with the options that edit it: --soc and --dim.
class RequestFile {
 public:
  void AddTo(Command& command);

  // For a request that has a platform and dims.
  template <typename Request>
  absl::StatusOr<Request> Read() const {
    Request request;
    TS_RETURN_IF_ERROR(ReadRequest(path_, request));
    TS_RETURN_IF_ERROR(CheckDimsAreNamedIn(request));
    if (!soc_.empty()) request.mutable_platform()->set_soc(soc_);
    for (const auto& dim : dims_) (*request.mutable_dims())[dim.first] = dim.second;
    return request;
  }

  // For a command that needs no dims. The file may also be a DescribeKernelRequest or a
  // GenerateKernelRequest.
  absl::StatusOr<v1::GenerateKernelRequest> ReadKernel() const;

 private:
  // A misspelt --dim would leave the file's own size in force.
  absl::Status CheckDimsAreNamedIn(const google::protobuf::Message& request) const;

  std::string path_;
  std::string soc_;
  google::protobuf::Map<std::string, int64_t> dims_;
};

}  // namespace tilesmith::cli
