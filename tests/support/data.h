#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "google/protobuf/struct.pb.h"

namespace tilesmith::test {

// The value, or an exception that fails the test with the status.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// `relative` is from the root of the repository.
std::filesystem::path SourcePath(const std::string& relative);
std::string ReadFile(const std::filesystem::path& path);

// The requests in examples/workloads, sorted.
std::vector<std::filesystem::path> WorkloadPaths();

// The lines of a file in tests/data/cases.
std::vector<google::protobuf::Struct> ReadCases(const std::string& name);

void MergeJson(const std::string& json, google::protobuf::Message& message);
void MergeText(const std::string& text, google::protobuf::Message& message);
std::string ToJson(const google::protobuf::Message& message);

template <typename Message>
Message FromJson(const std::string& json) {
  Message message;
  MergeJson(json, message);
  return message;
}

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  MergeText(text, message);
  return message;
}

}  // namespace tilesmith::test
