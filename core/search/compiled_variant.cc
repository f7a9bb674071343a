#include "core/search/compiled_variant.h"

#include "absl/strings/str_cat.h"
#include "core/expr/text.h"

namespace tilesmith {

std::vector<std::string> InputNames(std::vector<std::string> parameters, const Variant& variant) {
  for (const Variable& variable : variant.space.variables) parameters.push_back(variable.name);
  return parameters;
}

std::vector<int64_t> InputsOf(absl::Span<const int64_t> parameters, const Candidate& candidate) {
  std::vector<int64_t> inputs(parameters.begin(), parameters.end());
  inputs.insert(inputs.end(), candidate.values.begin(), candidate.values.end());
  return inputs;
}

CompiledVariant::CompiledVariant(const PlanWriter& writer,
                                 const std::vector<std::string>& parameters)
    : writer_(writer), parameters_(parameters), problem_(MakeProblem()) {}

std::vector<Constraint> CompiledVariant::Rules(const Expr& max_cores) const {
  const TuningSpace& space = variant().space;
  std::vector<Constraint> rules = space.constraints;
  rules.push_back({LessEqual(space.block_dim, max_cores),
                   absl::StrCat("blockDim is at most ", ToString(max_cores),
                                ", the chip's cores or options.maxCores")});
  if (space.tile_elements) {
    rules.push_back({LessEqual(*space.tile_elements, Expr::Symbol(kMaxTileElementsParameter)),
                     "a tile is within options.maxTileElements", kMaxTileElementsField});
  }
  if (!space.tiling_key.constant()) {
    const Expr forced = Expr::Symbol(kTilingKeyParameter);
    rules.push_back(
        {Or(Equal(space.tiling_key, forced), Less(forced, 0)), "the key is options.tilingKey"});
  }
  return rules;
}

std::vector<Constraint> CompiledVariant::FieldRanges() const {
  std::vector<Constraint> ranges;
  for (const Field& field : variant().space.fields) {
    for (const Expr& value : field.values) {
      if (field.type == DType::kInt64 && value.op() <= ExprOp::kSymbol) continue;
      // An int64 fits unless it faults, which one comparison shows.
      Expr holds = LessEqual(value, HighestOf(field.type));
      if (field.type != DType::kInt64) holds = And(LessEqual(LowestOf(field.type), value), holds);
      if (!holds.Is(1))
        ranges.push_back({holds, absl::StrCat(field.name, " fits ", NameOf(field.type))});
    }
  }
  if (!writer_.workspace_bytes().constant())
    ranges.push_back({LessEqual(0, writer_.workspace_bytes()), "workspaceBytes fits int64"});
  return ranges;
}

std::vector<Expr> CompiledVariant::Overflows() const {
  std::vector<Expr> overflows;
  for (const ScopeUse& scope : writer_.scopes()) {
    if (const auto capacity = CapacityBytes(writer_.chip(), scope.scope)) {
      overflows.push_back(Max(scope.total_bytes - *capacity, 0));
    }
  }
  return overflows;
}

Expr CompiledVariant::TotalBytes() const {
  Expr total;
  for (const ScopeUse& scope : writer_.scopes()) total += scope.total_bytes;
  return total;
}

Problem CompiledVariant::MakeProblem() const {
  std::vector<Expr> constraints;
  for (const ScopeUse& scope : writer_.scopes()) {
    if (const auto capacity = CapacityBytes(writer_.chip(), scope.scope)) {
      constraints.push_back(LessEqual(scope.total_bytes, *capacity));
    }
  }
  for (const Constraint& rule : Rules(Expr::Symbol(kMaxCoresParameter)))
    constraints.push_back(rule.holds);
  for (const Constraint& range : FieldRanges()) constraints.push_back(range.holds);
  return {parameters_, variant().space.variables, constraints, variant().space.minimize,
          TotalBytes()};
}

}  // namespace tilesmith
