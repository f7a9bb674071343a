#include "client/model/files.h"

#include <system_error>

#include "absl/strings/str_format.h"
#include "client/cli/request_file.h"
#include "client/cli/table.h"
#include "client/files.h"

namespace tilesmith::model_report {
namespace {

namespace fs = std::filesystem;

std::string KernelName(int index) { return absl::StrFormat("kernel_%03d", index); }

absl::Status WriteJson(const fs::path& path, const google::protobuf::Message& message) {
  TS_ASSIGN_OR_RETURN(const std::string json, cli::ToJson(message));
  return WriteFile(path, json);
}

absl::Status WriteSources(const v1::TileRequest& kernel, const std::string& name,
                          const Ranges& ranges, const Client& client, const fs::path& folder,
                          std::ostream& notes) {
  v1::GenerateKernelRequest request;
  *request.mutable_platform() = kernel.platform();
  *request.mutable_kernel() = kernel.kernel();
  request.set_name(name);
  for (const auto& dim : kernel.dims()) {
    v1::Range& range = (*request.mutable_ranges())[dim.first];
    range.set_min(dim.second);
    range.set_max(dim.second);
    if (const auto given = ranges.find(dim.first); given != ranges.end()) range = given->second;
  }
  auto response = client.GenerateKernel(request);
  if (!response.ok() && !request.ranges().empty() && !absl::IsInvalidArgument(response.status())) {
    notes << name << " has no tiling function: " << cli::Printable(response.status().message())
          << "\n";
    request.clear_ranges();
    response = client.GenerateKernel(request);
  }
  if (!response.ok())
    return {response.status().code(), absl::StrCat(name, ": ", response.status().message())};
  for (const v1::GeneratedFile& file : response->files())
    TS_RETURN_IF_ERROR(WriteFile(folder / fs::path(file.path()).filename(), file.content()));
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteRequests(const PlannedModel& model, const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    return absl::InvalidArgumentError(
        absl::StrCat("cannot create ", folder.string(), ": ", error.message()));
  // Another model's files would pass for this one's.
  for (int stale = 0; fs::remove(folder / (KernelName(stale) + ".json"), error); ++stale) {
    for (const char* ending : {".asc", "_tiling.h"})
      fs::remove(folder / (KernelName(stale) + ending), error);
  }
  for (int i = 0; i < model.response.kernels_size(); ++i)
    TS_RETURN_IF_ERROR(
        WriteJson(folder / (KernelName(i) + ".json"), model.response.kernels(i).request()));
  return absl::OkStatus();
}

absl::Status WriteEverything(const PlannedModel& model, const Ranges& ranges, const Client& client,
                             const fs::path& folder, std::ostream& notes) {
  TS_RETURN_IF_ERROR(WriteRequests(model, folder));
  TS_RETURN_IF_ERROR(WriteJson(folder / "model.json", model.request));
  TS_RETURN_IF_ERROR(WriteJson(folder / "plan.json", model.response));
  TS_RETURN_IF_ERROR(WriteFile(folder / "report.txt", ToText(model)));
  TS_ASSIGN_OR_RETURN(const std::string page, ToHtml(model, client));
  TS_RETURN_IF_ERROR(WriteFile(folder / "report.html", page));
  for (int i = 0; i < model.response.kernels_size(); ++i) {
    const v1::ModelKernel& kernel = model.response.kernels(i);
    if (kernel.same_as() == i)
      TS_RETURN_IF_ERROR(
          WriteSources(kernel.request(), KernelName(i), ranges, client, folder, notes));
  }
  return absl::OkStatus();
}

}  // namespace tilesmith::model_report
