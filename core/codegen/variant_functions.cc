// Each function prices a recipe or writes its launch. A variant has one to itself, which is
// quickest. But a search doubles the text, so searched variants with the same variables share one,
// and with it their common terms.
#include "core/codegen/variant_functions.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/dtype.h"
#include "core/codegen/c_formulas.h"
#include "core/space/layout.h"

namespace tilesmith {
namespace {

using Scope = CFormulas::Scope;

// Widens `box` to hold `values` at `place`, which is at most its size.
void Cover(range::Box& box, size_t place, Interval values) {
  if (place == box.size()) box.push_back(values);
  box[place] = {std::min(box[place].low, values.low), std::max(box[place].high, values.high)};
}

std::string Requirement(absl::string_view condition) {
  return absl::StrCat("  if (!", condition, ") return TSM_FAULT;\n");
}

// Runs the body of the variant that `variant` names. Each body returns.
std::string Cases(absl::string_view variant, const std::vector<size_t>& variants,
                  const std::vector<std::string>& bodies) {
  std::string out;
  for (size_t i = 0; i + 1 < bodies.size(); ++i)
    absl::StrAppend(&out, "  if (", variant, " == ", variants[i], ") {\n", bodies[i], "  }\n");
  return out + bodies.back();
}

// One variant's part of a function.
class VariantCase {
 public:
  // It is the `place`-th in `merged`. This notes its uses of `formulas`.
  VariantCase(const Variant& variant, const range::VariantCode& code, bool is_priced,
              const MergedCode& merged, size_t place, CFormulas& formulas)
      : variant_(variant),
        code_(code),
        is_priced_(is_priced),
        merged_(merged),
        place_(place),
        formulas_(formulas),
        entry_(formulas.AddScope(CFormulas::kOutermost)),
        guarded_(formulas.AddScope(entry_)),
        pricing_(formulas.AddScope(guarded_)),
        launching_(formulas.AddScope(guarded_)) {
    for (const Register member : {code.tiling_key(), code.block_dim(), code.workspace_bytes()})
      formulas.Use(At(member), launching_);
    for (const Register field : code.fields()) formulas.Use(At(field), launching_);
    if (!is_priced) return;
    for (const Register condition : code.conditions()) {
      if (formulas.AlwaysHolds(At(condition))) continue;
      (condition == code.guard() ? guards_ : conditions_).push_back(At(condition));
      formulas.Use(At(condition), condition == code.guard() ? entry_ : pricing_);
    }
    for (const Register result : {code.cost(), code.workspace_bytes()})
      formulas.Use(At(result), pricing_);
  }

  // After the formulas are defined.
  std::string Text(absl::string_view name) const {
    return absl::StrCat(
        formulas_.Declarations(entry_), Requirements(guards_), formulas_.Declarations(guarded_),
        is_priced_ ? Pricing(name)
                   : "  if (!launch) return 0; /* It has no rival in any leaf. */\n",
        Launching());
  }

 private:
  Register At(Register index) const { return merged_.Of(place_, index); }
  const std::string& Value(Register index) const { return formulas_.Value(At(index)); }

  std::string Requirements(const std::vector<Register>& conditions) const {
    std::string out;
    for (const Register condition : conditions) out += Requirement(formulas_.Condition(condition));
    return out;
  }

  std::string Pricing(absl::string_view name) const {
    return absl::StrCat("  if (!launch) {\n", formulas_.Declarations(pricing_),
                        Requirements(conditions_),
                        Requirement(absl::StrCat("le_(", Value(code_.workspace_bytes()), ",", name,
                                                 "_MAX_WORKSPACE_BYTES)")),
                        "  return ", Value(code_.cost()), ";\n  }\n");
  }

  std::string Launching() const {
    v1::Variant layout;
    StructLayout(variant_.space.fields).Describe(variant_.struct_name, layout);
    std::string out = absl::StrCat(
        formulas_.Declarations(launching_), "  unsigned char* data = launch->tiling_data;\n",
        "  launch->tiling_key = ", Value(code_.tiling_key()),
        ";\n  launch->block_dim = ", Value(code_.block_dim()),
        ";\n  launch->workspace_bytes = ", Value(code_.workspace_bytes()),
        ";\n  launch->tiling_data_bytes = ", layout.tiling_data_bytes(), ";\n");
    auto value = code_.fields().begin();
    for (int i = 0; i < layout.fields_size(); ++i) {
      const v1::Field& field = layout.fields(i);
      const int64_t width = BytesOf(variant_.space.fields[i].type);
      for (int64_t element = 0; element < field.count(); ++element, ++value) {
        if (formulas_.IsZero(At(*value))) continue;
        absl::StrAppend(&out, "  put", width, "_(data+", field.offset() + element * width, ",",
                        Value(*value), "); /* ", field.name(), " */\n");
      }
    }
    return out + "  return (void)data, 0;\n";
  }

