#include "core/ir/print.h"

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "core/ir/expr_writer.h"

namespace tilesmith::ir {
namespace {

class Printer {
 public:
  explicit Printer(const Program& program)
      : program_(program), exprs_(program, CppName, ExprWriter::Terms::kHashed) {}

  std::string Run() {
    for (TensorId id = 0; id < std::ssize(program_.tensors); ++id) {
      const Tensor& tensor = program_.tensors[id];
      Line("tensor ", program_.TensorName(id), ": ", NameOf(tensor.dtype), "[",
           Text(tensor.elements), "]", Unless0(" at ", tensor.offset_bytes));
    }
    for (const Buffer& buffer : program_.buffers) {
      Line("buffer ", buffer.name, ": ", buffer.is_queue() ? Text(buffer.copies) + " x " : "",
           Text(buffer.bytes), " B");
    }
    for (TileId id = 0; id < std::ssize(program_.tiles); ++id) {
      const Tile& tile = program_.tiles[id];
      Line("tile ", program_.TileName(id), ": ", NameOf(tile.dtype), "[",
           Text(Align(tile.elements, tile.element_multiple)), "]",
           program_.buffers.empty() ? "" : " in " + program_.buffers[tile.buffer].name,
           Unless0(" at ", tile.offset_bytes), tile.matrix ? MatrixText(*tile.matrix) : "");
    }
    for (const Block& stage : program_.stages) {
      Line("stage");
      PrintBody(stage);
    }
    for (const Block& stage : program_.cube_stages) {
      Line("stage on the cube");
      PrintBody(stage);
    }
    // The order in which they were met depends on the compiler, and fingerprints must not.
    std::vector<ExprWriter::Definition> definitions = exprs_.definitions();
    std::ranges::sort(definitions, {}, &ExprWriter::Definition::name);
    if (!definitions.empty()) Line("where");
    for (const auto& [name, value] : definitions) Line("  ", name, " = ", value);
    return std::move(text_);
  }

 private:
  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&text_, std::string(2 * depth_, ' '), parts..., "\n");
  }

  std::string Text(const Expr& expr) { return exprs_.Text(expr); }

  std::string Unless0(const char* prefix, const Expr& expr) {
    return expr.Is(0) ? "" : prefix + Text(expr);
  }

  std::string List(const ExprList& list) {
    const auto append = [&](std::string* out, const Expr& each) { *out += Text(each); };
    return "[" + absl::StrJoin(list, ", ", append) + "]";
  }

  std::string Operand(const View& view) {
    return program_.TileName(view.tile) + Unless0("+", view.offset) +
           (view.strides == ExprList{1} ? "" : List(view.strides));
  }

  std::string Operand(const Literal& literal) {
    const auto& [real, integer] = literal.value;
    return integer ? Text(*integer) : absl::StrFormat("%.17g", real);
  }

  void PrintBody(const Block& block) {
    ++depth_;
    for (const Statement& statement : block)
      std::visit([&](const auto& node) { PrintNode(node); }, statement.node);
    --depth_;
  }

  void PrintNode(const Let& let) { Line("let ", let.symbol.name(), " = ", Text(let.value)); }

  void PrintNode(const Loop& loop) {
    Line("for ", loop.index.name(), " in ", List({loop.begin, loop.end}));
    PrintBody(loop.body);
    for (const auto& [symbol, initial, next] : loop.carried)
      Line("carrying ", symbol.name(), " through ", List({initial, next}));
  }

  void PrintNode(const Branch& branch) {
    Line("if ", Text(branch.condition));
    PrintBody(branch.body);
  }

  void PrintNode(const IndexRead& read) {
    Line("let ", read.symbol.name(), " = ", read.refresh ? "fresh " : "",
         program_.TensorName(read.tensor), List({read.offset}),
         read.condition.Is(1) ? "" : " if " + Text(read.condition));
  }

  void PrintNode(const Transfer& transfer) {
    const std::string tensor =
        program_.TensorName(transfer.tensor) + List({transfer.address.Offset()});
    const std::string tile = program_.TileName(transfer.tile) + Unless0("+", transfer.tile_offset);
    const std::string box =
        transfer.rows.Is(1)
            ? List({transfer.row_elements})
            : absl::StrCat(List({transfer.rows, transfer.row_elements}), ", pitches ",
                           List({transfer.tensor_pitch, transfer.tile_pitch}));
    Line(transfer.is_load() ? tile + " = load " + tensor : tensor + " = store " + tile, " over ",
         box, transfer.whole_blocks ? ", in whole blocks" : "");
  }

