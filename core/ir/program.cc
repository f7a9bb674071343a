#include "core/ir/program.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/target/target.h"

namespace tilesmith::ir {

v1::Scope Buffer::scope() const {
  switch (kind) {
    case Kind::kInQueue:
    case Kind::kOutQueue:
    case Kind::kPlain:
    case Kind::kScratch:
    case Kind::kReserved:
      break;
    case Kind::kLeftL1:
    case Kind::kRightL1:
    case Kind::kBiasL1:
      return v1::SCOPE_L1;
    case Kind::kLeftL0:
      return v1::SCOPE_L0A;
    case Kind::kRightL0:
      return v1::SCOPE_L0B;
    case Kind::kBiasTable:
      return v1::SCOPE_BT;
    case Kind::kSums:
      return v1::SCOPE_L0C;
  }
  return v1::SCOPE_UB;
}

absl::string_view Buffer::position() const {
  // In the order of Kind.
  constexpr std::array kPositions = {"VECIN", "VECOUT", "VECCALC", "VECCALC", "",   "A1",
                                     "B1",    "C1",     "A2",      "B2",      "C2", "CO1"};
  static_assert(kPositions.size() == static_cast<size_t>(Kind::kSums) + 1);
  return kPositions[static_cast<size_t>(kind)];
}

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

void AppendTo(Block& block, Block more) { std::ranges::move(more, std::back_inserter(block)); }

void ForEachAccess(const Statement& statement, absl::FunctionRef<void(const TileAccess&)> visit) {
  if (const auto* transfer = statement.As<Transfer>()) {
    visit({transfer->tile, transfer->is_load() ? Pipe::kMte2 : Pipe::kMte3, transfer->is_load()});
  } else if (const auto* compute = statement.As<Compute>()) {
    for (const CallInput& input : compute->call.inputs) {
      if (const auto* view = std::get_if<View>(&input)) visit({view->tile, Pipe::kVector, false});
    }
    for (const View& output : compute->call.outputs) visit({output.tile, Pipe::kVector, true});
    if (compute->scratch) visit({*compute->scratch, Pipe::kVector, true});
  } else if (const auto* load = statement.As<MatrixLoad>()) {
    visit({load->tile, Pipe::kMte2, true});
  } else if (const auto* clear = statement.As<MatrixClear>()) {
    visit({clear->tile, Pipe::kMte2, true});
  } else if (const auto* move = statement.As<MatrixMove>()) {
    visit({move->source, Pipe::kMte1, false});
    visit({move->target, Pipe::kMte1, true});
  } else if (const auto* multiply = statement.As<Multiply>()) {
    visit({multiply->left, Pipe::kCube, false});
    visit({multiply->right, Pipe::kCube, false});
    if (multiply->bias) visit({*multiply->bias, Pipe::kCube, false});
    visit({multiply->sums, Pipe::kCube, true});
  } else if (const auto* store = statement.As<MatrixStore>()) {
    visit({store->tile, Pipe::kFix, false});
  }
}

void ForEachStatement(const Statement& statement, absl::FunctionRef<void(const Statement&)> visit) {
  visit(statement);
  if (const Block* body = statement.body()) ForEachStatement(*body, visit);
}

void ForEachStatement(const Block& block, absl::FunctionRef<void(const Statement&)> visit) {
  for (const Statement& statement : block) ForEachStatement(statement, visit);
}

void ForEachStatement(const Program& program, absl::FunctionRef<void(const Statement&)> visit) {
  for (const auto* stages : {&program.stages, &program.cube_stages}) {
    for (const Block& stage : *stages) ForEachStatement(stage, visit);
  }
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
  constexpr std::array kNames = {"MTE2", "V", "MTE3", "MTE1", "M", "FIX"};
  static_assert(kNames.size() == static_cast<size_t>(Pipe::kFix) + 1);
  return kNames[static_cast<size_t>(pipe)];
}

absl::string_view NameOf(CoreFlag flag) {
  constexpr std::array kNames = {"block stored", "slot free", "scores stored", "weights stored",
                                 "values stored"};
  static_assert(kNames.size() == static_cast<size_t>(CoreFlag::kValuesStored) + 1);
  return kNames[static_cast<size_t>(flag)];
}

}  // namespace tilesmith::ir
