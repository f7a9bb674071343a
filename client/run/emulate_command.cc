#include "client/run/emulate_command.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "client/files.h"
#include "client/run/runner.h"
#include "core/base/error.h"

namespace tilesmith::run {
namespace {

using Parts = std::vector<std::string>;

absl::Status Garbled() {
  return absl::InvalidArgumentError(
      "cannot read the request; only tilesmith.torch of the same release can use `emulate`");
}

std::optional<size_t> ReadWord() {
  uint64_t word = 0;
  if (!std::cin.read(reinterpret_cast<char*>(&word), sizeof(word))) return std::nullopt;
  return word;
}

// It grows only as bytes arrive, so a wrong size asks for no memory.
std::optional<std::string> ReadPart() {
  constexpr size_t kChunkBytes = 1 << 20;
  const std::optional<size_t> size = ReadWord();
  std::string part;
  while (std::cin && size > part.size()) {
    const size_t chunk = std::min(kChunkBytes, *size - part.size());
    part.resize(part.size() + chunk);
    std::cin.read(&part[part.size() - chunk], static_cast<std::streamsize>(chunk));
  }
  if (!std::cin) return std::nullopt;
  return part;
}

absl::StatusOr<Parts> ReadMessage() {
  const std::optional<size_t> count = ReadWord();
  if (!count) return Garbled();
  Parts parts;
  while (parts.size() < *count) {
    std::optional<std::string> part = ReadPart();
    if (!part) return Garbled();
    parts.push_back(*std::move(part));
  }
  return parts;
}

void WriteWord(uint64_t word) { std::cout.write(reinterpret_cast<char*>(&word), sizeof(word)); }

void WriteReply(const absl::StatusOr<Parts>& reply) {
  const auto write = [](absl::string_view part) {
    WriteWord(part.size());
    std::cout << part;
  };
  WriteWord(reply.ok() ? 1 + reply->size() : 1);
  write(reply.status().message());
  if (reply.ok()) std::ranges::for_each(*reply, write);
  std::cout.flush();
}

absl::StatusOr<Parts> CompileLibrary(const Chip& chip, const std::string& path, Parts parts) {
  constexpr size_t kPartsPerKernel = 4;
  if (parts.size() % kPartsPerKernel != 0) return Garbled();
  std::vector<KernelSource> kernels;
  for (size_t i = 0; i < parts.size(); i += kPartsPerKernel) {
    kernels.push_back({.name = std::move(parts[i]),
                       .text = std::move(parts[i + 2]),
                       .tiling_header = std::move(parts[i + 3])});
    if (!absl::SimpleAtoi(parts[i + 1], &kernels.back().tensors)) return Garbled();
  }
  TS_ASSIGN_OR_RETURN(const Runner runner, Runner::Compile(kernels, chip));
  TS_RETURN_IF_ERROR(WriteFile(path, runner.library()));
  return Parts();
}

absl::StatusOr<Parts> CallTilingFunction(const Runner& runner, const Parts& parts) {
  std::vector<int64_t> dims(parts.size() - 1);
  for (size_t i = 0; i < dims.size(); ++i) {
    if (!absl::SimpleAtoi(parts[i + 1], &dims[i])) return Garbled();
  }
  TS_ASSIGN_OR_RETURN(const v1::Plan plan, runner.Tile(parts[0], dims));
  return Parts{plan.SerializeAsString()};
}

absl::StatusOr<Parts> LaunchKernel(const Runner& runner, Parts parts) {
  v1::TileRequest request;
  v1::Plan plan;
  if (parts.size() < 3 || !request.ParseFromString(parts[1]) || !plan.ParseFromString(parts[2])) {
    return Garbled();
  }
  TS_ASSIGN_OR_RETURN(const replay::Model model, replay::InferModel(request));
  Parts inputs(std::make_move_iterator(parts.begin() + 3), std::make_move_iterator(parts.end()));
  TS_ASSIGN_OR_RETURN(Execution execution, runner.Run(parts[0], model, plan, std::move(inputs)));
  return std::move(execution.outputs);
}

absl::StatusOr<Parts> Answer(Parts parts, const Catalogue& catalogue) {
  if (parts.size() < 4) return Garbled();
  const std::string verb = parts[0];
  v1::Platform platform;
  platform.set_soc(parts[1]);
  const std::string path = parts[2];
  parts.erase(parts.begin(), parts.begin() + 3);

  TS_ASSIGN_OR_RETURN(const Chip chip, catalogue.Resolve(platform));
  if (verb == "compile") return CompileLibrary(chip, path, std::move(parts));
  if (verb != "tile" && verb != "launch") return Garbled();
  TS_ASSIGN_OR_RETURN(std::string library, ReadFile(path));
  TS_ASSIGN_OR_RETURN(const Runner runner, Runner::Load(std::move(library), chip));
  return verb == "tile" ? CallTilingFunction(runner, parts)
                        : LaunchKernel(runner, std::move(parts));
}

absl::StatusOr<int> Serve(const cli::Session& session) {
  while (std::cin.peek() != std::char_traits<char>::eof()) {
    TS_ASSIGN_OR_RETURN(Parts request, ReadMessage());
    WriteReply(Answer(std::move(request), session.catalogue));
  }
  return 0;
}

}  // namespace

void AddEmulateCommand(cli::CommandLine& line) {
  line.Add("emulate", "Run kernels for tilesmith.torch, which starts this itself", Serve,
           cli::Source::kEitherAndReplay);
}

}  // namespace tilesmith::run
