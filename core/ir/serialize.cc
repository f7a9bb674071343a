#include "core/ir/serialize.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/ir/expr_writer.h"

namespace tilesmith::ir {
namespace {

v1::Pipe ToProto(Pipe pipe) {
  v1::Pipe value = v1::PIPE_UNSPECIFIED;
  v1::Pipe_Parse(absl::StrCat("PIPE_", NameOf(pipe)), &value);
  return value;
}

v1::LocalBuffer::Position PositionOf(const Buffer& buffer) {
  v1::LocalBuffer::Position position = v1::LocalBuffer::POSITION_RESERVED;
  if (buffer.kind != Buffer::Kind::kReserved)
    v1::LocalBuffer::Position_Parse(absl::StrCat("POSITION_", buffer.position()), &position);
  return position;
}

v1::BroadcastForm FormOf(const Call& broadcast) {
  const ExprList& strides = std::get<View>(broadcast.inputs[0]).strides;
  const auto expanded = std::ranges::count(strides, Expr(0));
  if (expanded == std::ssize(strides)) return v1::FORM_FILL;
  if (expanded == 1 && strides.size() <= 3) return v1::FORM_ONE_RUN;
  return expanded == 2 && strides.size() <= 4 ? v1::FORM_TWO_RUNS : v1::FORM_UNSPECIFIED;
}

class Serializer {
 public:
  explicit Serializer(const Program& program) : program_(program), exprs_(program, CppName) {}

  v1::Program Run() {
    v1::Program message;
    message.set_core_index(program_.core.name());
    for (TensorId id = 0; id < std::ssize(program_.tensors); ++id)
      WriteTensor(id, *message.add_tensors());
    for (const Buffer& source : program_.buffers) {
      v1::LocalBuffer& buffer = *message.add_buffers();
      buffer.set_name(source.name);
      buffer.set_position(PositionOf(source));
      buffer.set_offset_bytes(Text(source.offset_bytes));
      buffer.set_bytes(Text(source.bytes));
      buffer.set_copies(Text(source.copies));
    }
    for (TileId id = 0; id < std::ssize(program_.tiles); ++id) WriteTile(id, *message.add_tiles());
    for (const Block& stage : program_.stages)
      WriteBlock(stage, *message.add_stages()->mutable_steps());
    for (int stage = 0; stage < std::ssize(program_.cube_stages); ++stage)
      WriteBlock(program_.cube_stages[stage], *message.mutable_stages(stage)->mutable_cube_steps());
    if (program_.uses_cube_cores())
      message.set_cores(program_.uses_vector_cores() ? v1::Program::CORES_MIXED
                                                     : v1::Program::CORES_CUBE);
    if (const auto& barrier = program_.software_barrier) {
      message.mutable_software_barrier()->set_tensor(program_.TensorName(barrier->tensor));
      message.mutable_software_barrier()->set_tile(program_.TileName(barrier->tile));
    }
    for (const auto& [name, value] : exprs_.definitions()) {
      v1::Definition& definition = *message.add_definitions();
      definition.set_name(name);
      definition.set_value(value);
    }
    return message;
  }

 private:
  std::string Text(const Expr& expr) { return exprs_.Text(expr); }

  void WriteTensor(TensorId id, v1::GlobalTensor& tensor) {
    const Tensor& source = program_.tensors[id];
    tensor.set_name(program_.TensorName(id));
    tensor.set_dtype(std::string(NameOf(source.dtype)));
    tensor.set_elements(Text(source.elements));
    if (source.role == Tensor::Role::kWorkspace) {
      tensor.set_role(v1::GlobalTensor::ROLE_WORKSPACE);
      tensor.set_offset_bytes(Text(source.offset_bytes));
    } else {
      tensor.set_role(source.role == Tensor::Role::kInput ? v1::GlobalTensor::ROLE_INPUT
                                                          : v1::GlobalTensor::ROLE_OUTPUT);
      tensor.set_position(source.position);
    }
  }

