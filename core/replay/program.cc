#include "core/replay/program.h"

#include <algorithm>
#include <utility>

#include "core/replay/fault.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kMaxBuffers = 64;
// Far above any real memory, and low enough that sums of such sizes cannot wrap.
constexpr int64_t kMaxBytes = int64_t{1} << 60;

using Places = absl::flat_hash_map<std::string, size_t>;
using StepList = google::protobuf::RepeatedPtrField<v1::Step>;

absl::StatusOr<size_t> PlaceOf(const Places& places, const std::string& name, const char* kind) {
  const auto found = places.find(name);
  if (found == places.end()) return Fault("there is no ", kind, " named \"", name, "\"");
  return found->second;
}

absl::Status Declare(Places& places, const std::string& name) {
  if (!places.emplace(name, places.size()).second) return Fault("the name is declared twice");
  return absl::OkStatus();
}

absl::StatusOr<DType> DeclaredDType(const std::string& text) {
  absl::StatusOr<DType> dtype = ParseDType(text, "dtype");
  if (!dtype.ok()) return Fault(dtype.status().message());
  return dtype;
}

class Binder {
 public:
  Binder(const Launch& launch, const Model& model) : launch_(launch), model_(model) {}

  absl::StatusOr<Program> Run() {
    const v1::Program& source = launch_.variant.program();
    program_.chip = launch_.chip;
    program_.cores = launch_.plan.block_dim();
    for (const auto& [name, value] : launch_.fields) names_[name] = formulas().Constant(value);
    for (const v1::Definition& definition : source.definitions()) {
      const absl::StatusOr<int64_t> value = formulas().ValueOf(definition.value(), names_);
      TS_RETURN_IF_ERROR(Within(value.status(), "definition ", definition.name()));
      names_[definition.name()] = formulas().Constant(*value);
    }
    for (const size_t output : model_.outputs) {
      const Value& value = model_.values[output];
      const int64_t width = BytesOf(value.dtype);
      if (value.elements > kMaxBytes / width) return Fault(value.name, " passes 2^60 bytes");
      program_.regions.push_back(
          {absl::StrCat("output ", program_.regions.size(), " (", value.name, ")"),
           value.elements * width, width});
    }
    program_.regions.push_back({"the workspace"});
    for (const v1::GlobalTensor& tensor : source.tensors()) {
      TS_RETURN_IF_ERROR(Within(AddTensor(tensor), "tensor ", tensor.name()));
    }
    for (const v1::LocalBuffer& buffer : source.buffers()) {
      TS_RETURN_IF_ERROR(Within(AddBuffer(buffer), "buffer ", buffer.name()));
    }
    for (const v1::LocalTile& tile : source.tiles()) {
      TS_RETURN_IF_ERROR(Within(AddTile(tile), "tile ", tile.name()));
    }
    TS_RETURN_IF_ERROR(CheckTotals());
    names_[source.core_index()] = program_.core_index = formulas().Variable();
    for (const v1::Stage& stage : source.stages()) {
      const std::string path = absl::StrCat("stages[", program_.stages.size(), "]");
      TS_RETURN_IF_ERROR(BindSteps(stage.steps(), path, program_.stages.emplace_back()));
    }
    return std::move(program_);
  }

 private:
  Formulas& formulas() { return program_.formulas; }

  absl::StatusOr<int64_t> Size(const std::string& text) {
    if (text.empty()) return 0;
    TS_ASSIGN_OR_RETURN(const int64_t size, formulas().ValueOf(text, names_));
    if (size < 0 || size > kMaxBytes) return Fault("\"", text, "\" is ", size);
    return size;
  }

  absl::Status AddTensor(const v1::GlobalTensor& source) {
    TS_RETURN_IF_ERROR(Declare(tensors_, source.name()));
    DeviceTensor& tensor = program_.tensors.emplace_back(source.name(), source.role());
    TS_ASSIGN_OR_RETURN(tensor.dtype, DeclaredDType(source.dtype()));
    TS_ASSIGN_OR_RETURN(tensor.elements, Size(source.elements()));
    tensor.width = BytesOf(tensor.dtype);
    if (tensor.elements > kMaxBytes / tensor.width) return Fault("it passes 2^60 bytes");
    if (tensor.role == v1::GlobalTensor::ROLE_WORKSPACE) {
      TS_ASSIGN_OR_RETURN(tensor.offset_bytes, Size(source.offset_bytes()));
      if (tensor.offset_bytes % tensor.width != 0) return Fault("it starts inside an element");
      tensor.home = model_.outputs.size();
      Region& workspace = program_.regions.back();
      workspace.grain = std::min(workspace.grain, tensor.width);
      workspace.bytes =
          std::max(workspace.bytes, tensor.offset_bytes + tensor.elements * tensor.width);
      return absl::OkStatus();
    }
    const bool is_input = tensor.role == v1::GlobalTensor::ROLE_INPUT;
    tensor.home = static_cast<size_t>(source.position());
    if ((!is_input && tensor.role != v1::GlobalTensor::ROLE_OUTPUT) || !source.has_position() ||
        tensor.home >= (is_input ? model_.input_count : model_.outputs.size())) {
      return Fault("its role and position name nothing in the graph");
    }
    const Value& value = model_.values[is_input ? tensor.home : model_.outputs[tensor.home]];
    if (value.dtype != tensor.dtype || value.elements != tensor.elements) {
      return Fault("it has ", tensor.elements, " elements of ", NameOf(tensor.dtype),
                   ", but the graph's ", value.name, " has ", value.elements, " of ",
                   NameOf(value.dtype));
    }
    return absl::OkStatus();
  }

