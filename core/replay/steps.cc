#include "core/replay/steps.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/replay/core_flags.h"
#include "core/replay/fault.h"
#include "core/replay/operands.h"

namespace tilesmith::replay {
namespace {

using StepList = google::protobuf::RepeatedPtrField<v1::Step>;

absl::StatusOr<Pipe> PipeOf(v1::Pipe pipe, Member member) {
  const bool on_cube = member == kCubeCore;
  if (pipe == v1::PIPE_MTE2) return kLoadPipe;
  if (pipe == v1::PIPE_V && !on_cube) return kVectorPipe;
  if (pipe == v1::PIPE_MTE3 && !on_cube) return kStorePipe;
  if (pipe == v1::PIPE_MTE1 && on_cube) return kMovePipe;
  if (pipe == v1::PIPE_M && on_cube) return kMultiplyPipe;
  if (pipe == v1::PIPE_FIX && on_cube) return kFixPipe;
  return Fault("it names no pipe of a ", on_cube ? "cube" : "vector", " core");
}

// What a name stood for before a step took it; an id of -1 for nothing.
struct Shadowed {
  std::string name;
  Formulas::Id id = -1;
};

class StepBinder {
 public:
  StepBinder(const Model& model, Declarations declarations, Program& program)
      : declared_(std::move(declarations)),
        program_(program),
        scatters_(std::ranges::any_of(model.values, [](const Value& value) {
          return FamilyOf(value.operation.op) == Family::kScatter;
        })) {}

  absl::Status Run(const v1::Program& source) {
    for (Formulas::Id& index : program_.core_indices) index = formulas().Variable();
    for (const v1::Stage& given : source.stages()) {
      const std::string path = absl::StrCat("stages[", program_.stages.size(), "]");
      if (program_.members.size() == 1 &&
          !(program_.members[0] == kCubeCore ? given.steps() : given.cube_steps()).empty()) {
        return Fault(path, " has steps for a kind of core that the kernel lacks");
      }
      Stage& stage = program_.stages.emplace_back();
      for (const Member member : program_.members) {
        member_ = member;
        declared_.names[source.core_index()] = program_.core_indices[member];
        TS_RETURN_IF_ERROR(
            member == kCubeCore
                ? BindSteps(given.cube_steps(), path + ".cubeSteps", stage.steps[member])
                : BindSteps(given.steps(), path + ".steps", stage.steps[member]));
        CloseScope(0);
      }
    }
    return absl::OkStatus();
  }

 private:
  Formulas& formulas() { return program_.formulas; }

  // Puts `name` in scope until the enclosing list of steps ends.
  void Introduce(const std::string& name, Formulas::Id id) {
    const auto found = declared_.names.find(name);
    shadowed_.push_back({name, found == declared_.names.end() ? -1 : found->second});
    declared_.names[name] = id;
  }

  // The same for the name that a step is known by.
  void Introduce(const std::string& name, Formulas::Id id, Step& step) {
    Introduce(name, id);
    step.name = name;
    absl::StrAppend(&step.label, " (", name, ")");
  }