  void WriteTile(TileId id, v1::LocalTile& tile) {
    const Tile& source = program_.tiles[id];
    tile.set_name(program_.TileName(id));
    tile.set_dtype(std::string(NameOf(source.dtype)));
    tile.set_buffer(program_.buffers[source.buffer].name);
    tile.set_offset_bytes(Text(source.offset_bytes));
    tile.set_bytes(Text(source.bytes()));
    if (!source.matrix) return;
    tile.mutable_matrix()->set_rows(Text(source.matrix->rows));
    tile.mutable_matrix()->set_columns(Text(source.matrix->columns));
  }

  void WriteBlock(const Block& block, google::protobuf::RepeatedPtrField<v1::Step>& steps) {
    for (const Statement& statement : block)
      std::visit([&](const auto& node) { this->Write(node, *steps.Add()); }, statement.node);
  }

  void Write(const Let& let, v1::Step& step) {
    step.mutable_define()->set_name(let.symbol.name());
    step.mutable_define()->set_value(Text(let.value));
  }

  void Write(const Loop& source, v1::Step& step) {
    v1::Loop& loop = *step.mutable_loop();
    loop.set_index(source.index.name());
    loop.set_begin(Text(source.begin));
    loop.set_end(Text(source.end));
    WriteBlock(source.body, *loop.mutable_steps());
    for (const auto& [symbol, initial, next] : source.carried) {
      v1::Carried& carried = *loop.add_carried();
      carried.set_name(symbol.name());
      carried.set_initial(Text(initial));
      carried.set_next(Text(next));
    }
  }

  void Write(const Branch& branch, v1::Step& step) {
    step.mutable_branch()->set_condition(Text(branch.condition));
    WriteBlock(branch.body, *step.mutable_branch()->mutable_steps());
  }

  void Write(const IndexRead& source, v1::Step& step) {
    v1::IndexRead& read = *step.mutable_read();
    read.set_name(source.symbol.name());
    read.set_tensor(program_.TensorName(source.tensor));
    read.set_offset(Text(source.offset));
    read.set_refresh(source.refresh);
    if (!source.condition.Is(1)) read.set_condition(Text(source.condition));
  }

  void Write(const Transfer& source, v1::Step& step) {
    v1::Transfer& transfer = source.is_load() ? *step.mutable_load() : *step.mutable_store();
    transfer.set_tensor(program_.TensorName(source.tensor));
    transfer.set_tensor_offset(Text(source.address.Offset()));
    transfer.set_tensor_pitch(Text(source.tensor_pitch));
    transfer.set_tile(program_.TileName(source.tile));
    transfer.set_tile_offset(Text(source.tile_offset));
    transfer.set_tile_pitch(Text(source.tile_pitch));
    transfer.set_rows(Text(source.rows));
    transfer.set_row_elements(Text(source.row_elements));
    transfer.set_whole_blocks(source.whole_blocks);
  }

  void WriteView(const View& source, v1::View& view) {
    view.set_tile(program_.TileName(source.tile));
    view.set_offset(Text(source.offset));
    for (const Expr& stride : source.strides) view.add_strides(Text(stride));
  }

  void WriteOperand(const CallInput& input, v1::Operand& operand) {
    if (const auto* view = std::get_if<View>(&input)) {
      WriteView(*view, *operand.mutable_view());
    } else if (const Scalar& scalar = std::get<Literal>(input).value; scalar.integer) {
      operand.set_int_value(Text(*scalar.integer));
    } else {
      operand.set_value(scalar.real);
    }
  }

  void Write(const Compute& compute, v1::Step& step) {
    const Call& source = compute.call;
    v1::Call& call = *step.mutable_call();
    call.set_op(std::string(InfoOf(source.op).name));
    for (const Expr& extent : source.extents) call.add_extents(Text(extent));
    for (const View& output : source.outputs) WriteView(output, *call.add_outputs());
    for (const CallInput& input : source.inputs) WriteOperand(input, *call.add_inputs());
    if (compute.scratch) call.add_scratch(program_.TileName(*compute.scratch));
    for (const int place : source.reduced_axes) call.add_reduced_axes(place);
    call.set_accumulate(source.accumulate);
    if (!source.index_base.Is(0)) call.set_index_base(Text(source.index_base));
    if (!source.table_extent.Is(0)) call.set_table_extent(Text(source.table_extent));
    if (!source.table_stride.Is(1)) call.set_table_stride(Text(source.table_stride));
    if (!source.k.Is(0)) call.set_k(Text(source.k));
    if (!source.held.Is(0)) call.set_held(Text(source.held));
    if (source.op == Op::kLeakyRelu) call.set_alpha(source.alpha);
    if (source.op == Op::kBitShift) call.set_direction(source.shifts_left ? "LEFT" : "RIGHT");
    if (source.op == Op::kBroadcast) call.set_form(FormOf(source));
    call.set_approximate(source.approximate);
    call.set_fmod(source.fmod);
    call.set_exclusive(source.exclusive);
    call.set_smallest(source.smallest);
  }