  const Variant& variant_;
  const range::VariantCode& code_;
  bool is_priced_;
  const MergedCode& merged_;
  size_t place_;
  const CFormulas& formulas_;
  Scope entry_;
  Scope guarded_;
  Scope pricing_;
  Scope launching_;
  // Those that may fail, as registers of the merged code.
  std::vector<Register> guards_;
  std::vector<Register> conditions_;
};

class FunctionsWriter {
 public:
  FunctionsWriter(const RangePlan& plan, absl::string_view name)
      : table_(plan.table), kernel_(plan.kernel), name_(name) {
    for (const std::vector<size_t>& group :
         kernel_.WithSameVariables({table_.searched.begin(), table_.searched.end()})) {
      Function& function = functions_[group[0]];
      function.variants = group;
      for (const size_t variant : group) {
        numbers_[variant] = group[0];
        const range::BoundCode& code = kernel_.BoundsOf(variant);
        for (size_t i = 0; i < code.ranges().size(); ++i) Cover(function.hulls, i, code.hull(i));
      }
      // The search may give any shape any plan.
      std::vector<range::Setting> settings(function.hulls.size());
      function.Cover(kernel_.box(), settings);
      for (size_t i = 0; i < settings.size(); ++i) settings[i].limit = function.hulls[i].high;
      function.Cover(kernel_.box(), settings);
    }
    const auto leaves = range::LeavesOf(table_, kernel_.box());
    for (const auto& [leaf, box] : *leaves) {
      const std::vector<const range::Recipe*> recipes = leaf->All();
      for (const range::Recipe* recipe : recipes) {
        const auto [number, is_new] = numbers_.try_emplace(recipe->variant, recipe->variant);
        Function& function = functions_[number->second];
        if (is_new) function.variants = {recipe->variant};
        function.Cover(box, recipe->settings);
        function.is_priced = function.is_priced || !table_.searched.empty() || recipes.size() > 1;
      }
    }
  }

  VariantFunctions Write() const {
    VariantFunctions out;
    for (const auto& [number, function] : functions_) {
      out.definitions += Text(number, function);
      if (table_.searched.contains(number)) out.definitions += BoundFunction(number, function);
    }
    if (!table_.searched.empty()) out.definitions += SearchFunction();
    const auto call = [&](size_t number) {
      return absl::StrCat(name_, "_tiling_variant", number, "(dims, plan, launch)");
    };
    const size_t last = functions_.rbegin()->first;
    for (const auto& [variant, number] : numbers_) {
      if (number != last)
        absl::StrAppend(&out.call, "\n      plan->variant == ", variant, " ? ", call(number), " :");
    }
    absl::StrAppend(&out.call, "\n      ", call(last));
    return out;
  }

 private:
  struct Function {
    std::vector<size_t> variants;
    range::Box inputs;  // Bounds the dims, and then the settings' numbers.
    range::Box hulls;   // Of the variables, if the variants are searched.
    bool is_priced = false;

    void Cover(const range::Box& dims, const std::vector<range::Setting>& settings) {
      size_t input = 0;
      for (const Interval& sizes : dims) tilesmith::Cover(inputs, input++, sizes);
      for (const range::Setting& setting : settings) {
        for (const int64_t number : setting.Numbers())
          tilesmith::Cover(inputs, input++, Interval::Point(number));
      }
    }
  };

  template <typename CodeOf>
  static MergedCode Merge(const std::vector<size_t>& variants, const CodeOf& code_of) {
    std::vector<const FlatCode*> codes(variants.size());
    std::ranges::transform(variants, codes.begin(), code_of);
    return MergedCode(codes);
  }

  // The text of a code's parameters: the dims, and then some members of each variable's struct.
  std::vector<std::string> Inputs(const MergedCode& merged, absl::string_view dims,
                                  absl::string_view variables = "",
                                  const std::vector<const char*>& members = {}) const {
    std::vector<std::string> inputs(merged.code().parameters());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const size_t rest = i - kernel_.box().size();
      inputs[i] = i < kernel_.box().size() ? absl::StrCat(dims, "[", i, "]")
                                           : absl::StrCat(variables, "[", rest / members.size(),
                                                          "].", members[rest % members.size()]);
    }
    return inputs;
  }

