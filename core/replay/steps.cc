#include "core/replay/steps.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/replay/fault.h"
#include "core/replay/library.h"
#include "core/replay/signature.h"

namespace tilesmith::replay {
namespace {

using StepList = google::protobuf::RepeatedPtrField<v1::Step>;

absl::StatusOr<Pipe> PipeOf(v1::Pipe pipe) {
  if (pipe == v1::PIPE_MTE2) return kLoadPipe;
  if (pipe == v1::PIPE_V) return kVectorPipe;
  if (pipe == v1::PIPE_MTE3) return kStorePipe;
  return Fault("it names no pipe");
}

// What a name stood for before a step took it; an id of -1 for nothing.
struct Shadowed {
  std::string name;
  Formulas::Id id = -1;
  Expr spelling;
};

class StepBinder {
 public:
  StepBinder(Declarations declarations, Program& program)
      : declared_(std::move(declarations)), program_(program) {}

  absl::Status Run(const v1::Program& source) {
    declared_.names[source.core_index()] = program_.core_index = formulas().Variable();
    for (const v1::Stage& stage : source.stages()) {
      const std::string path = absl::StrCat("stages[", program_.stages.size(), "]");
      TS_RETURN_IF_ERROR(BindSteps(stage.steps(), path, program_.stages.emplace_back()));
    }
    return absl::OkStatus();
  }

 private:
  Formulas& formulas() { return program_.formulas; }

  absl::Status Bind(const std::string& text, int64_t& value, std::vector<Step::Binding>& list) {
    if (text.empty()) return absl::OkStatus();
    TS_ASSIGN_OR_RETURN(const Formulas::Id id, formulas().Compile(text, declared_.names));
    list.push_back({id, &value});
    return absl::OkStatus();
  }

  absl::Status BindTransfer(const v1::Transfer& source, Step& step) {
    const bool store = step.kind == v1::Step::kStore;
    absl::StrAppend(&step.label, store ? " (store " : " (load ", source.tile(),
                    store ? " to " : " from ", source.tensor(), ")");
    step.transfer = std::make_unique<Transfer>(Transfer{store, source.whole_blocks()});
    Transfer& transfer = *step.transfer;
    TS_ASSIGN_OR_RETURN(transfer.tensor, PlaceOf(declared_.tensors, source.tensor(), "tensor"));
    TS_ASSIGN_OR_RETURN(transfer.tile, PlaceOf(declared_.tiles, source.tile(), "tile"));
    TS_RETURN_IF_ERROR(Bind(source.rows(), transfer.rows, step.extents));
    TS_RETURN_IF_ERROR(Bind(source.row_elements(), transfer.row_elements, step.extents));
    if (step.extents.size() != 2) return Fault("it lacks rows or rowElements");
    TS_RETURN_IF_ERROR(Bind(source.tensor_offset(), transfer.tensor_offset, step.other_numbers));
    TS_RETURN_IF_ERROR(Bind(source.tensor_pitch(), transfer.tensor_pitch, step.other_numbers));
    TS_RETURN_IF_ERROR(Bind(source.tile_offset(), transfer.tile_offset, step.other_numbers));
    return Bind(source.tile_pitch(), transfer.tile_pitch, step.other_numbers);
  }

  absl::Status BindView(const v1::View& source, Operand& view, Step& step) {
    view.kind = v1::Operand::kView;
    TS_ASSIGN_OR_RETURN(view.tile, PlaceOf(declared_.tiles, source.tile(), "tile"));
    view.strides.resize(step.call->extents.size());
    if (source.strides_size() != std::ssize(view.strides)) {
      return Fault("the view of ", source.tile(), " has ", source.strides_size(), " strides for ",
                   view.strides.size(), " extents");
    }
    for (int i = 0; i < source.strides_size(); ++i) {
      TS_RETURN_IF_ERROR(Bind(source.strides(i), view.strides[i], step.other_numbers));
    }
    return Bind(source.offset(), view.offset, step.other_numbers);
  }

  absl::Status BindOperands(const v1::Call& source, Step& step) {
    Call& call = *step.call;
    call.outputs.resize(source.outputs_size());
    for (int i = 0; i < source.outputs_size(); ++i) {
      TS_RETURN_IF_ERROR(BindView(source.outputs(i), call.outputs[i], step));
    }
    call.operation.operands = call.operation.result = program_.tiles[call.outputs[0].tile].dtype;
    call.inputs.resize(source.inputs_size());
    bool typed = false;
    for (int i = 0; i < source.inputs_size(); ++i) {
      Operand& input = call.inputs[i];
      input.kind = source.inputs(i).kind_case();
      input.scalar = AsWord(source.inputs(i).value());
      TS_RETURN_IF_ERROR(Bind(source.inputs(i).int_value(), input.scalar, step.other_numbers));
      if (!input.is_view()) continue;
      TS_RETURN_IF_ERROR(BindView(source.inputs(i).view(), input, step));
      if ((call.operation.op != Op::kWhere || i > 0) && !std::exchange(typed, true)) {
        call.operation.operands = program_.tiles[input.tile].dtype;
      }
    }
    return absl::OkStatus();
  }

