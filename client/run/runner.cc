#include "client/run/runner.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <iterator>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/replay/check.h"
#include "core/replay/inputs.h"
#include "core/replay/reference.h"

namespace tilesmith::run {
namespace {

absl::StatusOr<emulator::Arch> EmulatedArch(const Chip& chip) {
  for (const emulator::Arch arch : {emulator::Arch::k2201, emulator::Arch::k3510}) {
    if (static_cast<int>(arch) == chip.arch) return arch;
  }
  return Refuse(v1::REASON_UNSUPPORTED, "platform.soc", "the emulator has no ", chip.soc,
                "; use a chip of the 910B class or a 950");
}

std::string EntryName(absl::string_view kernel) { return absl::StrCat("emulate_", kernel); }

// The emulator's entry for one kernel. Its arguments are 64-bit words: the key, the block dim, and
// for each tensor and the workspace the place of its buffer. The tiling data follows them.
std::string Entry(const KernelSource& kernel) {
  std::string pointers;
  for (int i = 0; i <= kernel.tensors; ++i) {
    absl::StrAppend(&pointers, "buffers[words[", 2 + i, "]], ");
  }
  return absl::Substitute(R"(
#line 1 "the launch of $0 with $1 tensors"
extern "C" int $2(void* const* buffers, const void* arguments) {
  const int64_t* words = static_cast<const int64_t*>(arguments);
  if (words[1] == 0) return 0;
  return $0_enqueue($3words[0], words[1], words + $4, nullptr);
}
)",
                          kernel.name, kernel.tensors, EntryName(kernel.name), pointers,
                          kernel.tensors + 3);
}

// What every NAME_launch starts with. Its tiling data follows.
struct LaunchHead {
  int64_t tiling_key;
  int64_t block_dim;
  int64_t workspace_bytes;
  int64_t tiling_data_bytes;
};

// A struct has a word for each dim and each variable.
constexpr size_t kMaxLaunchBytes =
    sizeof(LaunchHead) + (kMaxDims + kMaxVariables) * sizeof(int64_t);

std::string TilingEntryName(absl::string_view kernel) { return absl::StrCat("tile_", kernel); }

// The entry that takes the dims as its arguments, and fills its one buffer with a NAME_launch.
std::string TilingEntry(const KernelSource& kernel) {
  if (kernel.tiling_header.empty()) return "";
  return absl::Substitute(R"(
#line 1 "$0_tiling.h"
$1
static_assert(sizeof($0_launch) <= $3, "the launch does not fit its buffer");
extern "C" int $2(void* const* buffers, const void* dims) {
  return $0_tile(static_cast<const int64_t*>(dims), static_cast<$0_launch*>(buffers[0]));
}
)",
                          kernel.name, kernel.tiling_header, TilingEntryName(kernel.name),
                          kMaxLaunchBytes);
}

std::string AsBytes(absl::Span<const int64_t> words) {
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)};
}

std::string EntryArguments(const v1::Plan& plan, const std::vector<int64_t>& places) {
  std::vector<int64_t> words = {plan.tiling_key(), plan.block_dim()};
  words.insert(words.end(), places.begin(), places.end());
  return absl::StrCat(AsBytes(words), plan.tiling_data());
}

bool IsScatter(const replay::Value& value) {
  return replay::FamilyOf(value.operation.op) == replay::Family::kScatter;
}

// Whether the value is a scatter's result, or a view of one, which may share its memory.
bool HoldsScatter(const replay::Model& model, size_t place) {
  using enum replay::Family;
  const replay::Value& value = model.values[place];
  const replay::Family family = replay::FamilyOf(value.operation.op);
  if (family != kReshape && family != kCopy) return IsScatter(value);
  return HoldsScatter(model, value.operands[0]);
}

std::vector<std::string> SeededBytes(const replay::Model& model, replay::Flavour flavour) {
  std::vector<std::string> inputs;
  for (replay::HostTensor& input : replay::SeededInputs(model, flavour)) {
    inputs.push_back(std::move(input.bytes));
  }
  return inputs;
}

}  // namespace

absl::StatusOr<replay::Model> ModelToEmulate(const v1::TileRequest& request) {
  // The reference takes up to 16 B for each element. An input may be a table that is hardly read.
  constexpr int64_t kMaxElements = int64_t{1} << 26;
  constexpr double kMaxInputBytes = 2.0 * (1 << 30);
  if (!request.kernel().has_graph()) {
    return Refuse(v1::REASON_UNSUPPORTED, "kernel", "only a graph has a kernel to run");
  }
  TS_ASSIGN_OR_RETURN(replay::Model model, replay::InferModel(request));
  double input_bytes = 0;
  for (const replay::Parameter& input : replay::InputsOf(model)) {
    input_bytes += static_cast<double>(input.bytes);
  }
  if (replay::ReferenceWork(model) <= kMaxElements && input_bytes <= kMaxInputBytes) return model;
  return absl::ResourceExhaustedError(absl::StrCat(
      "the shapes are too large to emulate: the limits are ", kMaxElements,
      " elements over all nodes, and 2 GiB of inputs; ",
      request.dims().empty() ? "make the shapes smaller, or dynamic and set by --dim NAME=SIZE"
                             : "choose smaller sizes with --dim NAME=SIZE"));
}

