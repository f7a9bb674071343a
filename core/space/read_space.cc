#include "core/space/read_space.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/expr/text.h"
#include "core/space/occupancy.h"

namespace tilesmith {
namespace {

std::string Item(absl::string_view list, size_t index) {
  return absl::StrCat(list, "[", index, "]");
}

bool IsBlank(absl::string_view text) { return absl::StripAsciiWhitespace(text).empty(); }

// Paths in its methods start at the request's root.
class SpaceReader {
 public:
  absl::StatusOr<CallerSpace> Read(const v1::Space& message, const std::string& path) {
    TS_RETURN_IF_ERROR(
        CheckLimit(message.variables_size(), kMaxVariables, "variables", path + ".variables"));
    TS_RETURN_IF_ERROR(
        ReadList(message.variables(), path + ".variables", &SpaceReader::ReadVariable));
    TS_RETURN_IF_ERROR(CheckLadders(path + ".variables"));
    TS_RETURN_IF_ERROR(
        ReadList(message.containers(), path + ".containers", &SpaceReader::ReadContainer));
    TS_RETURN_IF_ERROR(ReadList(message.scratch(), path + ".scratch", &SpaceReader::ReadScratch));
    TS_RETURN_IF_ERROR(
        ReadList(message.constraints(), path + ".constraints", &SpaceReader::ReadConstraint));
    TS_RETURN_IF_ERROR(ReadList(message.fields(), path + ".fields", &SpaceReader::ReadField));

    std::vector<Expr> tile_counts;
    for (const Variable& variable : space_.variables) {
      const Expr symbol = Expr::Symbol(variable.name);
      tile_counts.push_back(CeilDiv(variable.max, symbol));
      if (message.fields().empty())
        space_.fields.push_back({variable.name, DType::kInt64, {symbol}});
    }
    TS_ASSIGN_OR_RETURN(space_.minimize,
                        Parse(message.minimize(), path + ".minimize", Product(tile_counts)));
    TS_ASSIGN_OR_RETURN(space_.builtin_bytes,
                        Size(message.builtin_bytes(), path + ".builtinBytes", 0));
    TS_ASSIGN_OR_RETURN(space_.reserved_bytes,
                        Size(message.reserved_bytes(), path + ".reservedBytes", 0));
    TS_ASSIGN_OR_RETURN(space_.block_dim, Size(message.block_dim(), path + ".blockDim", 1));
    TS_ASSIGN_OR_RETURN(space_.tiling_key, Size(message.tiling_key(), path + ".tilingKey", 0));
    TS_ASSIGN_OR_RETURN(space_.workspace_bytes,
                        Size(message.workspace_bytes(), path + ".workspaceBytes", 0));
    TS_RETURN_IF_ERROR(CheckLimit(dims_.size(), kMaxDims, "dims", path));
    std::erase_if(dims_, [&](const std::string& name) { return variable_names_.contains(name); });
    return CallerSpace{std::move(space_), std::move(dims_)};
  }

 private:
  template <typename List, typename Reader>
  absl::Status ReadList(const List& list, const std::string& path, Reader read) {
    TS_RETURN_IF_ERROR(CheckLimit(list.size(), kMaxSpaceItems, "items", path));
    for (int i = 0; i < list.size(); ++i) TS_RETURN_IF_ERROR((this->*read)(list[i], Item(path, i)));
    return absl::OkStatus();
  }

  absl::StatusOr<Expr> Parse(const std::string& text, const std::string& path,
                             const std::optional<Expr>& if_blank = std::nullopt) {
    if (IsBlank(text)) {
      if (if_blank) return *if_blank;
      return Malformed(path, "is missing; give an expression such as \"rows * 2\"");
    }
    text_bytes_ += text.size();
    TS_ASSIGN_OR_RETURN(Expr expr, ParseExpr(text, path));
    TS_RETURN_IF_ERROR(CheckLimit(text_bytes_, kMaxSpaceExpressionBytes,
                                  "bytes of expressions in one space", path));
    for (std::string& name : SymbolsOf({expr})) {
      TS_RETURN_IF_ERROR(CheckIdentifier(name, path));
      if (symbols_.insert(name).second) dims_.push_back(std::move(name));
    }
    return expr;
  }