  absl::Status BindCall(const v1::Call& source, Step& step) {
    if (source.outputs().empty()) return Fault(source.op(), " has no output");
    absl::StrAppend(&step.label, " (", source.op(), " into ", source.outputs(0).tile(), ")");
    const std::optional<Op> op = FindOp(source.op());
    if (!op) return Fault("no call has that op");
    step.call = std::make_unique<Call>();
    Call& call = *step.call;
    call.operation = OperationOf(*op, source);
    call.accumulate = source.accumulate();
    call.form = source.form();
    call.extents.resize(source.extents_size());
    for (int i = 0; i < source.extents_size(); ++i) {
      if (source.extents(i).empty()) return Fault("extent ", i, " is blank");
      TS_RETURN_IF_ERROR(Bind(source.extents(i), call.extents[i], step.extents));
    }
    call.reduced.resize(call.extents.size());
    for (const int axis : source.reduced_axes()) {
      if (axis < 0 || axis >= source.extents_size()) return Fault("it has no axis ", axis);
      call.reduced[axis] = true;
    }
    for (const std::string& scratch : source.scratch()) {
      TS_ASSIGN_OR_RETURN(call.scratch.emplace_back(), PlaceOf(declared_.tiles, scratch, "tile"));
    }
    TS_RETURN_IF_ERROR(BindOperands(source, step));
    TS_RETURN_IF_ERROR(Bind(source.index_base(), call.index_base, step.other_numbers));
    TS_RETURN_IF_ERROR(Bind(source.k(), call.k, step.extents));
    TS_RETURN_IF_ERROR(Bind(source.held(), call.held, step.other_numbers));
    TS_RETURN_IF_ERROR(Bind(source.table_stride(), call.table_stride, step.other_numbers));
    TS_RETURN_IF_ERROR(Bind(source.table_extent(), call.table_extent, step.other_numbers));
    return BindFunction(source, step);
  }

  absl::Status BindFunction(const v1::Call& source, Step& step) {
    Call& call = *step.call;
    TS_RETURN_IF_ERROR(CheckSignature(program_, call));
    const std::optional<Implementation> found =
        FindFunction(program_, call, source, declared_.definitions);
    if (!found) return absl::OkStatus();
    call.function = {found->works_in_place, found->uses_library_ub, found->element_multiple};
    TS_ASSIGN_OR_RETURN(const Formulas::Id scratch,
                        formulas().Lower(found->scratch_bytes, declared_.names));
    step.other_numbers.push_back({scratch, &call.function->scratch_bytes});
    return absl::OkStatus();
  }

  // Puts `name` in scope until the enclosing list of steps ends.
  void Introduce(const std::string& name, Formulas::Id id, Step& step) {
    const auto found = declared_.names.find(name);
    shadowed_.push_back({name, found == declared_.names.end() ? -1 : found->second,
                         Substitute(Expr::Symbol(name), declared_.definitions)});
    declared_.names[name] = id;
    declared_.definitions.erase(name);
    step.name = name;
    absl::StrAppend(&step.label, " (", name, ")");
  }

  void CloseScope(size_t depth) {
    for (; shadowed_.size() > depth; shadowed_.pop_back()) {
      const auto& [name, id, spelling] = shadowed_.back();
      declared_.definitions[name] = spelling;
      if (id < 0) {
        declared_.names.erase(name);
      } else {
        declared_.names[name] = id;
      }
    }
  }

  bool AnyIsIndexed(const std::vector<Formulas::Id>& variables) const {
    return std::ranges::any_of(variables, [&](Formulas::Id id) { return indexed_.contains(id); });
  }

  absl::Status BindDefinition(const v1::Definition& source, Step& step) {
    TS_ASSIGN_OR_RETURN(step.first, formulas().Compile(source.value(), declared_.names));
    formulas().CollectVariables(step.first, step.variables);
    if (AnyIsIndexed(step.variables)) indexed_.insert(step.variable);
    Introduce(source.name(), formulas().IsConstant(step.first) ? step.first : step.variable, step);
    return absl::OkStatus();
  }

