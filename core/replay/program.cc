#include "core/replay/program.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/replay/chip_rules.h"
#include "core/replay/fault.h"
#include "core/replay/fractals.h"
#include "core/replay/steps.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kMaxBuffers = 64;
// Nd2NzParams counts no more.
constexpr int64_t kMaxMatrixRows = 16384;
// Far above any real memory, and low enough that sums of such sizes cannot wrap.
constexpr int64_t kMaxBytes = int64_t{1} << 60;

absl::Status Declare(Places& places, const std::string& name) {
  if (!places.emplace(name, places.size()).second) return Fault("the name is declared twice");
  return absl::OkStatus();
}

absl::StatusOr<DType> DeclaredDType(const std::string& text) {
  absl::StatusOr<DType> dtype = ParseDType(text, "dtype");
  if (!dtype.ok()) return Fault(dtype.status().message());
  return dtype;
}

absl::StatusOr<v1::Scope> ScopeOf(v1::LocalBuffer::Position position) {
  switch (position) {
    case v1::LocalBuffer::POSITION_VECIN:
    case v1::LocalBuffer::POSITION_VECOUT:
    case v1::LocalBuffer::POSITION_VECCALC:
    case v1::LocalBuffer::POSITION_RESERVED:
      return v1::SCOPE_UB;
    case v1::LocalBuffer::POSITION_A1:
    case v1::LocalBuffer::POSITION_B1:
    case v1::LocalBuffer::POSITION_C1:
      return v1::SCOPE_L1;
    case v1::LocalBuffer::POSITION_A2:
      return v1::SCOPE_L0A;
    case v1::LocalBuffer::POSITION_B2:
      return v1::SCOPE_L0B;
    case v1::LocalBuffer::POSITION_C2:
      return v1::SCOPE_BT;
    case v1::LocalBuffer::POSITION_CO1:
      return v1::SCOPE_L0C;
    case v1::LocalBuffer::POSITION_UNSPECIFIED:
    case v1::LocalBuffer_Position_LocalBuffer_Position_INT_MIN_SENTINEL_DO_NOT_USE_:
    case v1::LocalBuffer_Position_LocalBuffer_Position_INT_MAX_SENTINEL_DO_NOT_USE_:
      break;
  }
  return Fault("it has no position");
}

// What a memory is addressed in. L0C's is a fractal of 16 x 16 sums.
int64_t BlockBytesOf(v1::Scope scope) {
  return scope == v1::SCOPE_L0C ? 1024 : AlignmentBytes(scope);
}

class Binder {
 public:
  Binder(const Launch& launch, const Model& model, const DeviceLibrary& library)
      : launch_(launch), model_(model), declared_{.library = library} {}