absl::StatusOr<Runner> Runner::Compile(absl::Span<const KernelSource> kernels, const Chip& chip) {
  TS_ASSIGN_OR_RETURN(const emulator::Arch arch, EmulatedArch(chip));
  const auto file_name = [](const KernelSource& kernel) {
    return kernel.file_name.empty() ? kernel.name + ".asc" : kernel.file_name;
  };
  std::string text;
  for (const KernelSource& kernel : kernels) {
    absl::StrAppend(&text, "#line 1 \"", absl::CEscape(file_name(kernel)), "\"\n", kernel.text,
                    "\n", Entry(kernel), TilingEntry(kernel));
  }
  TS_ASSIGN_OR_RETURN(
      emulator::Module module,
      emulator::Compile(text, kernels.size() == 1 ? file_name(kernels[0]) : "kernels", arch));
  return Runner(std::move(module), chip);
}

absl::StatusOr<Runner> Runner::Load(std::string library, const Chip& chip) {
  TS_ASSIGN_OR_RETURN(const emulator::Arch arch, EmulatedArch(chip));
  return Runner(emulator::Module(std::move(library), "kernels", arch), chip);
}

absl::StatusOr<v1::Plan> Runner::Tile(absl::string_view name,
                                      absl::Span<const int64_t> dims) const {
  const emulator::Buffer blank = {"launch", emulator::Role::kInOut,
                                  std::string(kMaxLaunchBytes, '\0')};
  TS_ASSIGN_OR_RETURN(const emulator::Outcome outcome,
                      module_.Run(TilingEntryName(name), hardware_, {blank}, AsBytes(dims)));
  if (outcome.fault) return absl::DataLossError(outcome.fault->ToString());
  const std::string& launch = outcome.buffers[0].bytes;
  LaunchHead head{};
  std::memcpy(&head, launch.data(), sizeof(head));
  v1::Plan plan;
  plan.set_tiling_key(head.tiling_key);
  plan.set_block_dim(head.block_dim);
  plan.set_workspace_bytes(head.workspace_bytes);
  plan.set_tiling_data(launch.substr(sizeof(head), head.tiling_data_bytes));
  return plan;
}

absl::StatusOr<Execution> Runner::Run(absl::string_view name, const replay::Model& model,
                                      const v1::Plan& plan, std::vector<std::string> inputs) const {
  const std::vector<replay::Parameter> wanted = replay::InputsOf(model);
  if (!std::ranges::equal(inputs, wanted, {}, std::ranges::ssize, &replay::Parameter::bytes)) {
    return Malformed("inputs", "are not of the sizes that the graph takes");
  }
  std::vector<emulator::Buffer> buffers;
  std::vector<int64_t> places;
  for (size_t i = 0; i < inputs.size(); ++i) {
    places.push_back(std::ssize(buffers));
    buffers.push_back({wanted[i].name, emulator::Role::kInput, std::move(inputs[i])});
  }
  for (const replay::Parameter& output : replay::OutputsOf(model)) {
    if (output.in_place_of) {
      buffers[*output.in_place_of].role = emulator::Role::kInOut;
      places.push_back(static_cast<int64_t>(*output.in_place_of));
    } else {
      places.push_back(std::ssize(buffers));
      buffers.push_back(
          {.name = output.name, .role = emulator::Role::kOutput, .size = output.bytes});
    }
    buffers[places.back()].stores_may_collide =
        HoldsScatter(model, model.outputs[places.size() - 1 - inputs.size()]);
  }
  places.push_back(std::ssize(buffers));
  buffers.push_back({.name = "workspace",
                     .role = emulator::Role::kWorkspace,
                     .size = plan.workspace_bytes(),
                     .stores_may_collide = std::ranges::any_of(model.values, IsScatter)});

  absl::StatusOr<emulator::Outcome> ran =
      module_.Run(EntryName(name), hardware_, std::move(buffers), EntryArguments(plan, places));
  if (absl::IsFailedPrecondition(ran.status())) {
    return absl::FailedPreconditionError(
        absl::StrCat(name, "_enqueue refused the plan's key ", plan.tiling_key(),
                     "; generate the file again from this request"));
  }
  TS_ASSIGN_OR_RETURN(emulator::Outcome outcome, std::move(ran));
  if (outcome.fault) return absl::DataLossError(outcome.fault->ToString());
  Execution execution{.cycles = {outcome.Busiest(), outcome.BusiestCube()}};
  for (size_t i = inputs.size(); i + 1 < places.size(); ++i) {
    execution.outputs.push_back(std::move(outcome.buffers[places[i]].bytes));
  }
  return execution;
}

absl::StatusOr<Checked> Runner::Check(absl::string_view name, const replay::Model& model,
                                      const v1::Plan& plan) const {
  Checked checked;
  int ran = 0;
  for (const replay::Flavour flavour : replay::kFlavours) {
    const auto wrong = [&](absl::string_view what) {
      return absl::DataLossError(
          absl::StrCat(what, " (", replay::FlavourName(flavour), " inputs)"));
    };
    const std::vector<replay::Source> sources = replay::MakeInputs(model, flavour);
    const absl::StatusOr<Execution> execution = Run(name, model, plan, SeededBytes(model, flavour));
    if (absl::IsDataLoss(execution.status())) {
      // If the graph itself computes an index that is out of range, the kernel is not to blame.
      if (!replay::EvaluateGraph(model, sources, replay::kChipTolerance)) continue;
      return wrong(execution.status().message());
    }
    TS_RETURN_IF_ERROR(execution.status());
    const replay::Judgement judgement =
        replay::Judge(model, sources, execution->outputs, replay::kChipTolerance);
    if (judgement.mismatch) return wrong("wrong result: " + judgement.mismatch->message);
    checked.compared += judgement.compared;
    checked.unspecified += judgement.unspecified;
    if (ran++ == 0) checked.cycles = execution->cycles;
  }
  if (ran > 0) return checked;
  return absl::FailedPreconditionError(
      "on every seeded input the graph computes an index that is out of range; give --data");
}

}  // namespace tilesmith::run