  absl::Status BindRead(const v1::IndexRead& source, Step& step) {
    TS_ASSIGN_OR_RETURN(step.target, PlaceOf(declared_.tensors, source.tensor(), "tensor"));
    TS_ASSIGN_OR_RETURN(step.first, formulas().Compile(source.offset(), declared_.names));
    const DeviceTensor& tensor = program_.tensors[step.target];
    if (!IsInteger(tensor.dtype)) return Fault("it reads no integer");
    if (tensor.role != v1::GlobalTensor::ROLE_INPUT && !source.refresh()) {
      return Fault("this launch writes ", tensor.name, ", so without a refresh it may be stale");
    }
    indexed_.insert(step.variable);
    Introduce(source.name(), step.variable, step);
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> QueueNamed(const std::string& name) const {
    TS_ASSIGN_OR_RETURN(const size_t place, PlaceOf(declared_.buffers, name, "buffer"));
    if (!program_.buffers[place].is_queue()) return Fault("buffer ", name, " is no queue");
    return place;
  }

  absl::Status BindFlag(const v1::Flag& source, const char* verb, Step& step) const {
    Flag& flag = step.flag;
    TS_ASSIGN_OR_RETURN(flag.source, PipeOf(source.source()));
    TS_ASSIGN_OR_RETURN(flag.target, PipeOf(source.target()));
    absl::StrAppend(&step.label, " (", verb, " ", kPipeNames[flag.source], "_",
                    kPipeNames[flag.target], ")");
    if (flag.source == flag.target) return Fault("a flag must join two pipes");
    flag.first_id = source.first_id();
    if (!source.queue().empty()) {
      TS_ASSIGN_OR_RETURN(flag.queue, QueueNamed(source.queue()));
    }
    return absl::OkStatus();
  }

  // All of a step but its body.
  absl::Status BindHead(const v1::Step& source, Step& step) {
    step.kind = source.kind_case();
    step.variable = formulas().Variable();
    const Formulas::Names& names = declared_.names;
    switch (step.kind) {
      case v1::Step::kDefine:
        return BindDefinition(source.define(), step);
      case v1::Step::kLoop: {
        TS_ASSIGN_OR_RETURN(step.first, formulas().Compile(source.loop().begin(), names));
        TS_ASSIGN_OR_RETURN(step.second, formulas().Compile(source.loop().end(), names));
        Introduce(source.loop().index(), step.variable, step);
        return absl::OkStatus();
      }
      case v1::Step::kBranch: {
        TS_ASSIGN_OR_RETURN(step.first, formulas().Compile(source.branch().condition(), names));
        return absl::OkStatus();
      }
      case v1::Step::kAdvance: {
        absl::StrAppend(&step.label, " (advance ", source.advance(), ")");
        TS_ASSIGN_OR_RETURN(step.target, QueueNamed(source.advance()));
        return absl::OkStatus();
      }
      case v1::Step::kLoad:
        return BindTransfer(source.load(), step);
      case v1::Step::kStore:
        return BindTransfer(source.store(), step);
      case v1::Step::kRead:
        return BindRead(source.read(), step);
      case v1::Step::kCall:
        return BindCall(source.call(), step);
      case v1::Step::kSetFlag:
        return BindFlag(source.set_flag(), "set", step);
      case v1::Step::kWaitFlag:
        return BindFlag(source.wait_flag(), "wait", step);
      case v1::Step::kBarrier: {
        TS_ASSIGN_OR_RETURN(step.flag.source, PipeOf(source.barrier()));
        return absl::OkStatus();
      }
      case v1::Step::kMatrixLoad:
      case v1::Step::kMatrixClear:
      case v1::Step::kMatrixMove:
      case v1::Step::kMultiply:
      case v1::Step::kMatrixStore:
      case v1::Step::kSetCoreFlag:
      case v1::Step::kWaitCoreFlag:
        return Fault("the replayer does not run the cube's steps");
      case v1::Step::KIND_NOT_SET:
        break;
    }
    return Fault("it is blank");
  }

  absl::Status BindSteps(const StepList& sources, const std::string& path,
                         std::vector<Step>& steps) {
    const size_t outer = shadowed_.size();
    for (const v1::Step& source : sources) {
      const std::string own = absl::StrCat(path, ".steps[", steps.size(), "]");
      const size_t inner = shadowed_.size();
      Step& step = steps.emplace_back();
      step.label = own;
      const absl::Status status = BindHead(source, step);
      TS_RETURN_IF_ERROR(Within(status, step.label));
      for (const auto* list : {&step.extents, &step.other_numbers}) {
        for (const Step::Binding& each : *list) {
          formulas().CollectVariables(each.formula, step.variables);
        }
      }
      if (step.transfer) step.transfer->indexed = AnyIsIndexed(step.variables);
      step.seen.resize(step.variables.size());
      if (source.has_loop() || source.has_branch()) {
        const StepList& body = source.has_loop() ? source.loop().steps() : source.branch().steps();
        TS_RETURN_IF_ERROR(BindSteps(body, own, step.body));
        CloseScope(inner);
      }
    }
    CloseScope(outer);
    return absl::OkStatus();
  }

  Declarations declared_;
  Program& program_;
  std::vector<Shadowed> shadowed_;
  // The variables whose values depend on an index read.
  absl::flat_hash_set<Formulas::Id> indexed_;
};

}  // namespace

absl::StatusOr<size_t> PlaceOf(const Places& places, const std::string& name, const char* kind) {
  const auto found = places.find(name);
  if (found == places.end()) return Fault("there is no ", kind, " named \"", name, "\"");
  return found->second;
}

absl::Status BindStages(const v1::Program& source, Declarations declarations, Program& program) {
  return StepBinder(std::move(declarations), program).Run(source);
}

}  // namespace tilesmith::replay