  absl::StatusOr<Expr> Size(const std::string& text, const std::string& path,
                            const std::optional<Expr>& if_blank = std::nullopt) {
    TS_ASSIGN_OR_RETURN(Expr size, Parse(text, path, if_blank));
    if (size.constant().value_or(0) < 0) {
      return Malformed(path, "is ", *size.constant(), "; it must not be negative");
    }
    if (!size.constant())
      space_.constraints.push_back({LessEqual(0, size), path + " is not negative", path});
    return size;
  }

  absl::Status ReadVariable(const v1::Variable& message, const std::string& path) {
    TS_RETURN_IF_ERROR(CheckIdentifier(message.name(), path + ".name"));
    if (!variable_names_.insert(message.name()).second) {
      return Malformed(path + ".name", Quote(message.name()), " names two variables; rename one");
    }
    if (message.multiple_of() < 0) return Malformed(path + ".multipleOf", "must not be negative");
    if (message.power_of_two() && message.ladder()) {
      return Malformed(path, "sets both powerOfTwo and ladder; choose one");
    }
    Variable& variable = space_.variables.emplace_back();
    variable.name = message.name();
    variable.multiple_of = std::max<int64_t>(message.multiple_of(), 1);
    if (message.power_of_two()) variable.steps = Steps::kPowersOfTwo;
    if (message.ladder()) variable.steps = Steps::kLadder;
    TS_ASSIGN_OR_RETURN(variable.min, Parse(message.min(), path + ".min", 1));
    TS_ASSIGN_OR_RETURN(variable.max, Parse(message.max(), path + ".max"));
    return absl::OkStatus();
  }

