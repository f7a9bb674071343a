#include "client/cli/request_file.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/files.h"
#include "core/base/bytes.h"
#include "core/base/names.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/json_util.h"
#include "google/protobuf/util/type_resolver.h"
#include "google/protobuf/util/type_resolver_util.h"

namespace tilesmith::cli {
namespace {

namespace util = google::protobuf::util;

class FirstTextError : public google::protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int column, const std::string& message) override {
#else
  void RecordError(int line, int column, absl::string_view message) override {
#endif
    if (text.empty())
      text = absl::StrCat("line ", line + 1, ", column ", column + 1, ": ", message);
  }

  std::string text;
};

// Protobuf takes a null field as absent, but drops a null from a list and reads one in a map as 0.
// Gives the key of a list or map that holds one.
std::string HolderOfNull(const std::string& key, const google::protobuf::Value& value) {
  for (const auto& item : value.list_value().values()) {
    if (item.has_null_value()) return key;
    if (std::string holder = HolderOfNull(key, item); !holder.empty()) return holder;
  }
  for (const auto& member : value.struct_value().fields()) {
    if (member.second.has_null_value() && (key == "dims" || key == "pin")) return key;
    if (std::string holder = HolderOfNull(member.first, member.second); !holder.empty())
      return holder;
  }
  return "";
}

// Protobuf's parser points at a syntax error with a caret, but gives no line. The line is the first
// at which the text so far is no longer the start of some JSON.
std::string LineOfSyntaxError(absl::string_view text) {
  std::vector<absl::string_view> starts;
  for (const absl::string_view line :
       absl::StrSplit(absl::StripTrailingAsciiWhitespace(text), '\n')) {
    starts.push_back(text.substr(0, line.data() + line.size() + 1 - text.data()));
  }
  const auto is_sound = [](absl::string_view start) {
    google::protobuf::Value plain;
    const auto status = util::JsonStringToMessage(std::string(start), &plain);
    return status.ok() || absl::StartsWith(std::string(status.message()), "Unexpected end");
  };
  const auto first_bad = std::partition_point(starts.begin(), starts.end() - 1, is_sound);
  return absl::StrCat("line ", first_bad - starts.begin() + 1, ": ");
}

// Each of these gives what is wrong, or nothing.

std::string ParseJson(const std::string& text, google::protobuf::Message& request) {
  auto status = util::JsonStringToMessage(text, &request);
  // Read as plain JSON, a key given twice is refused; as a request, the later one wins or merges.
  google::protobuf::Value plain;
  if (status.ok()) status = util::JsonStringToMessage(text, &plain);
  if (!status.ok()) {
    // The parser quotes the text that it stopped at, over several lines.
    const std::string message(status.message());
    return absl::StrCat(
        "not a ", request.GetDescriptor()->name(),
        " in JSON: ", message.ends_with('^') ? LineOfSyntaxError(text) : "",
        absl::StrJoin(absl::StrSplit(message, absl::ByAnyChar(" \t\r\n^"), absl::SkipEmpty()),
                      " "));
  }
  const std::string holder = HolderOfNull("", plain);
  return holder.empty() ? "" : absl::StrCat(holder, " holds a null; write a value in its place");
}

std::string ParseRequest(absl::string_view text, google::protobuf::Message& request) {
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  if (absl::StrContains(text, '\0')) return "it is UTF-16 or binary; save it as UTF-8 text";
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(text);
  if (start.empty()) return "it is empty; it should hold a request as JSON or textproto";
  if (start.front() == '{') return ParseJson(std::string(text), request);
  FirstTextError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (parser.ParseFromString(std::string(text), &request)) {
    // Unlike the wire form's parser, this one lets any bytes into a string.
    return request.ParseFromString(request.SerializeAsString())
               ? ""
               : "it is not UTF-8; save it as UTF-8 text";
  }
  return absl::StrCat("not a ", request.GetDescriptor()->name(),
                      " in textproto (JSON would start with '{'): ", error.text);
}

absl::StatusOr<std::string> ReadText(const std::string& path) {
  return path == "-" ? ReadInput() : ReadFile(path);
}

absl::Status BadFile(const std::string& path, const std::string& fault) {
  if (fault.empty()) return absl::OkStatus();
  return Malformed(path == "-" ? "standard input" : path, fault);
}

}  // namespace

absl::Status ReadRequest(const std::string& path, google::protobuf::Message& request) {
  TS_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  return BadFile(path, ParseRequest(text, request));
}

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message) {
  util::JsonPrintOptions options;
  options.add_whitespace = true;
  std::string json;
  // By way of the wire form, which is where maps can be sorted.
  const std::unique_ptr<util::TypeResolver> types(util::NewTypeResolverForDescriptorPool(
      "type.googleapis.com", message.GetDescriptor()->file()->pool()));
  const auto status = util::BinaryToJsonString(
      types.get(), absl::StrCat("type.googleapis.com/", message.GetDescriptor()->full_name()),
      SerializeSorted(message), &json, options);
  if (!status.ok()) return absl::InternalError(status.ToString());
  return json;
}

absl::Status RequestFile::CheckDimsAreNamedIn(const google::protobuf::Message& request) const {
  if (dims_.empty()) return absl::OkStatus();
  // Dims are named in tensors and inside expressions, so any word of the request will do.
  TS_ASSIGN_OR_RETURN(std::string text, ToJson(request));
  std::ranges::replace_if(text, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; }, ' ');
  for (const auto& dim : dims_) {
    if (absl::StrContains(text, absl::StrCat(" ", dim.first, " "))) continue;
    return Malformed("--dim", "the request has no dim ", Quote(dim.first), "; check its spelling");
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::GenerateKernelRequest> RequestFile::ReadKernel() const {
  TS_ASSIGN_OR_RETURN(const std::string text, ReadText(path_));
  v1::GenerateKernelRequest request;
  if (const std::string fault = ParseRequest(text, request); !fault.empty()) {
    v1::TileRequest tile;
    const std::string tile_fault = ParseRequest(text, tile);
    const bool meant_for_ranges = !tile_fault.empty() && absl::StrContains(text, "ranges");
    TS_RETURN_IF_ERROR(BadFile(path_, meant_for_ranges ? fault : tile_fault));
    request.Clear();
    *request.mutable_platform() = tile.platform();
    *request.mutable_kernel() = tile.kernel();
  }
  TS_RETURN_IF_ERROR(CheckDimsAreNamedIn(request));
  if (!soc_.empty()) request.mutable_platform()->set_soc(soc_);
  return request;
}

void RequestFile::AddTo(Command& command) {
  command.Text("FILE", path_, "The request, as JSON or textproto; - for standard input")
      .Text("--soc", soc_, "Use this chip instead of the file's")
      .Bindings("--dim", dims_, "Use this size instead of the file's");
}

}  // namespace tilesmith::cli
