#include "core/ir/verify.h"

#include <algorithm>
#include <map>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

namespace tilesmith::ir {
namespace {

class Verifier {
 public:
  Verifier(const Program& program, absl::Span<const std::string> fields)
      : program_(program), fields_(fields.begin(), fields.end()), written_(program.tiles.size()) {}

  absl::Status Run() {
    locals_.push_back(program_.core);
    for (const Tile& tile : program_.tiles) {
      if (!program_.buffers.empty()) CheckId(tile.buffer, program_.buffers, "buffer");
    }
    for (const Block& stage : program_.stages) CheckBlock(stage);
    on_cube_ = true;
    for (const Block& stage : program_.cube_stages) CheckBlock(stage);
    return status_;
  }

 private:
  template <typename... Parts>
  bool Require(bool holds, const Parts&... problem) {
    if (!holds && status_.ok())
      status_ = absl::InternalError(absl::StrCat("the program is ill-formed: ", problem...));
    return holds;
  }

  bool CheckId(int id, const auto& list, const char* what) {
    return Require(id >= 0 && id < std::ssize(list), "there is no ", what, " ", id);
  }

  // Parts of the fields alone are checked once, since they are in scope everywhere.
  bool CheckExpr(const Expr& expr) {
    if (expr.constant() || global_.contains(expr)) return true;
    bool is_global = expr.op() != ExprOp::kSymbol || fields_.contains(expr.name());
    if (!is_global) Require(std::ranges::count(locals_, expr) > 0, expr.name(), " is not in scope");
    for (const Expr& arg : expr.args()) is_global = CheckExpr(arg) && is_global;
    if (expr.op() == ExprOp::kNamed) Require(is_global, expr.name(), " depends on a loop");
    if (is_global) global_.insert(expr);
    return is_global;
  }

  void CheckExprs(absl::Span<const Expr> exprs) {
    for (const Expr& expr : exprs) CheckExpr(expr);
  }

  void Define(const Expr& symbol) {
    Require(std::ranges::count(locals_, symbol) == 0 && !fields_.contains(symbol.name()),
            symbol.name(), " is defined twice");
    locals_.push_back(symbol);
  }

  void CheckAccess(const TileAccess& access) {
    if (!CheckId(access.tile, program_.tiles, "tile")) return;
    const std::string name = program_.TileName(access.tile);
    Require(access.writes || written_[access.tile], name, " is read before it is written");
    written_[access.tile] = true;
    Require(program_.tiles[access.tile].on_cube == on_cube_, name, " is on the other kind of core");
    if (program_.buffers.empty() || !status_.ok()) return;
    const BufferId buffer = program_.tiles[access.tile].buffer;
    const bool is_queue = program_.buffers[buffer].is_queue();
    Require(is_queue || access.pipe == Pipe::kVector, name, " is copied, but is in no queue");
    Require(!is_queue || std::ranges::count(leased_[buffer], access.tile) > 0, name,
            " is used while its queue is at another copy");
  }

  void CheckBlock(const Block& block, absl::Span<const Carried> carried = {}) {
    const size_t outer = locals_.size();
    for (const Statement& statement : block) {
      ForEachAccess(statement, [&](const TileAccess& access) { CheckAccess(access); });
      if (status_.ok()) std::visit([&](const auto& node) { Check(node); }, statement.node);
    }
    for (const Carried& each : carried) CheckExpr(each.next);
    locals_.resize(outer);
  }

  void Check(const Let& let) {
    CheckExpr(let.value);
    Define(let.symbol);
  }

  void Check(const Loop& loop) {
    CheckExprs({loop.begin, loop.end});
    const size_t outer = locals_.size();
    for (const Carried& carried : loop.carried) CheckExpr(carried.initial);
    Define(loop.index);
    for (const Carried& carried : loop.carried) Define(carried.symbol);
    CheckBlock(loop.body, loop.carried);
    locals_.resize(outer);
  }

  void Check(const Branch& branch) {
    CheckExpr(branch.condition);
    CheckBlock(branch.body);
  }

  void Check(const IndexRead& read) {
    if (CheckId(read.tensor, program_.tensors, "tensor"))
      Require(IsInteger(program_.tensors[read.tensor].dtype), "an index is not an integer");
    CheckExprs({read.offset, read.condition});
    Define(read.symbol);
  }

  void Check(const Transfer& transfer) {
    if (!CheckId(transfer.tensor, program_.tensors, "tensor")) return;
    const Tensor& tensor = program_.tensors[transfer.tensor];
    Require(tensor.dtype == program_.tiles[transfer.tile].dtype, "a transfer changes a dtype");
    Require(transfer.is_load() || tensor.role != Tensor::Role::kInput, "an input is written");
    CheckExprs({transfer.address.Offset(), transfer.tensor_pitch, transfer.tile_offset,
                transfer.tile_pitch, transfer.rows, transfer.row_elements});
  }

  void CheckView(const View& view, const Call& call) {
    Require(
        view.strides.size() == call.extents.size() && view.dtype == program_.tiles[view.tile].dtype,
        "a view of ", program_.TileName(view.tile), " does not match its call or its tile");
    CheckExpr(view.offset);
    CheckExprs(view.strides);
  }

  void Check(const Compute& compute) {
    const Call& call = compute.call;
    CheckExprs(call.extents);
    CheckExprs({call.index_base, call.table_extent, call.table_stride, call.k, call.held});
    for (const View& output : call.outputs) CheckView(output, call);
    for (const CallInput& input : call.inputs) {
      if (const auto* view = std::get_if<View>(&input)) CheckView(*view, call);
    }
  }

  void Check(const Advance& advance) {
    if (CheckId(advance.queue, program_.buffers, "buffer")) leased_[advance.queue] = advance.tiles;
  }

  void Check(const SetFlag& set) { CheckId(set.flag, program_.flags, "flag"); }
  void Check(const WaitFlag& wait) { CheckId(wait.flag, program_.flags, "flag"); }
  void Check(const Barrier& /*barrier*/) {}

  void Check(const MatrixLoad& load) {
    if (!CheckId(load.tensor, program_.tensors, "tensor")) return;
    const Tile& tile = program_.tiles[load.tile];
    Require(tile.matrix && tile.dtype == program_.tensors[load.tensor].dtype,
            "a matrix is loaded into a tile that is not one of its dtype");
    CheckExprs({load.offset, load.pitch, load.tile_row, load.rows, load.columns});
  }

  void Check(const MatrixMove& move) { CheckExprs({move.first_depth, move.extent, move.depth}); }
  void Check(const Multiply& multiply) {
    CheckExprs({multiply.m, multiply.n, multiply.k, multiply.starts});
  }

  void Check(const MatrixStore& store) {
    if (!CheckId(store.tensor, program_.tensors, "tensor")) return;
    Require(program_.tensors[store.tensor].role != Tensor::Role::kInput, "an input is written");
    CheckExprs({store.offset, store.pitch, store.tile_rows, store.rows, store.columns});
  }

  void Check(const MatrixClear& /*clear*/) {}
  void Check(const SetCoreFlag& /*set*/) {}
  void Check(const WaitCoreFlag& /*wait*/) {}

  const Program& program_;
  absl::flat_hash_set<std::string> fields_;
  absl::flat_hash_set<Expr> global_;
  std::vector<Expr> locals_;
  std::vector<bool> written_;
  std::map<BufferId, std::vector<TileId>> leased_;
  bool on_cube_ = false;
  absl::Status status_;
};

}  // namespace

absl::Status Verify(const Program& program, absl::Span<const std::string> fields) {
  return Verifier(program, fields).Run();
}

}  // namespace tilesmith::ir