  void Write(const Advance& advance, v1::Step& step) const {
    step.set_advance(program_.buffers[advance.queue].name);
  }

  void Write(const MatrixLoad& source, v1::Step& step) {
    v1::MatrixLoad& load = *step.mutable_matrix_load();
    load.set_tensor(program_.TensorName(source.tensor));
    load.set_tensor_offset(Text(source.offset));
    load.set_tensor_pitch(Text(source.pitch));
    load.set_tile(program_.TileName(source.tile));
    load.set_tile_row(Text(source.tile_row));
    load.set_rows(Text(source.rows));
    load.set_columns(Text(source.columns));
  }

  void Write(const MatrixClear& clear, v1::Step& step) const {
    step.set_matrix_clear(program_.TileName(clear.tile));
  }

  void Write(const MatrixMove& source, v1::Step& step) {
    v1::MatrixMove& move = *step.mutable_matrix_move();
    move.set_source(program_.TileName(source.source));
    move.set_target(program_.TileName(source.target));
    move.set_first_depth(Text(source.first_depth));
    move.set_extent(Text(source.extent));
    move.set_depth(Text(source.depth));
    move.set_transposed(source.transposed);
  }

  void Write(const Multiply& source, v1::Step& step) {
    v1::Multiply& multiply = *step.mutable_multiply();
    multiply.set_sums(program_.TileName(source.sums));
    multiply.set_left(program_.TileName(source.left));
    multiply.set_right(program_.TileName(source.right));
    if (source.bias) multiply.set_bias(program_.TileName(*source.bias));
    multiply.set_m(Text(source.m));
    multiply.set_n(Text(source.n));
    multiply.set_k(Text(source.k));
    multiply.set_starts(Text(source.starts));
    multiply.set_pads_depth(source.pads_depth);
  }

  void Write(const MatrixStore& source, v1::Step& step) {
    v1::MatrixStore& store = *step.mutable_matrix_store();
    store.set_tensor(program_.TensorName(source.tensor));
    store.set_tensor_offset(Text(source.offset));
    store.set_tensor_pitch(Text(source.pitch));
    store.set_tile(program_.TileName(source.tile));
    store.set_tile_rows(Text(source.tile_rows));
    store.set_rows(Text(source.rows));
    store.set_columns(Text(source.columns));
    store.set_relu(source.relu);
  }

  static void Write(const SetCoreFlag& set, v1::Step& step) {
    step.mutable_set_core_flag()->set_id(static_cast<int>(set.flag));
    step.mutable_set_core_flag()->set_pipe(ToProto(set.pipe));
  }

  static void Write(const WaitCoreFlag& wait, v1::Step& step) {
    step.mutable_wait_core_flag()->set_id(static_cast<int>(wait.flag));
  }

  void WriteFlag(int id, v1::Flag& flag) const {
    const Flag& source = program_.flags[id];
    flag.set_source(ToProto(source.source));
    flag.set_target(ToProto(source.target));
    flag.set_first_id(source.first_id);
    flag.set_queue(program_.buffers[source.queue].name);
  }

  void Write(const SetFlag& set, v1::Step& step) const {
    WriteFlag(set.flag, *step.mutable_set_flag());
  }

  void Write(const WaitFlag& wait, v1::Step& step) const {
    WriteFlag(wait.flag, *step.mutable_wait_flag());
  }

  static void Write(const Barrier& barrier, v1::Step& step) {
    step.set_barrier(ToProto(barrier.pipe));
  }

  const Program& program_;
  ExprWriter exprs_;
};

}  // namespace

v1::Program Serialize(const Program& program) { return Serializer(program).Run(); }

}  // namespace tilesmith::ir