  void PrintNode(const Compute& compute) {
    const Call& call = compute.call;
    const auto append_output = [&](std::string* out, const View& view) { *out += Operand(view); };
    const auto append_input = [&](std::string* out, const CallInput& input) {
      *out += std::visit([&](const auto& operand) { return Operand(operand); }, input);
    };
    std::string attributes;
    const auto add = [&](bool is_set, const std::string& text) {
      if (is_set) attributes += ", " + text;
    };
    add(!call.reduced_axes.empty(), "reducing " + absl::StrJoin(call.reduced_axes, " and "));
    add(call.accumulate, "accumulating");
    add(!call.index_base.Is(0), "from index " + Text(call.index_base));
    add(!call.table_extent.Is(0), "table of " + Text(call.table_extent));
    add(!call.table_stride.Is(1), "entries " + Text(call.table_stride) + " apart");
    add(!call.k.Is(0), "keeping " + Text(call.k));
    add(!call.held.Is(0), "holding " + Text(call.held));
    add(call.smallest, "smallest");
    add(call.exclusive, "exclusive");
    add(call.op == Op::kLeakyRelu, absl::StrFormat("alpha %.17g", call.alpha));
    add(call.approximate, "approximate");
    add(call.fmod, "fmod");
    add(call.shifts_left, "left");
    if (compute.scratch) add(true, "with " + program_.TileName(*compute.scratch));
    Line(absl::StrJoin(call.outputs, ", ", append_output), " = ", InfoOf(call.op).name, "(",
         absl::StrJoin(call.inputs, ", ", append_input), ") over ", List(call.extents), attributes);
  }

  std::string MatrixText(const MatrixLayout& matrix) {
    return absl::StrCat(" as ", List({matrix.rows, matrix.columns}));
  }

  void PrintNode(const MatrixLoad& load) {
    Line(program_.TileName(load.tile), Unless0(" from row ", load.tile_row), " = load ",
         program_.TensorName(load.tensor), List({load.offset}), " over ",
         List({load.rows, load.columns}), ", pitch ", Text(load.pitch));
  }

  void PrintNode(const MatrixClear& clear) { Line(program_.TileName(clear.tile), " = zeros"); }

  void PrintNode(const MatrixMove& move) {
    Line(program_.TileName(move.target), " = move ", move.transposed ? "transposed " : "",
         program_.TileName(move.source), Unless0("+", move.first_depth), " over ",
         List({move.extent, move.depth}));
  }

  void PrintNode(const Multiply& multiply) {
    Line(program_.TileName(multiply.sums), " += ", program_.TileName(multiply.left), " x ",
         program_.TileName(multiply.right), " over ", List({multiply.m, multiply.n, multiply.k}),
         multiply.pads_depth ? ", padded" : "", ", from ",
         multiply.bias ? program_.TileName(*multiply.bias) : "0", " if ", Text(multiply.starts));
  }

  void PrintNode(const MatrixStore& store) {
    Line(program_.TensorName(store.tensor), List({store.offset}), " = store ",
         store.relu ? "relu " : "", program_.TileName(store.tile), " over ",
         List({store.rows, store.columns}), ", pitches ", List({store.pitch, store.tile_rows}));
  }

  void PrintNode(const SetCoreFlag& set) {
    Line("set ", NameOf(set.flag), " after ", NameOf(set.pipe));
  }
  void PrintNode(const WaitCoreFlag& wait) { Line("wait ", NameOf(wait.flag)); }
  void PrintNode(const Advance& advance) { Line("advance ", program_.buffers[advance.queue].name); }
  void PrintNode(const SetFlag& set) { PrintFlag("set ", set.flag); }
  void PrintNode(const WaitFlag& wait) { PrintFlag("wait ", wait.flag); }
  void PrintNode(const Barrier& barrier) { Line("barrier ", NameOf(barrier.pipe)); }

  void PrintFlag(const char* verb, int id) {
    const Flag& flag = program_.flags[id];
    Line(verb, NameOf(flag.source), "_", NameOf(flag.target), " of ",
         program_.buffers[flag.queue].name);
  }

  const Program& program_;
  ExprWriter exprs_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string Print(const Program& program) { return Printer(program).Run(); }

}  // namespace tilesmith::ir