  absl::Status AddBuffer(const v1::LocalBuffer& source) {
    TS_RETURN_IF_ERROR(Declare(buffers_, source.name()));
    UbBuffer buffer = {source.name(), source.position()};
    TS_ASSIGN_OR_RETURN(buffer.offset, Size(source.offset_bytes()));
    TS_ASSIGN_OR_RETURN(buffer.bytes, Size(source.bytes()));
    TS_ASSIGN_OR_RETURN(buffer.copies, Size(source.copies()));
    if (buffer.offset + Wide{buffer.bytes} * buffer.copies > program_.chip.ub_bytes) {
      return Fault(buffer.copies, " copies of ", buffer.bytes, " B from byte ", buffer.offset,
                   " overflow the ", program_.chip.ub_bytes, " B of UB");
    }
    if (buffer.offset % kBlockBytes != 0 || buffer.bytes % kBlockBytes != 0) {
      return Fault("its ", buffer.bytes, " B from byte ", buffer.offset, " are not whole blocks");
    }
    const int64_t asked = launch_.request.options().buffer_copies();
    if (asked > 0 && buffer.copies > asked) {
      return Fault("it has ", buffer.copies, " copies, but bufferCopies is ", asked);
    }
    const int64_t end = buffer.offset + buffer.bytes * buffer.copies;
    for (const UbBuffer& other : program_.buffers) {
      const int64_t from = std::max(buffer.offset, other.offset);
      const int64_t to = std::min(end, other.offset + other.bytes * other.copies);
      if (from < to) return Fault("it overlaps ", other.name, " in UB bytes ", Range(from, to));
    }
    if (buffer.position == v1::LocalBuffer::POSITION_RESERVED) {
      program_.reserved_bytes += end - buffer.offset;
    } else {
      program_.ub_top = std::max(program_.ub_top, end);
    }
    program_.buffers.push_back(std::move(buffer));
    return absl::OkStatus();
  }

  absl::Status AddTile(const v1::LocalTile& source) {
    TS_RETURN_IF_ERROR(Declare(tiles_, source.name()));
    UbTile& tile = program_.tiles.emplace_back(source.name());
    TS_ASSIGN_OR_RETURN(tile.dtype, DeclaredDType(source.dtype()));
    TS_ASSIGN_OR_RETURN(tile.buffer, PlaceOf(buffers_, source.buffer(), "buffer"));
    TS_ASSIGN_OR_RETURN(tile.offset, Size(source.offset_bytes()));
    TS_ASSIGN_OR_RETURN(tile.bytes, Size(source.bytes()));
    tile.width = BytesOf(tile.dtype);
    const UbBuffer& buffer = program_.buffers[tile.buffer];
    if (buffer.position == v1::LocalBuffer::POSITION_RESERVED) return Fault("it lies in a reserve");
    if (tile.offset + tile.bytes > (buffer.copies == 0 ? 0 : buffer.bytes)) {
      return Fault("its bytes ", Range(tile.offset, tile.offset + tile.bytes), " leave buffer ",
                   buffer.name, " (", buffer.copies, " x ", buffer.bytes, " B)");
    }
    if (tile.offset % kBlockBytes != 0) return Fault("it starts inside a block, at ", tile.offset);
    return absl::OkStatus();
  }

  Wide CopiesAt(v1::LocalBuffer::Position position) const {
    Wide copies = 0;
    for (const UbBuffer& buffer : program_.buffers) {
      if (buffer.position == position) copies += buffer.copies;
    }
    return copies;
  }

  absl::Status CheckTotals() const {
    const Wide in = CopiesAt(v1::LocalBuffer::POSITION_VECIN);
    const Wide out = CopiesAt(v1::LocalBuffer::POSITION_VECOUT);
    if (in + out + CopiesAt(v1::LocalBuffer::POSITION_VECCALC) > kMaxBuffers) {
      return Fault("the program has more than ", kMaxBuffers, " buffers, counting copies");
    }
    const int64_t events = program_.chip.arch == kArch910A ? 4 : 8;
    if (std::max(in, out) > events) {
      return Fault("the program has ", static_cast<int64_t>(std::max(in, out)),
                   " queue buffers at ", in > out ? "VECIN" : "VECOUT",
                   ", and the chip has events for ", events);
    }
    int64_t bytes = 0;
    for (const UbBuffer& buffer : program_.buffers) bytes += buffer.bytes * buffer.copies;
    if (bytes != UsedBytes(launch_.plan, v1::SCOPE_UB)) {
      return Fault("the program's buffers take ", bytes, " B of UB, but the occupancy says ",
                   UsedBytes(launch_.plan, v1::SCOPE_UB));
    }
    return CheckWorkspace(launch_, program_.regions.back().bytes);
  }

