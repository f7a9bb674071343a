#include "client/cli/commands.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <memory>
#include <string>
#include <system_error>

#include "client/cli/report.h"
#include "client/cli/request_file.h"
#include "client/cli/table.h"
#include "client/files.h"
#include "core/replay/verify.h"

namespace tilesmith::cli {
namespace {

struct Arguments {
  RequestFile file;
  std::string soc;
  std::string name;
  std::string out;
  google::protobuf::Map<std::string, v1::Range> ranges;
  bool json = false;
  bool header = false;
};

template <typename Response>
absl::StatusOr<int> Show(const absl::StatusOr<Response>& response, const Arguments& arguments) {
  TS_RETURN_IF_ERROR(response.status());
  TS_ASSIGN_OR_RETURN(const std::string text,
                      arguments.json ? ToJson(*response) : ToText(*response));
  std::cout << text;
  return 0;
}

template <typename Request>
v1::DescribeKernelRequest DescriptionOf(const Request& other) {
  v1::DescribeKernelRequest request;
  *request.mutable_platform() = other.platform();
  *request.mutable_kernel() = other.kernel();
  return request;
}

absl::StatusOr<v1::GenerateKernelRequest> ReadKernelAndRanges(const Arguments& arguments) {
  TS_ASSIGN_OR_RETURN(v1::GenerateKernelRequest request, arguments.file.ReadKernel());
  for (const auto& range : arguments.ranges)
    (*request.mutable_ranges())[range.first] = range.second;
  return request;
}

absl::StatusOr<int> RunTile(const Arguments& arguments, const Session& session) {
  TS_ASSIGN_OR_RETURN(const auto request, arguments.file.Read<v1::TileRequest>());
  return Show(session.client.Tile(request), arguments);
}

absl::StatusOr<int> RunVerify(const Arguments& arguments, const Session& session) {
  TS_ASSIGN_OR_RETURN(auto request, arguments.file.Read<v1::TileRequest>());
  // The replayer checks the buffers and fields that `brief` leaves out.
  request.mutable_options()->set_brief(false);
  TS_ASSIGN_OR_RETURN(const v1::TileResponse response, session.client.Tile(request));
  TS_ASSIGN_OR_RETURN(const auto described, session.client.DescribeKernel(DescriptionOf(request)));
  TS_ASSIGN_OR_RETURN(const Chip chip, session.catalogue.Resolve(request.platform()));
  const v1::Plan& plan = response.plan();
  const auto variant = std::ranges::find_if(described.variants(), [&](const v1::Variant& other) {
    return other.fingerprint() == plan.fingerprint() &&
           (!other.has_tiling_key() || other.tiling_key() == plan.tiling_key());
  });
  if (variant == described.variants().end()) {
    return absl::DataLossError("no described variant has the plan's key and fingerprint");
  }
  TS_ASSIGN_OR_RETURN(const replay::Report report, replay::Verify(request, chip, *variant, plan));
  std::cout << (report.by_ranges ? "passed by ranges: " : "passed: ") << Printable(plan.variant())
            << ", key " << plan.tiling_key() << ", block dim " << plan.block_dim() << "\n"
            << Printable(report.summary) << "\n";
  return 0;
}

absl::StatusOr<int> RunDescribe(const Arguments& arguments, const Session& session) {
  if (arguments.header && arguments.json) {
    return absl::InvalidArgumentError("give --header or --json, not both");
  }
  TS_ASSIGN_OR_RETURN(const v1::GenerateKernelRequest read, ReadKernelAndRanges(arguments));
  v1::DescribeKernelRequest request = DescriptionOf(read);
  *request.mutable_ranges() = read.ranges();
  const auto response = session.client.DescribeKernel(request);
  if (!response.ok() || !arguments.header) return Show(response, arguments);
  for (const v1::Variant& variant : response->variants()) std::cout << variant.header() << "\n";
  return 0;
}

absl::StatusOr<int> RunGenerate(const Arguments& arguments, const Session& session) {
  TS_ASSIGN_OR_RETURN(v1::GenerateKernelRequest request, ReadKernelAndRanges(arguments));
  if (!arguments.name.empty()) request.set_name(arguments.name);
  TS_ASSIGN_OR_RETURN(const auto response, session.client.GenerateKernel(request));
  const std::filesystem::path folder = arguments.out;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    return absl::InvalidArgumentError("cannot create " + arguments.out + ": " + error.message());
  }
  for (const v1::GeneratedFile& file : response.files()) {
    // Whatever a server says, nothing is written outside the folder.
    const std::filesystem::path path = folder / std::filesystem::path(file.path()).filename();
    TS_RETURN_IF_ERROR(WriteFile(path, file.content()));
    std::cout << Printable(path.string()) << "\n";
  }
  return 0;
}

absl::StatusOr<int> RunOccupancy(const Arguments& arguments, const Session& session) {
  TS_ASSIGN_OR_RETURN(const auto request, arguments.file.Read<v1::ComputeOccupancyRequest>());
  return Show(session.client.ComputeOccupancy(request), arguments);
}

absl::StatusOr<int> RunPlatforms(const Arguments& arguments, const Session& session) {
  return Show(session.client.ListPlatforms({}), arguments);
}

absl::StatusOr<int> RunOps(const Arguments& arguments, const Session& session) {
  v1::ListOpsRequest request;
  if (!arguments.soc.empty()) request.mutable_platform()->set_soc(arguments.soc);
  return Show(session.client.ListOps(request), arguments);
}

absl::StatusOr<int> RunHealth(const Arguments& /*arguments*/, const Session& session) {
  TS_RETURN_IF_ERROR(session.client.CheckHealth());
  std::cout << "SERVING\n";
  return 0;
}

}  // namespace

void AddServiceCommands(CommandLine& line) {
  const auto arguments = std::make_shared<Arguments>();
  const auto add = [&](const std::string& name, const std::string& help, auto run,
                       Source source = Source::kEither) {
    return line.Add(
        name, help, [arguments, run](const Session& session) { return run(*arguments, session); },
        source);
  };
  const auto with_json = [&](Command command) {
    return command.Flag("--json", arguments->json, "Print the response as JSON");
  };
  const auto with_file = [&](Command command) {
    arguments->file.AddTo(command);
    return command;
  };
  with_json(with_file(add("tile", "Plan a TileRequest", RunTile)));
  with_file(add("verify", "Plan a TileRequest, then replay and check the plan", RunVerify,
                Source::kEitherAndReplay));
  const auto with_ranges = [&](Command command) {
    return command.Ranges("--range", arguments->ranges, "The sizes that a dim may have");
  };
  with_json(with_ranges(
                with_file(add("describe", "List the variants of a request's kernel", RunDescribe))))
      .Flag("--header", arguments->header, "Print only the variants' structs, as C++");
  with_ranges(with_file(add("generate", "Write a graph's kernel as Ascend C", RunGenerate)))
      .RequiredText("--out", arguments->out, "The folder for NAME.asc")
      .Text("--name", arguments->name, "Names the files and their functions; kernel by default");
  with_json(with_file(add("occupancy", "Size a ComputeOccupancyRequest's buffers", RunOccupancy)));
  with_json(add("platforms", "List the chips, with their sizes in bytes", RunPlatforms));
  with_json(add("ops", "List the graph ops", RunOps))
      .Text("--soc", arguments->soc, "The chip whose dtypes to list");
  add("health", "Exit 0 if the server is serving", RunHealth, Source::kServer);
}

}  // namespace tilesmith::cli
