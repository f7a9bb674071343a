#include "core/ir/program.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/target/target.h"

namespace tilesmith::ir {

Expr Tile::bytes() const {
  return Align(Align(elements, element_multiple) * BytesOf(dtype), kBlockBytes);
}

Expr Address::Offset() const {
  Expr offset;
  for (const Term& term : terms) offset += term.index * term.stride;
  return offset + base;
}

const Block* Statement::body() const {
  if (const auto* loop = As<Loop>()) return &loop->body;
  const auto* branch = As<Branch>();
  return branch != nullptr ? &branch->body : nullptr;
}

Block* Statement::body() { return const_cast<Block*>(std::as_const(*this).body()); }

bool Program::IsPositive(const Expr& expr) const {
  // Deeper, a shared part might be studied very many times.
  constexpr int kMaxDepth = 6;
  const auto study = [this](const auto& self, const Expr& part, int depth) -> bool {
    if (part.constant() || part.op() == ExprOp::kSymbol || depth == kMaxDepth)
      return part.constant() > 0 || positive.contains(part);
    const auto is_positive = [&](const Expr& arg) { return self(self, arg, depth + 1); };
    const ExprOp op = part.op();
    if (op == ExprOp::kAlign || op == ExprOp::kCeilDiv) return is_positive(part.args()[0]);
    if (op == ExprOp::kMax) return std::ranges::any_of(part.args(), is_positive);
    return (op == ExprOp::kNamed || op == ExprOp::kMul || op == ExprOp::kMin ||
            op == ExprOp::kAdd) &&
           std::ranges::all_of(part.args(), is_positive);
  };
  return study(study, expr, 0);
}

bool Program::AlwaysRuns(const Loop& loop) const {
  return loop.kind == Loop::Kind::kSerial &&
         std::ranges::all_of(loop.axes,
                             [&](const TiledAxis& axis) { return IsPositive(axis.extent); });
}

TileId Program::AddTile(Tile tile) {
  tiles.push_back(std::move(tile));
  return static_cast<TileId>(tiles.size()) - 1;
}

std::string Program::TensorName(TensorId id) const {
  const Tensor& tensor = tensors[id];
  return absl::StrCat(tensor.role == Tensor::Role::kInput    ? "input"
                      : tensor.role == Tensor::Role::kOutput ? "output"
                                                             : "workspace",
                      tensor.position);
}

std::string Program::TileName(TileId id) const {
  return absl::StrCat(tiles[id].is_scratch ? "scratch" : "t", id);
}

void ForEachAccess(const Statement& statement, absl::FunctionRef<void(const TileAccess&)> visit) {
  if (const auto* transfer = statement.As<Transfer>()) {
    visit({transfer->tile, transfer->is_load() ? Pipe::kMte2 : Pipe::kMte3, transfer->is_load()});
  } else if (const auto* compute = statement.As<Compute>()) {
    for (const CallInput& input : compute->call.inputs) {
      if (const auto* view = std::get_if<View>(&input)) visit({view->tile, Pipe::kVector, false});
    }
    for (const View& output : compute->call.outputs) visit({output.tile, Pipe::kVector, true});
    if (compute->scratch) visit({*compute->scratch, Pipe::kVector, true});
  }
}

void ForEachStatement(const Statement& statement, absl::FunctionRef<void(const Statement&)> visit) {
  visit(statement);
  if (const Block* body = statement.body()) ForEachStatement(*body, visit);
}

void ForEachStatement(const Block& block, absl::FunctionRef<void(const Statement&)> visit) {
  for (const Statement& statement : block) ForEachStatement(statement, visit);
}

const Transfer* WrappedTransfer(const Statement& statement) {
  const auto* loop = statement.As<Loop>();
  const auto* branch = statement.As<Branch>();
  const bool wraps = (loop != nullptr && loop->kind == Loop::Kind::kPlain) ||
                     (branch != nullptr && !branch->once_for_axes);
  return wraps ? WrappedTransfer(statement.body()->back()) : statement.As<Transfer>();
}

Transfer* WrappedTransfer(Statement& statement) {
  return const_cast<Transfer*>(WrappedTransfer(std::as_const(statement)));
}

void BindFullTile(absl::Span<const TiledAxis> axes, SymbolMap& map) {
  for (const TiledAxis& axis : axes) {
    map.Bind(axis.size, axis.tile);
    for (const Window& window : axis.windows) map.Bind(window.size, window.tile);
  }
}

void BindExtents(absl::Span<const TiledAxis> axes, SymbolMap& map) {
  for (const TiledAxis& axis : axes) {
    map.Bind(axis.size, axis.extent);
    for (const Window& window : axis.windows) map.Bind(window.size, window.extent);
  }
}

absl::string_view NameOf(Pipe pipe) {
  return pipe == Pipe::kMte2 ? "MTE2" : pipe == Pipe::kVector ? "V" : "MTE3";
}

}  // namespace tilesmith::ir
