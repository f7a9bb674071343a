#include "tests/support/data.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "google/protobuf/text_format.h"
#include "google/protobuf/util/json_util.h"

namespace tilesmith::test {

std::filesystem::path SourcePath(const std::string& relative) {
  return std::filesystem::path(TILESMITH_SOURCE_DIR) / relative;
}

std::string ReadFile(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

std::vector<std::filesystem::path> WorkloadPaths() {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(SourcePath("examples/workloads"))) {
    if (entry.path().extension() == ".json") paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<google::protobuf::Struct> ReadCases(const std::string& name) {
  std::vector<google::protobuf::Struct> cases;
  std::istringstream lines(ReadFile(SourcePath("tests/data/cases/" + name)));
  for (std::string line; std::getline(lines, line);) MergeJson(line, cases.emplace_back());
  if (cases.empty()) throw std::runtime_error(name + " has no cases");
  return cases;
}

void MergeJson(const std::string& json, google::protobuf::Message& message) {
  const auto status = google::protobuf::util::JsonStringToMessage(json, &message);
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

void MergeText(const std::string& text, google::protobuf::Message& message) {
  if (!google::protobuf::TextFormat::MergeFromString(text, &message)) {
    throw std::runtime_error("bad textproto: " + text);
  }
}

std::string ToJson(const google::protobuf::Message& message) {
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return json;
}

}  // namespace tilesmith::test