  absl::Status Bind(const std::string& text, int64_t& value, std::vector<Step::Binding>& list) {
    if (text.empty()) return absl::OkStatus();
    TS_ASSIGN_OR_RETURN(const Formulas::Id id, formulas().Compile(text, names_));
    list.push_back({id, &value});
    return absl::OkStatus();
  }

  absl::Status BindTransfer(const v1::Transfer& source, Step& step) {
    const bool store = step.kind == v1::Step::kStore;
    absl::StrAppend(&step.label, store ? " (store " : " (load ", source.tile(),
                    store ? " to " : " from ", source.tensor(), ")");
    step.transfer = std::make_unique<Transfer>(Transfer{store, source.whole_blocks()});
    Transfer& transfer = *step.transfer;
    TS_ASSIGN_OR_RETURN(transfer.tensor, PlaceOf(tensors_, source.tensor(), "tensor"));
    TS_ASSIGN_OR_RETURN(transfer.tile, PlaceOf(tiles_, source.tile(), "tile"));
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
    TS_ASSIGN_OR_RETURN(view.tile, PlaceOf(tiles_, source.tile(), "tile"));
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
    const Family family = op ? FamilyOf(*op) : Family::kInput;
    if (family != Family::kElementwise && family != Family::kReduction && family != Family::kCopy &&
        family != Family::kGather && family != Family::kTranspose) {
      return Fault("no call has that op");
    }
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
      TS_ASSIGN_OR_RETURN(call.scratch.emplace_back(), PlaceOf(tiles_, scratch, "tile"));
    }
    TS_RETURN_IF_ERROR(BindOperands(source, step));
    TS_RETURN_IF_ERROR(Bind(source.index_base(), call.index_base, step.other_numbers));
    return Bind(source.table_extent(), call.table_extent, step.other_numbers);
  }

  // Puts `name` in scope until the enclosing list of steps ends.
  void Introduce(const std::string& name, Formulas::Id id, Step& step) {
    const auto found = names_.find(name);
    shadowed_.emplace_back(name, found == names_.end() ? -1 : found->second);
    names_[name] = id;
    step.name = name;
    absl::StrAppend(&step.label, " (", name, ")");
  }

  void CloseScope(size_t depth) {
    for (; shadowed_.size() > depth; shadowed_.pop_back()) {
      const auto& [name, id] = shadowed_.back();
      if (id < 0) {
        names_.erase(name);
      } else {
        names_[name] = id;
      }
    }
  }

  absl::Status BindHead(const v1::Step& source, Step& step) {
    step.kind = source.kind_case();
    step.variable = formulas().Variable();
    if (source.has_define()) {
      TS_ASSIGN_OR_RETURN(step.first, formulas().Compile(source.define().value(), names_));
      const bool constant = formulas().IsConstant(step.first);
      Introduce(source.define().name(), constant ? step.first : step.variable, step);
    } else if (source.has_loop()) {
      TS_ASSIGN_OR_RETURN(step.first, formulas().Compile(source.loop().begin(), names_));
      TS_ASSIGN_OR_RETURN(step.second, formulas().Compile(source.loop().end(), names_));
      Introduce(source.loop().index(), step.variable, step);
    } else if (source.has_branch()) {
      TS_ASSIGN_OR_RETURN(step.first, formulas().Compile(source.branch().condition(), names_));
    } else if (source.has_read()) {
      TS_ASSIGN_OR_RETURN(step.target, PlaceOf(tensors_, source.read().tensor(), "tensor"));
      TS_ASSIGN_OR_RETURN(step.first, formulas().Compile(source.read().offset(), names_));
      if (!IsInteger(program_.tensors[step.target].dtype)) return Fault("it reads no integer");
      Introduce(source.read().name(), step.variable, step);
    } else if (source.has_advance()) {
      absl::StrAppend(&step.label, " (advance ", source.advance(), ")");
      TS_ASSIGN_OR_RETURN(step.target, PlaceOf(buffers_, source.advance(), "buffer"));
      const v1::LocalBuffer::Position position = program_.buffers[step.target].position;
      if (position != v1::LocalBuffer::POSITION_VECIN &&
          position != v1::LocalBuffer::POSITION_VECOUT) {
        return Fault("that buffer is no queue");
      }
    } else if (source.has_call()) {
      return BindCall(source.call(), step);
    } else {
      return BindTransfer(source.has_load() ? source.load() : source.store(), step);
    }
    return absl::OkStatus();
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

  const Launch& launch_;
  const Model& model_;
  Program program_;
  Formulas::Names names_;
  std::vector<std::pair<std::string, Formulas::Id>> shadowed_;
  Places tensors_;
  Places buffers_;
  Places tiles_;
};

}  // namespace

absl::StatusOr<Program> BindProgram(const Launch& launch, const Model& model) {
  return Binder(launch, model).Run();
}

}  // namespace tilesmith::replay