  void CloseScope(size_t depth) {
    for (; shadowed_.size() > depth; shadowed_.pop_back()) {
      const auto& [name, id] = shadowed_.back();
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

  absl::Status BindLoop(const v1::Loop& source, Step& step) {
    TS_ASSIGN_OR_RETURN(step.first, formulas().Compile(source.begin(), declared_.names));
    TS_ASSIGN_OR_RETURN(step.second, formulas().Compile(source.end(), declared_.names));
    for (const v1::Carried& given : source.carried()) {
      Carried& carried = step.carried.emplace_back(formulas().Variable());
      TS_ASSIGN_OR_RETURN(carried.initial, formulas().Compile(given.initial(), declared_.names));
    }
    for (int i = 0; i < source.carried_size(); ++i) {
      Introduce(source.carried(i).name(), step.carried[i].variable);
    }
    Introduce(source.index(), step.variable, step);
    return absl::OkStatus();
  }

  absl::Status BindRead(const v1::IndexRead& source, Step& step) {
    TS_ASSIGN_OR_RETURN(step.target, PlaceOf(declared_.tensors, source.tensor(), "tensor"));
    TS_ASSIGN_OR_RETURN(step.first, formulas().Compile(source.offset(), declared_.names));
    TS_ASSIGN_OR_RETURN(
        step.second,
        formulas().Compile(source.condition().empty() ? "1" : source.condition(), declared_.names));
    const DeviceTensor& tensor = program_.tensors[step.target];
    if (!IsInteger(tensor.dtype)) return Fault("it reads no integer");
    if (tensor.role != v1::GlobalTensor::ROLE_INPUT && !source.refresh()) {
      return Fault("this launch writes ", tensor.name, ", so without a refresh it may be stale");
    }
    // The cube core's steps are bound first, and what it reads are no scatter's indices.
    if (member_ == kCubeCore) read_by_cube_.insert(step.target);
    if (scatters_ && !read_by_cube_.contains(step.target)) indexed_.insert(step.variable);
    Introduce(source.name(), step.variable, step);
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> QueueNamed(const std::string& name) const {
    TS_ASSIGN_OR_RETURN(const size_t place, PlaceOf(declared_.buffers, name, "buffer"));
    const LocalBuffer& buffer = program_.buffers[place];
    if (!buffer.is_queue() || (buffer.scope == v1::SCOPE_UB) == (member_ == kCubeCore)) {
      return Fault("buffer ", name, " is no queue of this core");
    }
    return place;
  }

  absl::Status BindFlag(const v1::Flag& source, const char* verb, Step& step) const {
    Flag& flag = step.flag;
    TS_ASSIGN_OR_RETURN(flag.source, PipeOf(source.source(), member_));
    TS_ASSIGN_OR_RETURN(flag.target, PipeOf(source.target(), member_));
    absl::StrAppend(&step.label, " (", verb, " ", kPipeNames[flag.source], "_",
                    kPipeNames[flag.target], ")");
    if (flag.source == flag.target) return Fault("a flag must join two pipes");
    flag.first_id = source.first_id();
    if (!source.queue().empty()) {
      TS_ASSIGN_OR_RETURN(flag.queue, QueueNamed(source.queue()));
    }
    return absl::OkStatus();
  }

  absl::Status BindCoreFlag(const v1::CoreFlag& source, Step& step) const {
    const bool sets = step.kind == v1::Step::kSetCoreFlag;
    absl::StrAppend(&step.label, sets ? " (set" : " (wait", " core flag ", source.id(), ")");
    if (program_.members.size() == 1) return Fault("only a mixed kernel has flags between cores");
    if (source.id() < 0 || source.id() >= CoreFlags::kIds) {
      return Fault("a kernel has only the core flags 0 to ", CoreFlags::kIds - 1);
    }
    step.flag.first_id = source.id();
    if (sets) {
      TS_ASSIGN_OR_RETURN(step.flag.source, PipeOf(source.pipe(), member_));
    }
    return absl::OkStatus();
  }

  // All of a step but its body.
  absl::Status BindHead(const v1::Step& source, Step& step) {
    step.kind = source.kind_case();
    step.variable = formulas().Variable();
    const StepScope scope = {declared_, program_, step};
    switch (step.kind) {
      case v1::Step::kDefine:
        return BindDefinition(source.define(), step);
      case v1::Step::kLoop:
        return BindLoop(source.loop(), step);
      case v1::Step::kBranch: {
        TS_ASSIGN_OR_RETURN(step.first,
                            formulas().Compile(source.branch().condition(), declared_.names));
        return absl::OkStatus();
      }
      case v1::Step::kAdvance: {
        absl::StrAppend(&step.label, " (advance ", source.advance(), ")");
        TS_ASSIGN_OR_RETURN(step.target, QueueNamed(source.advance()));
        return absl::OkStatus();
      }
      case v1::Step::kRead:
        return BindRead(source.read(), step);
      case v1::Step::kLoad:
        return BindWork(source.load(), scope);
      case v1::Step::kStore:
        return BindWork(source.store(), scope);
      case v1::Step::kCall:
        return BindWork(source.call(), scope);
      case v1::Step::kMatrixLoad:
        return BindWork(source.matrix_load(), scope);
      case v1::Step::kMatrixClear:
        return BindClear(source.matrix_clear(), scope);
      case v1::Step::kMatrixMove:
        return BindWork(source.matrix_move(), scope);
      case v1::Step::kMultiply:
        return BindWork(source.multiply(), scope);
      case v1::Step::kMatrixStore:
        return BindWork(source.matrix_store(), scope);
      case v1::Step::kSetFlag:
        return BindFlag(source.set_flag(), "set", step);
      case v1::Step::kWaitFlag:
        return BindFlag(source.wait_flag(), "wait", step);
      case v1::Step::kSetCoreFlag:
        return BindCoreFlag(source.set_core_flag(), step);
      case v1::Step::kWaitCoreFlag:
        return BindCoreFlag(source.wait_core_flag(), step);
      case v1::Step::kBarrier: {
        TS_ASSIGN_OR_RETURN(step.flag.source, PipeOf(source.barrier(), member_));
        return absl::OkStatus();
      }
      case v1::Step::KIND_NOT_SET:
        break;
    }
    return Fault("it is blank");
  }

  // For a step that does work, once its operands are bound.
  absl::Status FinishWork(Step& step) {
    const bool is_vector_work = step.kind == v1::Step::kLoad || step.kind == v1::Step::kStore ||
                                step.kind == v1::Step::kCall;
    if (is_vector_work == (member_ == kCubeCore)) return Fault("it is for the other kind of core");
    for (const auto* list : {&step.extents, &step.other_numbers}) {
      for (const Step::Binding& each : *list) {
        formulas().CollectVariables(each.formula, step.variables);
      }
    }
    step.seen.resize(step.variables.size());
    if (!step.transfer) return absl::OkStatus();
    if (member_ == kCubeCore) program_.stages.back().shares_memory = true;
    step.transfer->indexed = step.transfer->store && AnyIsIndexed(step.variables);
    return absl::OkStatus();
  }

  // With the loop's own steps in scope.
  absl::Status BindNextValues(const v1::Loop& source, Step& step) {
    for (int i = 0; i < source.carried_size(); ++i) {
      Carried& own = step.carried[i];
      TS_ASSIGN_OR_RETURN(own.next, formulas().Compile(source.carried(i).next(), declared_.names));
      std::vector<Formulas::Id> used;
      formulas().CollectVariables(own.next, used);
      for (const Carried& other : step.carried) {
        if (&other == &own || std::ranges::count(used, other.variable) == 0) continue;
        return Fault("the next ", source.carried(i).name(), " names another carried number");
      }
    }
    return absl::OkStatus();
  }

  // Leaves what they define in scope.
  absl::Status BindSteps(const StepList& sources, const std::string& path,
                         std::vector<Step>& steps) {
    for (const v1::Step& source : sources) {
      const std::string own = absl::StrCat(path, "[", steps.size(), "]");
      const size_t depth = shadowed_.size();
      Step& step = steps.emplace_back();
      step.label = own;
      absl::Status status = BindHead(source, step);
      if (status.ok() && step.pipe != kScalarPipe) status = FinishWork(step);
      TS_RETURN_IF_ERROR(Within(status, step.label));
      if (!source.has_loop() && !source.has_branch()) continue;
      const StepList& body = source.has_loop() ? source.loop().steps() : source.branch().steps();
      TS_RETURN_IF_ERROR(BindSteps(body, own + ".steps", step.body));
      TS_RETURN_IF_ERROR(Within(BindNextValues(source.loop(), step), step.label));
      CloseScope(depth);
    }
    return absl::OkStatus();
  }

  Declarations declared_;
  Program& program_;
  bool scatters_;
  // The core whose steps are being bound.
  Member member_ = kFirstVectorCore;
  std::vector<Shadowed> shadowed_;
  absl::flat_hash_set<size_t> read_by_cube_;
  // The variables whose values may depend on a scatter's indices.
  absl::flat_hash_set<Formulas::Id> indexed_;
};

}  // namespace

absl::StatusOr<size_t> PlaceOf(const Places& places, const std::string& name, const char* kind) {
  const auto found = places.find(name);
  if (found == places.end()) return Fault("there is no ", kind, " named \"", name, "\"");
  return found->second;
}

absl::Status BindStages(const v1::Program& source, const Model& model, Declarations declarations,
                        Program& program) {
  return StepBinder(model, std::move(declarations), program).Run(source);
}

}  // namespace tilesmith::replay
