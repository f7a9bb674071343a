#include "core/schedule/block_product.h"

#include <algorithm>
#include <utility>

#include "core/target/cube.h"
#include "core/target/target.h"

namespace tilesmith {
namespace {

using BufferKind = ir::Buffer::Kind;

// A move counts its fractals in 8 bits.
constexpr int64_t kMaxStep = 1024;

// All nests share the queue of one name, which grows to hold the largest of their tiles.
TileId AddToQueue(const char* name, BufferKind kind, const Expr& copies, ir::Tile tile,
                  ir::Program& program) {
  auto queue = std::ranges::find(program.buffers, name, &ir::Buffer::name);
  const Expr bytes = tile.elements * BytesOf(tile.dtype);
  if (queue == program.buffers.end()) {
    queue = program.buffers.insert(queue, {.name = name, .kind = kind, .bytes = bytes});
  } else if (queue->bytes != bytes) {
    queue->bytes = Max(queue->bytes, bytes);
  }
  queue->copies = copies;
  queue->payload_bytes = queue->bytes;
  tile.payload = tile.elements;
  tile.buffer = static_cast<ir::BufferId>(queue - program.buffers.begin());
  tile.on_cube = true;
  return program.AddTile(std::move(tile));
}

// With two blocks in L0C, one is stored while the next is summed.
TileId AddSums(const BlockProduct& product, const CubeContext& context) {
  const TileId tile = AddToQueue("sums_l0c", BufferKind::kSums, 1,
                                 {.dtype = SumDTypeOf(product.left.panel.dtype),
                                  .elements = product.left.panel.lines * product.right.panel.lines},
                                 context.program);
  ir::Buffer& queue = context.program.buffers[context.program.tiles[tile].buffer];
  queue.copies =
      Select(LessEqual(queue.bytes, context.chip.l0c_bytes / 2), context.program.copies, 1);
  return tile;
}

TileId AppendBias(const BlockProduct& product, const CubeContext& context, ir::Block& block) {
  ir::Program& program = context.program;
  const Panel& right = product.right.panel;
  const DType dtype = SumDTypeOf(right.dtype);
  ir::MatrixLoad load = product.bias.value();
  load.tile = AddToQueue(
      "bias_l1", BufferKind::kBiasL1, program.copies,
      {.dtype = dtype, .elements = right.lines, .matrix = ir::MatrixLayout{1, right.lines}},
      program);
  load.rows = 1;
  load.columns = product.right.lines;
  // The cube has too few event ids left for a second copy.
  const TileId table = AddToQueue("bias_table", BufferKind::kBiasTable, 1,
                                  {.dtype = dtype, .elements = right.lines}, program);
  AppendTo(block, {AdvanceTo(load.tile, program),
                   {load},
                   AdvanceTo(table, program),
                   {ir::MatrixMove{.source = load.tile,
                                   .target = table,
                                   .extent = right.PaddedLines(product.right.lines)}}});
  return table;
}

}  // namespace

void Panel::Place(Queue queue, const CubeContext& context) {
  const Expr padded_depth = Align(depth, SquareSide(dtype));
  const ir::MatrixLayout layout{.rows = transposed ? padded_depth : lines,
                                .columns = transposed ? StoredLines() : padded_depth};
  const char* name = queue == Queue::kLeft    ? "left_l1"
                     : queue == Queue::kRight ? "right_l1"
                                              : "queries_l1";
  tile =
      AddToQueue(name, queue == Queue::kRight ? BufferKind::kRightL1 : BufferKind::kLeftL1, copies,
                 {.dtype = dtype, .elements = StoredLines() * padded_depth, .matrix = layout},
                 context.program);
}

Expr Panel::PaddedLines(const Expr& count) const {
  const Expr in_fractals = Align(count, kFractalRows);
  return MayEndInsideSquare() ? Max(in_fractals, LinesPerMove()) : in_fractals;
}

Expr Panel::StoredLines() const {
  return MayEndInsideSquare() ? Align(lines, LinesPerMove()) : lines;
}

int64_t Panel::LinesPerMove() const { return transposed ? SquareSide(dtype) : kFractalRows; }

ir::MatrixLoad Panel::Load(TensorId tensor, const Expr& offset, const Expr& pitch,
                           const Expr& count, const Expr& some_depth) const {
  return {.tensor = tensor,
          .offset = offset,
          .pitch = pitch,
          .tile = tile,
          .rows = transposed ? some_depth : count,
          .columns = transposed ? count : some_depth};
}

Expr Panel::CallsFor(const Expr& rows, const Expr& pitch, const CubeContext& context) const {
  const int64_t longest = TargetOf(context.chip).cube.value().max_row_elements;
  // Narrow elements move as words if the rows start on those.
  const int64_t per_word = BytesOf(DType::kInt32) / BytesOf(dtype);
  const Expr reach = Select(pitch % per_word, pitch, pitch / per_word);
  return Select(And(Less(0, pitch), LessEqual(reach, longest)), 1, rows);
}

Expr LongestStep(const Panel& left, const Panel& right, const Expr& chunk, const Chip& chip) {
  const int64_t unit = SquareSide(left.dtype);
  const int64_t unit_bytes = 2 * unit * BytesOf(left.dtype);
  const Expr units = Min(chip.l0a_bytes / unit_bytes / left.StoredLines(),
                         chip.l0b_bytes / unit_bytes / right.StoredLines());
  return Min(Max(units, 1) * unit, Min(chunk, kMaxStep));
}

ir::Statement AdvanceTo(TileId tile, const ir::Program& program) {
  return {ir::Advance{program.tiles[tile].buffer, {tile}}};
}

void AppendBlockProduct(const BlockProduct& product, const CubeContext& context, ir::Block& block) {
  ir::Program& program = context.program;
  const Panel& left = product.left.panel;
  // A transposing move writes whole squares, two fractals deep for float32, and Zz shows that.
  const bool pads_depth = left.transposed && left.dtype == DType::kFloat32 &&
                          !TargetOf(context.chip).cube.value().left_is_nz;
  ir::Multiply multiply{.sums = AddSums(product, context),
                        .m = left.PaddedLines(product.left.lines),
                        .n = product.right.panel.PaddedLines(product.right.lines),
                        .pads_depth = pads_depth};
  if (product.bias) multiply.bias = AppendBias(product, context, block);

  ir::Loop chunks{.index = context.Symbol("chunk"), .end = CeilDiv(product.depth, product.chunk)};
  const Expr start = context.Define("chunk_start", chunks.index * product.chunk, chunks.body);
  const Expr size =
      context.Define("chunk_size", Min(product.chunk, product.depth - start), chunks.body);
  ir::Loop steps{.index = context.Symbol("step"), .end = CeilDiv(size, product.step)};
  const Expr in_chunk = context.Define("step_start", steps.index * product.step, steps.body);
  multiply.k = context.Define("step_size", Min(product.step, size - in_chunk), steps.body);
  multiply.starts = Equal(start + in_chunk, 0);
  const auto bring = [&](const BlockOperand& operand, const char* name, BufferKind kind,
                         const Expr& extent) {
    const Panel& panel = operand.panel;
    if (operand.load) operand.load(start, size, chunks.body);
    const Expr in_tile = panel.depth == product.chunk ? 0 : start % panel.depth;
    const TileId tile =
        AddToQueue(name, kind, program.copies,
                   {.dtype = panel.dtype, .elements = panel.StoredLines() * product.step}, program);
    AppendTo(steps.body, {AdvanceTo(tile, program),
                          {ir::MatrixMove{.source = panel.tile,
                                          .target = tile,
                                          .first_depth = in_tile + in_chunk,
                                          .extent = extent,
                                          .depth = multiply.k,
                                          .transposed = panel.transposed}}});
    return tile;
  };
  multiply.left = bring(product.left, "left_l0a", BufferKind::kLeftL0, multiply.m);
  multiply.right = bring(product.right, "right_l0b", BufferKind::kRightL0, multiply.n);
  steps.body.push_back({multiply});
  chunks.body.push_back({std::move(steps)});

  ir::MatrixStore store = product.store;
  store.tile = multiply.sums;
  store.tile_rows = multiply.m;
  store.rows = product.left.lines;
  store.columns = product.right.lines;
  AppendTo(block, {AdvanceTo(multiply.sums, program), {std::move(chunks)}, {std::move(store)}});
}

}  // namespace tilesmith