  absl::StatusOr<Program> Run() {
    const v1::Program& source = launch_.variant.program();
    program_.chip = launch_.chip;
    const std::optional<ChipRules> rules = RulesOf(launch_.chip);
    if (!rules) return Fault("no rules are known for architecture ", launch_.chip.arch);
    program_.rules = *rules;
    TS_RETURN_IF_ERROR(SetCores(source));
    for (const auto& [name, value] : launch_.fields)
      declared_.names[name] = formulas().Constant(value);
    for (const v1::Definition& definition : source.definitions()) {
      const absl::StatusOr<int64_t> value = formulas().ValueOf(definition.value(), declared_.names);
      TS_RETURN_IF_ERROR(Within(value.status(), "definition ", definition.name()));
      declared_.names[definition.name()] = formulas().Constant(*value);
    }
    for (const size_t output : model_.outputs) {
      const Value& value = model_.values[output];
      const int64_t width = BytesOf(value.dtype);
      if (value.elements > kMaxBytes / width) return Fault(value.name, " passes 2^60 bytes");
      const size_t position = program_.regions.size();
      program_.regions.push_back({absl::StrCat("output ", position, " (", value.name, ")"),
                                  value.elements * width, width, value.dtype,
                                  model_.in_place_of[position]});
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
    TS_RETURN_IF_ERROR(CheckCoreBarrier(source));
    TS_RETURN_IF_ERROR(BindStages(source, model_, std::move(declared_), program_));
    return std::move(program_);
  }

 private:
  Formulas& formulas() { return program_.formulas; }

  absl::StatusOr<int64_t> Size(const std::string& text) {
    if (text.empty()) return 0;
    TS_ASSIGN_OR_RETURN(const int64_t size, formulas().ValueOf(text, declared_.names));
    if (size < 0 || size > kMaxBytes) return Fault("\"", text, "\" is ", size);
    return size;
  }

  absl::Status SetCores(const v1::Program& source) {
    program_.groups = launch_.plan.block_dim();
    program_.members = {kFirstVectorCore};
    if (source.cores() == v1::Program::CORES_VECTOR) return absl::OkStatus();
    if (!program_.rules.cube) return Fault("the chip has no cube that programs can use");
    if (source.cores() == v1::Program::CORES_CUBE) {
      program_.members = {kCubeCore};
      return source.stages_size() == 1 ? absl::OkStatus()
                                       : Fault("a kernel of cube cores alone has one stage");
    }
    program_.members = {kCubeCore, kFirstVectorCore, kSecondVectorCore};
    if (2 * program_.groups <= program_.chip.vector_cores) return absl::OkStatus();
    return Fault(program_.groups, " groups need more than the chip's ", program_.chip.vector_cores,
                 " vector cores");
  }

  absl::Status AddTensor(const v1::GlobalTensor& source) {
    TS_RETURN_IF_ERROR(Declare(declared_.tensors, source.name()));
    DeviceTensor& tensor = program_.tensors.emplace_back(source.name(), source.role());
    TS_ASSIGN_OR_RETURN(tensor.dtype, DeclaredDType(source.dtype()));
    TS_ASSIGN_OR_RETURN(tensor.elements, Size(source.elements()));
    tensor.width = BytesOf(tensor.dtype);
    if (tensor.elements > kMaxBytes / tensor.width) return Fault("it passes 2^60 bytes");
    if (tensor.role == v1::GlobalTensor::ROLE_WORKSPACE) {
      TS_ASSIGN_OR_RETURN(tensor.offset_bytes, Size(source.offset_bytes()));
      if (tensor.offset_bytes % tensor.width != 0) return Fault("it starts inside an element");
      tensor.region = model_.outputs.size();
      Region& workspace = program_.regions.back();
      workspace.grain = std::min(workspace.grain, tensor.width);
      workspace.bytes =
          std::max(workspace.bytes, tensor.offset_bytes + tensor.elements * tensor.width);
      return absl::OkStatus();
    }
    const bool is_input = tensor.role == v1::GlobalTensor::ROLE_INPUT;
    tensor.position = static_cast<size_t>(source.position());
    if ((!is_input && tensor.role != v1::GlobalTensor::ROLE_OUTPUT) || !source.has_position() ||
        tensor.position >= (is_input ? model_.input_count : model_.outputs.size())) {
      return Fault("its role and position name nothing in the graph");
    }
    const Value& value =
        model_.values[is_input ? tensor.position : model_.outputs[tensor.position]];
    for (size_t output = 0; output < model_.outputs.size(); ++output) {
      if (tensor.position == (is_input ? model_.in_place_of[output] : output))
        tensor.region = output;
    }
    if (value.dtype != tensor.dtype || value.elements != tensor.elements) {
      return Fault("it has ", tensor.elements, " elements of ", NameOf(tensor.dtype),
                   ", but the graph's ", value.name, " has ", value.elements, " of ",
                   NameOf(value.dtype));
    }
    return absl::OkStatus();
  }

  absl::Status AddBuffer(const v1::LocalBuffer& source) {
    TS_RETURN_IF_ERROR(Declare(declared_.buffers, source.name()));
    LocalBuffer buffer = {source.name(), source.position()};
    TS_ASSIGN_OR_RETURN(buffer.scope, ScopeOf(source.position()));
    buffer.memory = ScopeName(buffer.scope);
    const Member owner = buffer.scope == v1::SCOPE_UB ? kFirstVectorCore : kCubeCore;
    if (std::ranges::count(program_.members, owner) == 0) {
      return Fault("it is in ", buffer.memory, ", which the kernel's cores lack");
    }
    TS_ASSIGN_OR_RETURN(buffer.offset, Size(source.offset_bytes()));
    TS_ASSIGN_OR_RETURN(buffer.bytes, Size(source.bytes()));
    TS_ASSIGN_OR_RETURN(buffer.copies, Size(source.copies()));
    const int64_t capacity = *CapacityBytes(program_.chip, buffer.scope);
    if (buffer.offset + Wide{buffer.bytes} * buffer.copies > capacity) {
      return Fault(buffer.copies, " copies of ", buffer.bytes, " B from byte ", buffer.offset,
                   " overflow the ", capacity, " B of ", buffer.memory);
    }
    const int64_t block = BlockBytesOf(buffer.scope);
    if (buffer.offset % block != 0 || buffer.bytes % block != 0) {
      return Fault("its ", buffer.bytes, " B from byte ", buffer.offset,
                   " are not whole blocks of ", block, " B");
    }
    const int64_t asked = launch_.request.options().buffer_copies();
    if (asked > 0 && buffer.copies > asked) {
      return Fault("it has ", buffer.copies, " copies, but bufferCopies is ", asked);
    }
    const int64_t end = buffer.offset + buffer.bytes * buffer.copies;
    for (const LocalBuffer& other : program_.buffers) {
      const int64_t from = std::max(buffer.offset, other.offset);
      const int64_t to = std::min(end, other.offset + other.bytes * other.copies);
      if (other.scope != buffer.scope || from >= to) continue;
      return Fault("it overlaps ", other.name, " in ", buffer.memory, " bytes ", Range(from, to));
    }
    if (buffer.position == v1::LocalBuffer::POSITION_RESERVED) {
      program_.reserved_bytes += end - buffer.offset;
    } else {
      program_.tops[buffer.scope] = std::max(program_.tops[buffer.scope], end);
    }
    program_.buffers.push_back(std::move(buffer));
    return absl::OkStatus();
  }

  absl::Status AddTile(const v1::LocalTile& source) {
    TS_RETURN_IF_ERROR(Declare(declared_.tiles, source.name()));
    LocalTile& tile = program_.tiles.emplace_back(source.name());
    TS_ASSIGN_OR_RETURN(tile.dtype, DeclaredDType(source.dtype()));
    TS_ASSIGN_OR_RETURN(tile.buffer, PlaceOf(declared_.buffers, source.buffer(), "buffer"));
    TS_ASSIGN_OR_RETURN(tile.offset, Size(source.offset_bytes()));
    TS_ASSIGN_OR_RETURN(tile.bytes, Size(source.bytes()));
    tile.width = BytesOf(tile.dtype);
    const LocalBuffer& buffer = program_.buffers[tile.buffer];
    if (buffer.position == v1::LocalBuffer::POSITION_RESERVED) return Fault("it lies in a reserve");
    if (tile.offset + tile.bytes > (buffer.copies == 0 ? 0 : buffer.bytes)) {
      return Fault("its bytes ", Range(tile.offset, tile.offset + tile.bytes), " leave buffer ",
                   buffer.name, " (", buffer.copies, " x ", buffer.bytes, " B)");
    }
    if (tile.offset % BlockBytesOf(buffer.scope) != 0) {
      return Fault("it starts inside a block, at ", tile.offset);
    }
    if (source.has_matrix() != (buffer.scope == v1::SCOPE_L1)) {
      return Fault("a tile in L1 has a matrix layout, and no other does");
    }
    return source.has_matrix() ? SetLayout(source.matrix(), tile) : absl::OkStatus();
  }

  absl::Status SetLayout(const v1::MatrixLayout& source, LocalTile& tile) {
    TS_ASSIGN_OR_RETURN(tile.rows, Size(source.rows()));
    TS_ASSIGN_OR_RETURN(tile.columns, Size(source.columns()));
    const bool is_bias = tile.rows == 1;
    if ((!is_bias && tile.rows % kFractalRows != 0) || tile.columns % FlippedSide(tile) != 0 ||
        tile.rows > kMaxMatrixRows) {
      return Fault("its ", tile.rows, " x ", tile.columns,
                   " elements are not whole fractals in at ", "most ", kMaxMatrixRows, " rows");
    }
    if (Wide{tile.rows} * tile.columns * tile.width <= tile.bytes) return absl::OkStatus();
    return Fault("its ", tile.rows, " x ", tile.columns, " elements leave its ", tile.bytes, " B");
  }

  absl::Status CheckTotals() const {
    Wide copies = 0;
    for (const LocalBuffer& buffer : program_.buffers) {
      if (buffer.position != v1::LocalBuffer::POSITION_RESERVED) copies += buffer.copies;
    }
    if (copies > kMaxBuffers) {
      return Fault("the program has more than ", kMaxBuffers, " buffers, counting copies");
    }
    for (const v1::Scope scope :
         {v1::SCOPE_UB, v1::SCOPE_L1, v1::SCOPE_L0A, v1::SCOPE_L0B, v1::SCOPE_L0C, v1::SCOPE_BT}) {
      int64_t bytes = 0;
      for (const LocalBuffer& buffer : program_.buffers) {
        if (buffer.scope == scope) bytes += buffer.bytes * buffer.copies;
      }
      if (bytes == UsedBytes(launch_.plan, scope)) continue;
      return Fault("the program's buffers take ", bytes, " B of ", ScopeName(scope),
                   ", but the occupancy says ", UsedBytes(launch_.plan, scope));
    }
    return CheckWorkspace(launch_, program_.regions.back().bytes);
  }

  absl::Status CheckCoreBarrier(const v1::Program& source) const {
    const int64_t cores = program_.groups * (program_.members.size() > 1 ? 2 : 1);
    if (source.stages_size() < 2 || cores == 1) return absl::OkStatus();
    const StageBarrier barrier = program_.rules.stage_barrier;
    const int64_t most =
        barrier == StageBarrier::kMissing ? 1 : program_.chip.physical_vector_cores;
    if (cores > most) {
      return Fault("the barrier between stages hangs on ", cores, " cores: the chip can hold ",
                   most, " at one");
    }
    if (barrier != StageBarrier::kSoftware) return absl::OkStatus();
    if (!source.has_software_barrier()) return Fault("the chip needs a software barrier");
    return Within(CheckSoftwareBarrier(source.software_barrier()), "the software barrier");
  }

  absl::Status CheckSoftwareBarrier(const v1::SoftwareBarrier& source) const {
    TS_ASSIGN_OR_RETURN(const size_t place, PlaceOf(declared_.tensors, source.tensor(), "tensor"));
    TS_ASSIGN_OR_RETURN(const size_t tile, PlaceOf(declared_.tiles, source.tile(), "tile"));
    const DeviceTensor& tensor = program_.tensors[place];
    const int64_t bytes = program_.groups * kBlockBytes;
    if (tensor.role != v1::GlobalTensor::ROLE_WORKSPACE || tensor.elements * tensor.width < bytes ||
        program_.tiles[tile].bytes < bytes) {
      return Fault("it needs ", bytes, " B of workspace, and as many of UB");
    }
    for (const DeviceTensor& other : program_.tensors) {
      const int64_t from = std::max(tensor.offset_bytes, other.offset_bytes);
      const int64_t to =
          std::min(tensor.offset_bytes + bytes, other.offset_bytes + other.elements * other.width);
      if (&other != &tensor && other.region == tensor.region && from < to) {
        return Fault("it overlaps ", other.name, " in bytes ", Range(from, to), " of workspace");
      }
    }
    return absl::OkStatus();
  }

  const Launch& launch_;
  const Model& model_;
  Program program_;
  Declarations declared_;
};

}  // namespace

std::string Program::NameOf(int64_t id) const {
  if (id >= IdOfGroup(0)) return absl::StrCat("group ", id - IdOfGroup(0));
  if (id >= IdOf(0, kCubeCore)) return absl::StrCat("cube core ", id - IdOf(0, kCubeCore));
  return absl::StrCat(members.size() > 1 ? "vector core " : "core ", id);
}

Stripes StripesOf(const Transfer& transfer, const DeviceTensor& tensor, int64_t party) {
  const int64_t begin = tensor.offset_bytes + transfer.tensor_offset * tensor.width;
  const int64_t length = transfer.row_elements * tensor.width;
  const int64_t pitch = transfer.rows > 1 ? transfer.tensor_pitch * tensor.width : 0;
  if (pitch > length) return {begin, length, transfer.rows, pitch, party};
  const int64_t run = (transfer.rows - 1) * pitch + length;
  return {begin, run, 1, run, party};
}

absl::StatusOr<Program> BindProgram(const Launch& launch, const Model& model,
                                    const DeviceLibrary& library) {
  return Binder(launch, model, library).Run();
}

}  // namespace tilesmith::replay
