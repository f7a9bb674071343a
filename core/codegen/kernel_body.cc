#include "core/codegen/kernel_body.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/overloaded.h"
#include "core/codegen/call_text.h"
#include "core/codegen/cube_text.h"
#include "core/codegen/kernel_comments.h"
#include "core/ir/expr_writer.h"
#include "core/target/instructions.h"

namespace tilesmith {
namespace {

using Role = ir::Tensor::Role;

// The lower-case letters and digits of a caller's name. With a suffix, it is no keyword or macro.
std::string Stem(const std::string& label, const char* otherwise) {
  constexpr size_t kMaxLength = 40;
  std::string stem;
  for (const char c : label.substr(0, kMaxLength)) {
    if (absl::ascii_isalpha(c) || (absl::ascii_isdigit(c) && !stem.empty())) {
      stem += absl::ascii_tolower(c);
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  if (!stem.empty() && stem.back() == '_') stem.pop_back();
  return stem.empty() ? otherwise : stem;
}

// For each tensor. Those of the workspace are numbered.
std::vector<std::string> TensorStems(const ir::Program& program) {
  std::map<std::pair<Role, int>, ir::TensorId> in_order;
  for (ir::TensorId id = 0; id < std::ssize(program.tensors); ++id)
    in_order[{program.tensors[id].role, program.tensors[id].position}] = id;
  std::vector<std::string> stems(program.tensors.size());
  absl::flat_hash_set<std::string> taken;
  for (const auto& [place, id] : in_order) {
    std::string stem = Stem(program.tensors[id].label, program.TensorName(id).c_str());
    while (!taken.insert(stem).second) absl::StrAppend(&stem, "_", taken.size());
    stems[id] = std::move(stem);
  }
  return stems;
}

bool HasWord(const std::string& text, const std::string& word) {
  const auto continues = [&](size_t place) {
    return place < text.size() && (absl::ascii_isalnum(text[place]) || text[place] == '_');
  };
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    if (!continues(at - 1) && !continues(at + word.size())) return true;
  }
  return false;
}

// The loops that raise and lower flags do not.
bool TouchesTiles(const ir::Statement& nest) {
  bool touches = false;
  ForEachStatement(nest, [&](const ir::Statement& statement) {
    ForEachAccess(statement, [&](const ir::TileAccess&) { touches = true; });
  });
  return touches;
}

class BodyWriter {
 public:
  BodyWriter(const ir::Program& program, const Chip& chip, absl::Span<const std::string> dims)
      : program_(program),
        chip_(chip),
        stems_(TensorStems(program)),
        exprs_(program, [this, dims](const std::string& field) {
          const bool is_dim = std::ranges::count(dims, field) > 0;
          return *fields_.insert(is_dim ? MemberOfDim(field) : field).first;
        }) {}

  std::string Write() {
    for (const ir::Tile& tile : program_.tiles) {
      if (!tile.offset_bytes.Is(0)) shared_.insert(tile.buffer);
    }
    std::string body = Tensors();
    body += "\n" + Modes() + Line("TPipe pipe;");
    if (program_.uses_cube_cores() && program_.uses_vector_cores()) {
      body += Guarded("ASCEND_IS_AIC", true);
      body += Guarded("ASCEND_IS_AIV", false);
    } else {
      body += Side(program_.uses_cube_cores());
    }
    std::string head;
    for (const std::string& field : fields_) head += Constant(field, "tiling." + field);
    head += Constant(program_.core.name(), "GetBlockIdx()");
    for (const auto& [name, value] : exprs_.definitions()) head += Constant(name, value);
    return head + "\n" + body;
  }

 private:
  template <typename... Parts>
  std::string Line(const Parts&... parts) const {
    return absl::StrCat(std::string(2 * depth_, ' '), parts..., "\n");
  }

  std::string Constant(const std::string& name, const std::string& value) const {
    return Line("const int64_t ", name, " = ", value, ";");
  }

  std::string Comment(const std::string& text) const {
    return text.empty() ? "" : Line("// ", text);
  }

  std::string Text(const Expr& expr) { return exprs_.Text(expr); }

  std::string List(absl::Span<const Expr> exprs) {
    return absl::StrJoin(exprs, ", ",
                         [&](std::string* out, const Expr& each) { *out += Text(each); });
  }

  std::string At(const std::string& tensor, const Expr& offset) {
    return offset.Is(0) ? tensor : absl::StrCat(tensor, "[", Text(offset), "]");
  }

  std::string TensorName(ir::TensorId id) const { return stems_[id] + "_gm"; }

  std::string TileName(TileId id) const {
    const ir::Tile& tile = program_.tiles[id];
    return absl::StrCat(Stem(tile.label, tile.is_scratch ? "scratch" : "tile"), "_t", id);
  }

  std::string EventOf(int id) const {
    return absl::StrCat("HardEvent::", NameOf(program_.flags[id].source), "_",
                        NameOf(program_.flags[id].target));
  }

  std::string FlagName(int id) const {
    const ir::Flag& flag = program_.flags[id];
    return absl::AsciiStrToLower(absl::StrCat(program_.buffers[flag.queue].name, "_",
                                              NameOf(flag.source), "_", NameOf(flag.target)));
  }

  std::string Modes() const {
    const auto has_dtype = [&](auto is_wanted) {
      return std::ranges::any_of(program_.tensors, is_wanted, &ir::Tensor::dtype) ||
             std::ranges::any_of(program_.tiles, [&](const ir::Tile& tile) {
               return !tile.is_scratch && is_wanted(tile.dtype);
             });
    };
    std::string text;
    if (has_dtype([](DType dtype) { return IsFloat(dtype) && BytesOf(dtype) == 2; }))
      text += Line("const IeeeHalves ieee_halves;");
    if (TargetOf(chip_).instructions->inherits_cast_mode && program_.uses_vector_cores() &&
        has_dtype([](DType dtype) { return IsInteger(dtype); }))
      text += Line("const SaturatingCasts saturating_casts;");
    return text;
  }

  // All that one kind of core does.
  std::string Side(bool on_cube) {
    const std::vector<ir::Block>& stages = on_cube ? program_.cube_stages : program_.stages;
    std::string text = Buffers(on_cube);
    for (const ir::Block& stage : stages) {
      if (&stage != stages.data())
        text += "\n" +
                Line(program_.uses_cube_cores() ? "SyncAll</*isAIVOnly=*/false>();" : "SyncAll();");
      std::string comment = Comment(StageComment(program_, &stage - stages.data(), on_cube));
      for (const ir::Statement& nest : stage) {
        text += "\n" + (TouchesTiles(nest) ? std::exchange(comment, "") : "") + PlainTiles(nest);
        text += StatementText(nest);
      }
    }
    return text;
  }

  std::string Guarded(const char* condition, bool on_cube) {
    ++depth_;
    const std::string side = Side(on_cube);
    --depth_;
    return "\n" + Line("if ", condition, " {") + side + Line("}");
  }

  std::string Tensors() {
    std::vector<bool> is_used(program_.tensors.size());
    ForEachStatement(program_, [&](const ir::Statement& statement) {
      std::visit(
          [&](const auto& node) {
            if constexpr (requires { node.tensor; }) is_used[node.tensor] = true;
          },
          statement.node);
    });
    std::string text;
    std::string about_workspace =
        Line("// The vendor's library owns the first ", chip_.library_workspace_bytes,
             " B of the workspace. This kernel's arrays follow.");
    for (ir::TensorId id = 0; id < std::ssize(program_.tensors); ++id) {
      const ir::Tensor& tensor = program_.tensors[id];
      const std::string address =
          tensor.role == Role::kWorkspace
              ? "workspace + " + Text(chip_.library_workspace_bytes + tensor.offset_bytes)
              : stems_[id] + "_address";
      if (!is_used[id]) continue;
      if (tensor.role == Role::kWorkspace) text += std::exchange(about_workspace, "");
      text += Line("const auto ", TensorName(id), " = TensorAt<", DeviceTypeName(tensor.dtype),
                   ">(", address, ");");
    }
    return text;
  }

  std::string Buffers(bool on_cube) {
    std::string text;
    for (const ir::Buffer& buffer : program_.buffers) {
      if (buffer.on_cube() != on_cube) continue;
      if (buffer.kind == ir::Buffer::Kind::kReserved) {
        text +=
            Line("// The top ", Text(buffer.bytes), " B of UB stay free for the vendor's calls.");
        continue;
      }
      text +=
          Line("TileBuffer<TPosition::", buffer.position(), "> ", buffer.name, "(pipe, ",
               buffer.is_queue() ? List({buffer.bytes, buffer.copies}) : Text(buffer.bytes), ");");
    }
    const std::vector<std::string> comments = SharedFlagComments(program_);
    for (int id = 0; id < std::ssize(program_.flags); ++id) {
      const ir::Buffer& queue = program_.buffers[program_.flags[id].queue];
      if (queue.on_cube() != on_cube) continue;
      text += Comment(comments[id]);
      text += Line("const CopyEvent<", EventOf(id), "> ", FlagName(id),
                   queue.copies.Is(1) ? "(pipe, /*has_two_copies=*/false);" : "(pipe);");
    }
    return text;
  }

  std::string Declare(TileId id) {
    const ir::Tile& tile = program_.tiles[id];
    const std::string part = shared_.contains(tile.buffer)
                                 ? List({tile.offset_bytes, Max(tile.bytes(), kBlockBytes)})
                                 : "";
    return Line("const auto ", TileName(id), " = ", program_.buffers[tile.buffer].name, ".Tile<",
                DeviceTypeName(tile.dtype), ">(", part, ");");
  }

  // A queue's tiles move with its copies, so each Advance declares those.
  std::string PlainTiles(const ir::Statement& nest) {
    std::set<TileId> tiles;
    ForEachStatement(nest, [&](const ir::Statement& statement) {
      ForEachAccess(statement, [&](const ir::TileAccess& access) {
        if (!program_.buffers[program_.tiles[access.tile].buffer].is_queue())
          tiles.insert(access.tile);
      });
    });
    std::string text;
    for (const TileId tile : tiles) text += Declare(tile);
    return text;
  }

  std::string StatementText(const ir::Statement& statement) {
    return std::visit([&](const auto& node) { return this->TextOf(node); }, statement.node);
  }

  std::string Braced(const std::string& head, const ir::Block& block,
                     absl::Span<const ir::Carried> carried = {}) {
    ++depth_;
    std::vector<std::string> texts;
    texts.reserve(block.size());
    for (const ir::Statement& statement : block) texts.push_back(StatementText(statement));
    for (const ir::Carried& each : carried)
      texts.push_back(Line(each.symbol.name(), " = ", Text(each.next), ";"));
    --depth_;
    for (size_t index = block.size(); index-- > 0;) {
      const auto* let = block[index].As<ir::Let>();
      const auto uses = [&](const std::string& text) { return HasWord(text, let->symbol.name()); };
      if (let != nullptr && std::none_of(texts.begin() + index + 1, texts.end(), uses))
        texts[index].clear();
    }
    return Line(head, " {") + absl::StrJoin(texts, "") + Line("}");
  }

  // The 950 does not promise that an empty instruction does nothing.
  std::string UnlessEmpty(absl::Span<const Expr> extents, const std::string& statement) {
    std::vector<std::string> tests;
    for (const Expr& extent : extents) {
      // It never runs, and has no scratch to be called with.
      if (extent.Is(0)) return "";
      if (!program_.IsPositive(extent)) tests.push_back(Text(Less(0, extent)));
    }
    return tests.empty() ? Line(statement)
                         : Line("if (", absl::StrJoin(tests, " && "), ") ", statement);
  }

  std::string TextOf(const ir::Let& let) { return Constant(let.symbol.name(), Text(let.value)); }

  std::string TextOf(const ir::Loop& loop) {
    const std::string& index = loop.index.name();
    std::string begin = Text(loop.begin);
    for (const ir::Carried& carried : loop.carried)
      absl::StrAppend(&begin, ", ", carried.symbol.name(), " = ", Text(carried.initial));
    return Braced(absl::StrCat("for (int64_t ", index, " = ", begin, "; ",
                               Text(Less(loop.index, loop.end)), "; ++", index, ")"),
                  loop.body, loop.carried);
  }

  std::string TextOf(const ir::Branch& branch) {
    return Braced("if (" + Text(branch.condition) + ")", branch.body);
  }

  std::string TextOf(const ir::IndexRead& read) {
    const std::string tensor = TensorName(read.tensor);
    const std::string value = read.refresh
                                  ? absl::StrCat("FreshValue(", At(tensor, read.offset), ")")
                                  : absl::StrCat(tensor, ".GetValue(", Text(read.offset), ")");
    return Constant(
        read.symbol.name(),
        read.condition.Is(1) ? value : absl::StrCat(Text(read.condition), " ? ", value, " : 0"));
  }

  std::string TextOf(const ir::Transfer& transfer) {
    const std::string tensor = At(TensorName(transfer.tensor), transfer.address.Offset());
    const std::string tile = At(TileName(transfer.tile), transfer.tile_offset);
    const std::string rows = transfer.rows.Is(1)
                                 ? Text(transfer.row_elements)
                                 : List({transfer.row_elements, transfer.rows,
                                         transfer.tensor_pitch, transfer.tile_pitch});
    return UnlessEmpty({transfer.rows, transfer.row_elements},
                       transfer.is_load()
                           ? absl::StrCat("LoadRows(", tile, ", ", tensor, ", ", rows, ");")
                           : absl::StrCat("StoreRows(", tensor, ", ", tile, ", ", rows, ");"));
  }

  std::string TextOf(const ir::Compute& compute) {
    Implementation implementation = Implement(TargetOf(chip_), compute.call).value();
    const auto shorten = [&](Expr& expr) { expr = exprs_.Shorten(expr); };
    const Overloaded shorten_argument = {
        [&](View& view) { shorten(view.offset); },
        [&](Literal& literal) {
          if (literal.value.integer) shorten(*literal.value.integer);
        },
        [&](Expr& expr) { shorten(expr); },
        [&](ExprList& list) { std::ranges::for_each(list, shorten); },
        [](ScratchArgument&) {},
        [](Verbatim&) {}};
    for (Argument& argument : implementation.arguments) std::visit(shorten_argument, argument);
    const auto variable_of = [&](TileId id) {
      return TileVariable{TileName(id), program_.tiles[id].dtype};
    };
    return UnlessEmpty(
        compute.call.extents,
        CallText(implementation, variable_of, compute.scratch ? TileName(*compute.scratch) : ""));
  }

  std::string TextOf(const ir::Advance& advance) {
    std::string text = Line(program_.buffers[advance.queue].name, ".Advance();");
    for (const TileId tile : advance.tiles)
      text += program_.tiles[tile].on_cube ? "" : Declare(tile);
    return text;
  }

  template <typename CubeStep>
    requires requires(const CubeText& text, const CubeStep& step) { text.Of(step); }
  std::string TextOf(const CubeStep& step) {
    const CubeText text{
        program_, TargetOf(chip_).cube.value(), [this](const Expr& expr) { return Text(expr); },
        [this](ir::TensorId id, const Expr& offset) { return At(TensorName(id), offset); }};
    return Line(text.Of(step));
  }

  std::string FlagCall(const char* function, int id) const {
    return Line(function, "<", EventOf(id), ">(", FlagName(id), ".Of(",
                program_.buffers[program_.flags[id].queue].name, "));");
  }

  std::string TextOf(const ir::SetFlag& set) const { return FlagCall("SetFlag", set.flag); }
  std::string TextOf(const ir::WaitFlag& wait) const { return FlagCall("WaitFlag", wait.flag); }

  std::string TextOf(const ir::Barrier& barrier) const {
    return Line("PipeBarrier<PIPE_", NameOf(barrier.pipe), ">();");
  }

  const ir::Program& program_;
  const Chip& chip_;
  std::vector<std::string> stems_;
  std::set<std::string> fields_;  // Those in use.
  ir::ExprWriter exprs_;
  std::set<ir::BufferId> shared_;  // Those in which tiles lie side by side.
  size_t depth_ = 1;
};

}  // namespace

std::vector<std::string> ParameterNames(const ir::Program& program) {
  const std::vector<std::string> stems = TensorStems(program);
  std::map<std::pair<Role, int>, std::string> in_order;
  for (size_t id = 0; id < stems.size(); ++id) {
    const ir::Tensor& tensor = program.tensors[id];
    if (tensor.role != Role::kWorkspace)
      in_order[{tensor.role, tensor.position}] = stems[id] + "_address";
  }
  std::vector<std::string> names;
  names.reserve(in_order.size());
  for (auto& [place, name] : in_order) names.push_back(std::move(name));
  return names;
}

std::string MemberOfDim(const std::string& dim) { return dim + "_dim"; }

std::string KernelBody(const ir::Program& program, const Chip& chip,
                       absl::Span<const std::string> dims) {
  return BodyWriter(program, chip, dims).Write();
}

}  // namespace tilesmith