  absl::Status CheckLadders(const std::string& path) const {
    for (size_t i = 0; i < space_.variables.size(); ++i) {
      if (space_.variables[i].steps != Steps::kLadder) continue;
      for (const std::string& name : SymbolsOf({space_.variables[i].max})) {
        if (!variable_names_.contains(name)) continue;
        return Malformed(Item(path, i) + ".max", "a ladder's max cannot use the variable ", name,
                         "; move that bound to a constraint");
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadContainer(const v1::Container& message, const std::string& path) {
    TS_RETURN_IF_ERROR(CheckName(message.name(), path + ".name"));
    if (message.scope() == v1::SCOPE_UNSPECIFIED || !v1::Scope_IsValid(message.scope())) {
      return Malformed(path + ".scope", "is missing or unknown; give one such as SCOPE_UB");
    }
    if (message.copies() < 0) return Malformed(path + ".copies", "must not be negative");
    if (message.align_bytes() < 0) return Malformed(path + ".alignBytes", "must not be negative");
    Container container{.name = message.name(),
                        .scope = message.scope(),
                        .copies = std::max<int64_t>(message.copies(), 1),
                        .align_bytes = message.align_bytes()};
    TS_RETURN_IF_ERROR(ReadTensors(message, path, container));
    if (!IsBlank(message.scratch_bytes())) {
      if (message.scope() != v1::SCOPE_UB || message.copies() > 1) {
        return Malformed(
            path + ".scratchBytes",
            "only a UB container of one copy can host scratch; list it under `scratch`");
      }
      TS_ASSIGN_OR_RETURN(container.scratch_bytes,
                          Size(message.scratch_bytes(), path + ".scratchBytes"));
      container.scratch_floor_bytes = kScratchFloorBytes;
    }
    space_.containers.push_back(std::move(container));
    return absl::OkStatus();
  }

  absl::Status ReadTensors(const v1::Container& message, const std::string& path,
                           Container& container) {
    TS_RETURN_IF_ERROR(CheckLimit(message.tensors_size(), kMaxSpaceItems, "tensors", path));
    TS_RETURN_IF_ERROR(CheckLimit(message.coexisting_size(), kMaxSpaceItems, "groups", path));
    absl::flat_hash_map<std::string, size_t> places;
    for (const v1::SizedName& tensor : message.tensors()) {
      const size_t place = container.tensor_bytes.size();
      const std::string tensor_path = Item(path + ".tensors", place);
      TS_RETURN_IF_ERROR(CheckName(tensor.name(), tensor_path + ".name"));
      if (!places.emplace(tensor.name(), place).second && !tensor.name().empty()) {
        return Malformed(tensor_path, Quote(tensor.name()), " names two tensors; rename one");
      }
      TS_ASSIGN_OR_RETURN(container.tensor_bytes.emplace_back(),
                          Size(tensor.bytes(), tensor_path + ".bytes"));
    }
    for (const v1::Coexisting& names : message.coexisting()) {
      const std::string group_path = Item(path + ".coexisting", container.coexisting.size());
      std::vector<size_t>& group = container.coexisting.emplace_back();
      for (const std::string& name : names.tensors()) {
        const auto found = places.find(name);
        if (found == places.end() || name.empty()) {
          return Malformed(group_path, Quote(name), " is not a tensor of this container; add it");
        }
        if (std::ranges::count(group, found->second) > 0) {
          return Malformed(group_path, "lists ", Quote(name), " twice; list it once");
        }
        group.push_back(found->second);
        // A group repeats its members' expressions in the formulas.
        text_bytes_ += message.tensors(found->second).bytes().size();
      }
      TS_RETURN_IF_ERROR(CheckLimit(text_bytes_, kMaxSpaceExpressionBytes,
                                    "bytes of expressions in one space", group_path));
    }
    return absl::OkStatus();
  }

  absl::Status ReadScratch(const v1::SizedName& message, const std::string& path) {
    TS_RETURN_IF_ERROR(CheckName(message.name(), path + ".name"));
    TS_ASSIGN_OR_RETURN(Expr bytes, Size(message.bytes(), path + ".bytes"));
    space_.scratch.push_back({message.name(), std::move(bytes)});
    return absl::OkStatus();
  }

  absl::Status ReadConstraint(const std::string& text, const std::string& path) {
    TS_ASSIGN_OR_RETURN(Expr holds, Parse(text, path));
    space_.constraints.push_back(
        {std::move(holds), absl::StrCat(path, ", ", Quote(text), ", holds"), path});
    return absl::OkStatus();
  }

  absl::Status ReadField(const v1::FieldValue& message, const std::string& path) {
    TS_RETURN_IF_ERROR(CheckIdentifier(message.name(), path + ".name"));
    if (std::ranges::count(space_.fields, message.name(), &Field::name) > 0) {
      return Malformed(path + ".name", Quote(message.name()), " names two fields; rename one");
    }
    TS_ASSIGN_OR_RETURN(const DType type, ParseDType(message.type(), path + ".type"));
    if (!IsInteger(type)) {
      return Malformed(path + ".type", NameOf(type),
                       " is not an integer type; use one such as uint32");
    }
    TS_ASSIGN_OR_RETURN(const Expr value, Parse(message.value(), path + ".value"));
    space_.fields.push_back({message.name(), type, {value}});
    return absl::OkStatus();
  }

  TuningSpace space_{.author = Author::kCaller};
  std::vector<std::string> dims_;
  absl::flat_hash_set<std::string> symbols_;
  absl::flat_hash_set<std::string> variable_names_;
  size_t text_bytes_ = 0;
};

}  // namespace

absl::StatusOr<CallerSpace> ReadSpace(const v1::Space& message, absl::string_view field) {
  return SpaceReader().Read(message, std::string(field));
}

std::string IdentityOf(const TuningSpace& space) {
  // Each item has a line, and each name its length, so that no two spaces read the same.
  std::string text;
  const auto add = [&](absl::string_view kind, absl::string_view name,
                       absl::Span<const Expr> exprs) {
    absl::StrAppend(&text, kind, " ", name.size(), " ", name);
    for (const Expr& expr : exprs) absl::StrAppend(&text, ";", ToString(expr));
    text += "\n";
  };
  for (const Variable& variable : space.variables) {
    add("variable", variable.name,
        {variable.min, variable.max, variable.multiple_of, static_cast<int64_t>(variable.steps)});
  }
  for (const Container& container : space.containers) {
    add("container", container.name,
        {static_cast<int64_t>(container.scope), container.copies, container.align_bytes});
    add("tensors", "", container.tensor_bytes);
    for (const std::vector<size_t>& group : container.coexisting) {
      add("coexisting", absl::StrJoin(group, ","), {});
    }
    if (container.scratch_bytes) add("hosts", "", {*container.scratch_bytes});
  }
  for (const auto& [name, bytes] : space.scratch) add("scratch", name, {bytes});
  for (const Constraint& constraint : space.constraints) add("constraint", "", {constraint.holds});
  for (const Field& field : space.fields) add("field", field.name, field.values);
  add("launch", "",
      {space.builtin_bytes.value_or(0), space.reserved_bytes.value_or(0), space.block_dim,
       space.tiling_key, space.workspace_bytes});
  return text;
}

}  // namespace tilesmith
