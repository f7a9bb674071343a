// A graph's plan is first walked by ranges, which applies the chip's rules and tells what a run
// with data would cost. If that is affordable, it is run and compared with the reference.
#include <algorithm>
#include <optional>

#include "core/replay/check.h"
#include "core/replay/fault.h"
#include "core/replay/kernels.h"
#include "core/replay/machine.h"
#include "core/replay/ranges.h"
#include "core/replay/reference.h"

namespace tilesmith::replay {
namespace {

constexpr Effort kRunEffort = {.elements = 2'000'000'000, .operations = 10'000'000'000};
// Further sets of inputs are tried only while all of them together take this part of the effort.
constexpr int64_t kRepeatShare = 10;

absl::Status CheckNothingToDo(const Model& model) {
  for (const size_t output : model.outputs) {
    const Value& value = model.values[output];
    if (value.elements > 0) {
      return Fault("blockDim is 0, but output ", value.name, " has ", value.elements, " elements");
    }
  }
  return absl::OkStatus();
}

bool IndexesEmptyAxis(const Model& model) {
  return std::ranges::any_of(model.values, [&](const Value& value) {
    const Family family = FamilyOf(value.operation.op);
    return (family == Family::kGather || family == Family::kGatherElements) && value.elements > 0 &&
           model.values[value.operands[0]].elements == 0;
  });
}

std::string CoresOf(const Program& program) {
  const bool mixed = program.members.size() > 1;
  return absl::StrCat(program.groups, program.members[0] == kCubeCore ? " cube core" : " core",
                      program.groups == 1 ? "" : "s",
                      mixed ? absl::StrCat(" and ", 2 * program.groups, " vector cores") : "");
}

struct Tally {
  int64_t runs = 0;
  int64_t compared = 0;
  int64_t unspecified = 0;
};

absl::Status TryInputs(Program& program, const Model& model, Flavour flavour, const Effort& effort,
                       Tally& tally) {
  const std::vector<Source> inputs = MakeInputs(model, flavour);
  TS_ASSIGN_OR_RETURN(const Execution execution, Execute(program, inputs, 2 * effort.operations));
  const Judgement judgement = Judge(model, inputs, execution.outputs, {execution.roundings});
  if (const std::optional<Mismatch>& wrong = judgement.mismatch) {
    return BlameStore(program, wrong->output, wrong->byte, Fault(wrong->message));
  }
  ++tally.runs;
  tally.compared += judgement.compared;
  tally.unspecified += judgement.unspecified;
  return absl::OkStatus();
}

absl::StatusOr<Report> Sample(Program& program, const Model& model, const Effort& effort) {
  const absl::StatusOr<Survey> survey = SurveyRanges(program, model, {effort.operations, true});
  TS_RETURN_IF_ERROR(survey.status());
  TS_RETURN_IF_ERROR(survey->verdict);
  return Report{true, absl::StrCat("too long to walk whole: checked by ranges the layout, and the "
                                   "bounds and limits of ",
                                   survey->transfers, " transfers and ", survey->calls,
                                   " calls sampled from the first two and last two turns of each "
                                   "loop on every core; synchronisation, coverage and values were "
                                   "not checked")};
}

}  // namespace

absl::StatusOr<Report> VerifyGraph(const Launch& launch, const Effort& effort,
                                   const DeviceLibrary& library) {
  TS_ASSIGN_OR_RETURN(const Model model, InferModel(launch.request));
  if (launch.plan.block_dim() == 0) {
    TS_RETURN_IF_ERROR(CheckNothingToDo(model));
    return Report{false, "every output is empty, and nothing is launched"};
  }
  TS_ASSIGN_OR_RETURN(Program program, BindProgram(launch, model, library));
  if (IndexesEmptyAxis(model)) {
    return Report{true, "a gather indexes an empty axis, so no input is valid; checked the layout"};
  }
  const absl::StatusOr<Survey> survey = SurveyRanges(program, model, {effort.operations});
  if (absl::IsResourceExhausted(survey.status())) return Sample(program, model, effort);
  TS_RETURN_IF_ERROR(survey.status());

  const int64_t work = survey->data_work + ReferenceWork(model);
  Tally tally;
  int64_t left = effort.elements;
  for (const Flavour flavour : kFlavours) {
    if (work > left || (tally.runs > 0 && 3 * work > effort.elements / kRepeatShare)) break;
    left -= work;
    TS_RETURN_IF_ERROR(Within(TryInputs(program, model, flavour, effort, tally), "on ",
                              FlavourName(flavour), " inputs"));
  }
  TS_RETURN_IF_ERROR(survey->verdict);

  const std::string steps = absl::StrCat(survey->transfers, " transfers and ", survey->calls,
                                         " calls on ", CoresOf(program));
  if (tally.runs == 0) {
    return Report{true, absl::StrCat("too large to run: checked by ranges the bounds, limits and "
                                     "synchronisation of ",
                                     steps, ", and that each output byte is written once; values",
                                     survey->races_checked ? "" : " and races in device memory",
                                     " were not checked")};
  }
  std::string summary =
      absl::StrCat("ran ", steps, " with ", tally.runs, tally.runs == 1 ? " set" : " sets",
                   " of inputs: ", tally.compared, " results match the reference");
  if (tally.unspecified > 0)
    absl::StrAppend(&summary, ", and ", tally.unspecified, " are unspecified");
  return Report{false, summary};
}

absl::StatusOr<std::vector<HostTensor>> RunGraph(const Launch& launch,
                                                 absl::Span<const HostTensor> inputs) {
  TS_ASSIGN_OR_RETURN(const Model model, InferModel(launch.request));
  TS_ASSIGN_OR_RETURN(const std::vector<Source> readers, ReadersOf(inputs, model));
  std::vector<HostTensor> outputs;
  outputs.reserve(model.outputs.size());
  for (const size_t output : model.outputs) {
    outputs.push_back({model.values[output].dtype, model.values[output].shape});
  }
  if (launch.plan.block_dim() == 0) {
    TS_RETURN_IF_ERROR(CheckNothingToDo(model));
    return outputs;
  }
  TS_ASSIGN_OR_RETURN(Program program, BindProgram(launch, model));
  if (IndexesEmptyAxis(model)) return Malformed("inputs", "the graph gathers from an empty axis");
  TS_ASSIGN_OR_RETURN(const Survey survey, SurveyRanges(program, model, {kRunEffort.operations}));
  if (survey.data_work > kRunEffort.elements) {
    return absl::ResourceExhaustedError("the graph is too large to run on a CPU");
  }
  TS_ASSIGN_OR_RETURN(const Execution execution,
                      Execute(program, readers, 2 * kRunEffort.operations));
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].bytes = execution.outputs[i];
  }
  return outputs;
}

}  // namespace tilesmith::replay
