#include "client/run/command.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/request_file.h"
#include "client/cli/table.h"
#include "client/files.h"
#include "client/run/runner.h"
#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/replay/check.h"

namespace tilesmith::run {
namespace {

struct RunArguments {
  cli::RequestFile file;
  std::string data;
  std::string source;
};

absl::StatusOr<KernelSource> Generate(const v1::TileRequest& tile, const Client& client) {
  v1::GenerateKernelRequest request;
  *request.mutable_platform() = tile.platform();
  *request.mutable_kernel() = tile.kernel();
  TS_ASSIGN_OR_RETURN(const v1::GenerateKernelResponse response, client.GenerateKernel(request));
  for (const v1::GeneratedFile& file : response.files()) {
    if (file.path().ends_with(".asc")) return KernelSource{kDefaultKernelName, file.content()};
  }
  return absl::InternalError("the reply holds no .asc file");
}

// The kernel's name is that of the file's last host function.
absl::StatusOr<KernelSource> ReadSource(const std::string& path) {
  TS_ASSIGN_OR_RETURN(const std::string saved, ReadFile(path));
  const absl::string_view text = absl::StripPrefix(saved, "\xEF\xBB\xBF");
  if (absl::StrContains(text, '\0')) {
    return Malformed(path, "it is UTF-16 or binary; save it as UTF-8 text");
  }
  KernelSource source{.text = std::string(text), .file_name = path};
  absl::string_view before;
  for (absl::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \t\r\n("), absl::SkipEmpty())) {
    const bool returns_int = std::exchange(before, word) == "int";
    if (returns_int && absl::ConsumeSuffix(&word, "_enqueue")) source.name = std::string(word);
  }
  if (!source.name.empty()) return source;
  return Malformed(path, "defines no NAME_enqueue; start from a file that `generate` wrote");
}

// What the comments of a generated file say of it. A file written by hand may say nothing.
struct Origin {
  std::optional<int> arch;
  std::vector<std::string> fingerprints;
};

Origin OriginOf(absl::string_view text) {
  Origin origin;
  std::array<absl::string_view, 2> before;
  for (absl::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \t\r\n/"), absl::SkipEmpty())) {
    const bool is_fingerprint = before[0] == "the" && before[1] == "fingerprint";
    before = {before[1], word};
    if (is_fingerprint && absl::ConsumeSuffix(&word, ".")) origin.fingerprints.emplace_back(word);
    int arch = 0;
    if (!origin.arch && absl::ConsumePrefix(&word, "(dav-") && absl::ConsumeSuffix(&word, "),") &&
        absl::SimpleAtoi(word, &arch))
      origin.arch = arch;
  }
  return origin;
}

// The best plan among the variants that `source` has.
absl::StatusOr<v1::TileResponse> PlanFor(const KernelSource& source, v1::TileRequest request,
                                         const Chip& chip, const Client& client) {
  if (source.file_name.empty()) return client.Tile(request);
  const Origin origin = OriginOf(source.text);
  if (origin.arch && *origin.arch != chip.arch) {
    return Malformed(source.file_name, "is for another chip: it was generated for dav-",
                     *origin.arch, ", and the ", chip.soc, " is dav-", chip.arch,
                     "; generate it again, or choose its chip with --soc");
  }
  if (origin.fingerprints.empty()) return client.Tile(request);
  request.mutable_options()->mutable_fingerprints()->Assign(origin.fingerprints.begin(),
                                                            origin.fingerprints.end());
  absl::StatusOr<v1::TileResponse> response = client.Tile(request);
  const v1::ErrorDetail detail = DetailOf(response.status());
  if (detail.reason() != v1::REASON_NO_COMPILED_VARIANT) return response;
  return Refuse(detail.reason(), source.file_name,
                detail.field() == "options.fingerprints"
                    ? "was generated for another graph, or by another release; generate it again"
                    : "has no variant that suits these dims and options; generate it again, with "
                      "a --range that holds the dims or with none");
}

std::filesystem::path DataPath(const std::string& folder, absl::string_view side, size_t index) {
  return std::filesystem::path(folder) / absl::StrCat(side, index, ".bin");
}

absl::StatusOr<std::vector<std::string>> ReadInputs(const std::string& folder,
                                                    const replay::Model& model) {
  std::vector<std::string> inputs;
  for (const replay::Parameter& input : replay::InputsOf(model)) {
    const std::filesystem::path path = DataPath(folder, "input", inputs.size());
    TS_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path));
    if (std::ssize(bytes) != input.bytes) {
      return Malformed(path.string(), "has ", bytes.size(), " B, but ", Quote(input.name), " is ",
                       NameOf(input.dtype), " [", absl::StrJoin(input.shape, ", "), "] and takes ",
                       input.bytes, " B");
    }
    inputs.push_back(std::move(bytes));
  }
  return inputs;
}

std::string CyclesTable(const Cycles& counted, const v1::Cost& cost) {
  cli::Table table({"pipe", "emulated cycles", "predicted cycles"});
  const auto add = [&](const std::string& name, double cycles) {
    const auto predicted = std::ranges::find(cost.pipes(), name, &v1::PipeTime::name);
    table.Add({name, absl::StrCat(std::llround(cycles)),
               predicted == cost.pipes().end() ? "" : absl::StrCat(predicted->cycles())});
  };
  const auto& [vector, cube] = counted;
  if (cube.cube > 0) {
    add("cube_load", cube.mte2);
    add("cube_move", cube.mte1);
    add("cube", cube.cube);
    add("cube_store", cube.fixpipe);
  }
  if (cube.cube == 0 || vector.scalar > 0) {
    add("load", vector.mte2);
    add("vector", vector.vector);
    add("store", vector.mte3);
  }
  add("scalar", std::max(vector.scalar, cube.scalar));
  return table.ToString();
}

absl::StatusOr<int> RunKernel(const RunArguments& arguments, const cli::Session& session) {
  TS_ASSIGN_OR_RETURN(auto request, arguments.file.Read<v1::TileRequest>());
  if (request.kernel().kind_case() != v1::Kernel::KIND_NOT_SET && !request.kernel().has_graph()) {
    return Refuse(v1::REASON_UNSUPPORTED, "kernel",
                  "only a graph has a kernel to run; for a product, write a graph with a MatMul");
  }
  // The pipes' cycles are not in a brief plan.
  request.mutable_options()->set_brief(false);
  TS_ASSIGN_OR_RETURN(KernelSource source, arguments.source.empty()
                                               ? Generate(request, session.client)
                                               : ReadSource(arguments.source));
  source.tensors = request.kernel().graph().inputs_size() + request.kernel().graph().outputs_size();
  TS_ASSIGN_OR_RETURN(const Chip chip, session.catalogue.Resolve(request.platform()));
  TS_ASSIGN_OR_RETURN(const v1::TileResponse response,
                      PlanFor(source, request, chip, session.client));
  const v1::Plan& plan = response.plan();
  TS_ASSIGN_OR_RETURN(const replay::Model model, ModelToEmulate(request));
  std::vector<std::string> inputs;
  if (!arguments.data.empty()) {
    TS_ASSIGN_OR_RETURN(inputs, ReadInputs(arguments.data, model));
  }
  TS_ASSIGN_OR_RETURN(const Runner runner, Runner::Compile({source}, chip));

  Cycles cycles;
  if (arguments.data.empty()) {
    TS_ASSIGN_OR_RETURN(const Checked checked, runner.Check(source.name, model, plan));
    cycles = checked.cycles;
    std::cout << "passed: " << checked.compared << " results match the reference";
    if (checked.unspecified > 0) std::cout << ", and " << checked.unspecified << " are unspecified";
    std::cout << "\n";
  } else {
    TS_ASSIGN_OR_RETURN(const Execution execution,
                        runner.Run(source.name, model, plan, std::move(inputs)));
    cycles = execution.cycles;
    for (size_t i = 0; i < execution.outputs.size(); ++i) {
      const std::filesystem::path path = DataPath(arguments.data, "output", i);
      TS_RETURN_IF_ERROR(WriteFile(path, execution.outputs[i]));
      std::cout << "wrote " << cli::Printable(path.string()) << "\n";
    }
  }
  std::cout << cli::Printable(plan.variant()) << ", key " << plan.tiling_key() << ", block dim "
            << plan.block_dim() << "\n\n"
            << CyclesTable(cycles, plan.cost()) << "\nThis was an emulation of the "
            << cli::Printable(chip.soc) << " on the CPU. Nothing ran on an NPU.\n";
  return 0;
}

}  // namespace

void AddRunCommand(cli::CommandLine& line) {
  const auto arguments = std::make_shared<RunArguments>();
  cli::Command command = line.Add(
      "run", "Generate a graph's kernel, run it on the emulator and check its results",
      [arguments](const cli::Session& session) { return RunKernel(*arguments, session); },
      cli::Source::kEitherAndReplay);
  arguments->file.AddTo(command);
  command.Text("--data", arguments->data, "Read input0.bin... in this folder; write output0.bin...")
      .Text("--source", arguments->source, "Run this .asc file, which `generate` wrote");
}

}  // namespace tilesmith::run