  std::string Text(size_t number, const Function& function) const {
    const MergedCode merged =
        Merge(function.variants, [&](size_t variant) { return &kernel_.CodeOf(variant).code(); });
    CFormulas formulas(merged.code(),
                       Inputs(merged, "dims", "plan->of", {"limit", "group", "in_bytes", "counts"}),
                       function.inputs);
    std::vector<VariantCase> cases;
    cases.reserve(function.variants.size());
    for (const size_t variant : function.variants) {
      cases.emplace_back(kernel_.variants()[variant]->variant(), kernel_.CodeOf(variant),
                         function.is_priced, merged, cases.size(), formulas);
    }
    formulas.Define();
    std::vector<std::string> bodies(cases.size());
    for (size_t i = 0; i < cases.size(); ++i) bodies[i] = cases[i].Text(name_);
    return absl::StrCat("static inline int64_t ", name_, "_tiling_variant", number,
                        "(const int64_t* dims, ", name_, "_tiling_plan* plan, ", name_,
                        "_launch* launch) {\n", formulas.Declarations(CFormulas::kOutermost),
                        "  (void)dims, (void)plan;\n",
                        Cases("plan->variant", function.variants, bodies), "}\n");
  }

  std::string BoundFunction(size_t number, const Function& function) const {
    const std::vector<size_t>& variants = function.variants;
    const MergedCode merged =
        Merge(variants, [&](size_t variant) { return &kernel_.BoundsOf(variant).bound_code(); });
    range::Box box = kernel_.box();
    for (const Interval& hull : function.hulls) box.insert(box.end(), 2, hull);
    CFormulas formulas(merged.code(), Inputs(merged, "box->dims", "box->of", {"low", "high"}), box);
    const auto bound = [&](size_t i) {
      return merged.Of(i, kernel_.BoundsOf(variants[i]).bound());
    };
    std::vector<Scope> scopes(variants.size());
    for (size_t i = 0; i < scopes.size(); ++i)
      formulas.Use(bound(i), scopes[i] = formulas.AddScope(CFormulas::kOutermost));
    formulas.Define();
    std::vector<std::string> bodies(scopes.size());
    for (size_t i = 0; i < scopes.size(); ++i) {
      bodies[i] = absl::StrCat(formulas.Declarations(scopes[i]), "  return ",
                               formulas.Value(bound(i)), ";\n");
    }
    return absl::StrCat("static inline int64_t ", name_, "_tiling_bound", number,
                        "(const tsm_search* box) {\n", formulas.Declarations(CFormulas::kOutermost),
                        "  (void)box;\n", Cases("box->variant", variants, bodies), "}\n");
  }

  std::string SearchFunction() const {
    const std::vector<size_t> searched(table_.searched.begin(), table_.searched.end());
    const MergedCode merged =
        Merge(searched, [&](size_t variant) { return &kernel_.BoundsOf(variant).root_code(); });
    CFormulas formulas(merged.code(), Inputs(merged, "search->dims"), kernel_.box());
    for (size_t i = 0; i < searched.size(); ++i) {
      const range::BoundCode& code = kernel_.BoundsOf(searched[i]);
      formulas.Use(merged.Of(i, code.guard()), CFormulas::kOutermost);
      for (const range::BoundCode::Range& range : code.ranges()) {
        for (const Register end : {range.low, range.high})
          formulas.Use(merged.Of(i, end), CFormulas::kOutermost);
      }
    }
    formulas.Define();
    std::string out =
        absl::StrCat("static inline void ", name_, "_tiling_search(tsm_search* search) {\n",
                     formulas.Declarations(CFormulas::kOutermost));
    for (size_t i = 0; i < searched.size(); ++i) {
      const range::BoundCode& code = kernel_.BoundsOf(searched[i]);
      const auto value = [&](Register end) { return formulas.Value(merged.Of(i, end)); };
      absl::StrAppend(&out, "  if (", formulas.Condition(merged.Of(i, code.guard())), ") {\n");
      for (const range::BoundCode::Range& range : code.ranges()) {
        absl::StrAppend(&out, "  tsm_range(search,", value(range.low), ",", value(range.high), ",",
                        absl::StrJoin({range.steps, range.unit, range.stage, range.weight}, ","),
                        ");\n");
      }
      absl::StrAppend(&out, "  tsm_run(search,", searched[i], ",", name_, "_tiling_bound",
                      numbers_.at(searched[i]), ");\n  }\n");
    }
    return out + "}\n";
  }

  const range::Table& table_;
  const range::RangedKernel& kernel_;
  absl::string_view name_;
  std::map<size_t, size_t> numbers_;  // Of each variant's function: that of its first variant.
  std::map<size_t, Function> functions_;
};

}  // namespace

VariantFunctions WriteVariantFunctions(const RangePlan& plan, absl::string_view name) {
  return FunctionsWriter(plan, name).Write();
}

}  // namespace tilesmith
