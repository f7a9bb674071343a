// The header has a function for each variant, which prices a recipe or writes its launch, and the
// table as arrays. tiling_function_text.h has the C around them.
#include "core/codegen/tiling_function.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/dtype.h"
#include "core/codegen/c_formulas.h"
#include "core/codegen/c_helpers.h"
#include "core/codegen/tiling_function_text.h"
#include "core/space/layout.h"

namespace tilesmith {
namespace {

// The items, with commas, in indented lines.
std::string Wrapped(const std::vector<std::string>& items) {
  constexpr size_t kColumns = 200;
  std::string out = "    ";
  size_t line_start = 0;
  for (const std::string& item : items) {
    if (out.size() - line_start > kColumns) {
      line_start = out.size() + 1;
      out += "\n    ";
    }
    absl::StrAppend(&out, item, ",");
  }
  return out;
}

template <typename Numbers>
std::string Braced(const Numbers& numbers) {
  return absl::StrCat("{", absl::StrJoin(numbers, ","), "}");
}

std::string Braced(std::initializer_list<int64_t> numbers) { return Braced<>(numbers); }

std::string Requirement(absl::string_view condition) {
  return absl::StrCat("  if (!", condition, ") return TSM_FAULT;\n");
}

// The lines that define the helpers' short names in `code`, and those that undefine them.
std::pair<std::string, std::string> ShortNamesIn(absl::string_view code) {
  std::pair<std::string, std::string> lines;
  for (const absl::string_view rest : absl::StrSplit(kCFormulaHelpers, "inline ")) {
    const size_t start = rest.find("tsm_") + 4;
    const absl::string_view name = rest.substr(start, rest.find('(', start) - start);
    if (!absl::StrContains(code, absl::StrCat(name, "_("))) continue;
    absl::StrAppend(&lines.first, "#define ", name, "_ tsm_", name, "\n");
    absl::StrAppend(&lines.second, "#undef ", name, "_\n");
  }
  return lines;
}

// A table's arrays, in which each recipe and each setting stands once.
class TableArrays {
 public:
  explicit TableArrays(const range::Table& table) {
    NumberSettings(table);
    for (const range::TableNode& node : table.nodes) nodes.push_back(NodeText(node));
  }

  std::vector<std::string> nodes;
  std::vector<std::string> entries;
  std::vector<std::string> recipes;
  std::vector<std::string> settings;

 private:
  // The most used get the shortest numbers.
  void NumberSettings(const range::Table& table) {
    std::map<range::Setting, size_t> uses = {{{}, 0}};
    for (const range::TableNode& node : table.nodes) {
      for (const range::Recipe* recipe : node.leaf.All()) {
        for (const range::Setting& setting : recipe->settings) ++uses[setting];
      }
    }
    std::vector<std::pair<range::Setting, size_t>> sorted(uses.begin(), uses.end());
    std::ranges::stable_sort(sorted, std::greater(), [](const auto& use) { return use.second; });
    for (const auto& [setting, count] : sorted) {
      setting_numbers_[setting] = settings.size();
      settings.push_back(Braced(setting.Numbers()));
    }
  }

  std::string NodeText(const range::TableNode& node) {
    if (const auto& branch = node.branch) {
      return Braced(
          {static_cast<int64_t>(branch->dim), branch->last_low, static_cast<int64_t>(branch->low)});
    }
    const int64_t first = std::ssize(entries);
    for (const range::Recipe* recipe : node.leaf.All()) {
      const auto [number, is_new] = recipe_numbers_.try_emplace(*recipe, recipes.size());
      if (is_new) recipes.push_back(RecipeText(*recipe));
      entries.push_back(absl::StrCat(number->second));
    }
    return Braced({-1, first, first + std::ssize(node.leaf.candidates), std::ssize(entries)});
  }

  std::string RecipeText(const range::Recipe& recipe) const {
    std::vector<size_t> numbers = {recipe.variant};
    for (const range::Setting& setting : recipe.settings) {
      numbers.push_back(setting_numbers_.at(setting));
    }
    while (numbers.size() > 1 && numbers.back() == 0) numbers.pop_back();
    return Braced(numbers);
  }

  std::map<range::Setting, size_t> setting_numbers_;
  std::map<range::Recipe, size_t> recipe_numbers_;
};

// How the table uses one variant.
struct VariantUse {
  range::Box inputs;  // Bounds the dims, and then its settings' numbers.
  bool is_priced = false;
  v1::Variant layout;

  void Cover(size_t input, int64_t value) {
    if (input == inputs.size()) inputs.push_back(Interval::Point(value));
    inputs[input] = {std::min(inputs[input].low, value), std::max(inputs[input].high, value)};
  }
};

// A search with no moves changes nothing, and C has no empty arrays.
bool Searches(const RangePlan& plan) {
  const auto has_moves = [&](size_t index) { return !plan.kernel.CodeOf(index).moves().empty(); };
  return plan.table.search.starts > 0 &&
         std::ranges::any_of(range::VariantsIn(plan.table), has_moves);
}

class HeaderWriter {
 public:
  HeaderWriter(const RangePlan& plan, absl::string_view name)
      : plan_(plan), kernel_(plan.kernel), name_(name), searches_(Searches(plan)) {
    const auto leaves = range::LeavesOf(plan.table, kernel_.box());
    for (const auto& [leaf, box] : *leaves) {
      const std::vector<const range::Recipe*> recipes = leaf->All();
      longest_leaf_ = std::max(longest_leaf_, recipes.size());
      for (const range::Recipe* recipe : recipes) {
        VariantUse& use = uses_[recipe->variant];
        for (size_t dim = 0; dim < box.size(); ++dim) {
          use.Cover(dim, box[dim].low);
          use.Cover(dim, box[dim].high);
        }
        for (size_t i = 0; i < recipe->settings.size(); ++i) Cover(i, recipe->settings[i], use);
        use.is_priced = use.is_priced || searches_ || recipes.size() > 1;
      }
    }
    for (auto& [index, use] : uses_) {
      StructLayout(VariantAt(index).space.fields)
          .Describe(VariantAt(index).struct_name, use.layout);
      if (!searches_) continue;
      for (const range::Move& move : kernel_.CodeOf(index).moves()) {
        for (const int64_t limit : {int64_t{0}, move.most}) {
          Cover(move.variable, {.limit = limit, .group = 1}, use);
        }
        moves_.push_back(Braced({static_cast<int64_t>(index), static_cast<int64_t>(move.variable),
                                 move.twelfths, move.plus, move.most}));
      }
    }
  }

  std::string Write() {
    std::string variants;
    std::string dispatch;
    int64_t bytes = 1;
    size_t variables = 1;
    for (const auto& [index, use] : uses_) {
      variants += VariantFunction(index, use);
      const bool is_last = index == uses_.rbegin()->first;
      absl::StrAppend(&dispatch, "\n      ",
                      is_last ? "" : absl::StrCat("plan->variant == ", index, " ? "), name_,
                      "_tiling_variant", index, "(dims, plan, launch)", is_last ? "" : " :");
      bytes = std::max(bytes, use.layout.tiling_data_bytes());
      variables = std::max(variables, VariantAt(index).space.variables.size());
    }
    std::vector<std::string> outside;
    outside.reserve(kernel_.box().size());
    for (size_t i = 0; i < kernel_.box().size(); ++i) {
      outside.push_back(absl::StrCat("dims[", i, "] < ", kernel_.box()[i].low, " || dims[", i,
                                     "] > ", kernel_.box()[i].high));
    }
    const TableArrays arrays(plan_.table);
    const auto [define, undefine] = ShortNamesIn(variants);
    return absl::StrReplaceAll(
        absl::StrReplaceAll(kHeaderText,
                            {{"$choose", searches_ ? kLocalSearchText : kCheapestText}}),
        {{"$name", name_},
         {"$soc", SocInComment()},
         {"$about", About()},
         {"$workspace", absl::StrCat(plan_.max_workspace_bytes())},
         {"$bytes", absl::StrCat(bytes)},
         {"$helpers", kCFormulaHelpers},
         {"$variables", absl::StrCat(variables)},
         {"$define", define},
         {"$variants", variants},
         {"$undefine", undefine},
         {"$dispatch", dispatch},
         {"$nodes", Wrapped(arrays.nodes)},
         {"$entries", Wrapped(arrays.entries)},
         {"$recipes", Wrapped(arrays.recipes)},
         {"$settings", Wrapped(arrays.settings)},
         {"$moves", Wrapped(moves_)},
         {"$longest", absl::StrCat(longest_leaf_)},
         {"$starts", absl::StrCat(plan_.table.search.starts)},
         {"$outside", outside.empty() ? "0" : absl::StrJoin(outside, " ||\n      ")}});
  }

 private:
  const Variant& VariantAt(size_t index) const { return kernel_.variants()[index]->variant(); }

  void Cover(size_t variable, const range::Setting& setting, VariantUse& use) const {
    size_t input = kernel_.box().size() + variable * range::Setting::kNumbers;
    for (const int64_t number : setting.Numbers()) use.Cover(input++, number);
  }

  // A caller may name a chip of its own.
  std::string SocInComment() const {
    std::string soc = kernel_.variants().front()->writer().chip().soc;
    const auto is_odd = [](char c) { return !absl::ascii_isalnum(c) && c != '_' && c != '-'; };
    std::ranges::replace_if(soc, is_odd, '_');
    return soc;
  }

  std::string About() const {
    std::string text = kernel_.box().empty() ? " * It has no dims.\n" : " * Its dims, in order:\n";
    for (size_t i = 0; i < kernel_.box().size(); ++i) {
      absl::StrAppend(&text, " *   dims[", i, "]: ", kernel_.compiled().dims()[i], ", from ",
                      kernel_.box()[i].low, " to ", kernel_.box()[i].high, "\n");
    }
    text += " * Its variants:\n";
    for (const auto& [index, use] : uses_) {
      const auto key = VariantAt(index).space.tiling_key.constant();
      absl::StrAppend(&text, " *   ", key ? absl::StrCat("key ", *key) : "any key", ": ",
                      VariantAt(index).name, ", struct ", VariantAt(index).struct_name,
                      ", fingerprint ", kernel_.variants()[index]->writer().fingerprint(), "\n");
    }
    text += " *\n * Its plan is proven valid for every shape in the ranges.\n";
    const range::Quality& quality = plan_.quality;
    if (quality.shapes == 0) return text;
    return text +
           absl::StrFormat(
               " * On %d shapes that it was not fitted to, the predicted cost is above that of a\n"
               " * search by %.1f%% on average and %.1f%% at worst.\n",
               quality.shapes, 100 * quality.mean_excess, 100 * quality.worst_excess);
  }

  // In the order of a VariantCode's inputs.
  std::vector<std::string> InputTexts(size_t variables) const {
    std::vector<std::string> inputs;
    inputs.reserve(kernel_.box().size() + variables * range::Setting::kNumbers);
    for (size_t i = 0; i < kernel_.box().size(); ++i)
      inputs.push_back(absl::StrCat("dims[", i, "]"));
    for (size_t i = 0; i < variables; ++i) {
      for (const char* member : {"limit", "group", "in_bytes", "counts"}) {
        inputs.push_back(absl::StrCat("plan->of[", i, "].", member));
      }
    }
    return inputs;
  }

  std::string VariantFunction(size_t index, const VariantUse& use) const {
    const range::VariantCode& code = kernel_.CodeOf(index);
    CFormulas formulas(code.code(), InputTexts(code.variables().size()), use.inputs);
    const bool is_guarded = use.is_priced && !formulas.AlwaysHolds(code.guard());
    if (is_guarded) formulas.Use(code.guard(), CFormulas::kEntry);
    std::vector<Register> conditions;
    if (use.is_priced) {
      conditions = code.conditions();
      std::erase_if(conditions, [&](Register condition) {
        return condition == code.guard() || formulas.AlwaysHolds(condition);
      });
      for (const Register condition : conditions) formulas.Use(condition, CFormulas::kFirst);
      formulas.Use(code.cost(), CFormulas::kFirst);
      formulas.Use(code.workspace_bytes(), CFormulas::kFirst);
    }
    if (searches_) {
      for (const auto& variable : code.variables()) formulas.Use(variable.value, CFormulas::kFirst);
    }
    for (const Register member : {code.tiling_key(), code.block_dim(), code.workspace_bytes()}) {
      formulas.Use(member, CFormulas::kSecond);
    }
    for (const Register field : code.fields()) formulas.Use(field, CFormulas::kSecond);
    formulas.Define();

    return absl::StrCat("static inline int64_t ", name_, "_tiling_variant", index,
                        "(const int64_t* dims, ", name_, "_tiling_plan* plan, ", name_,
                        "_launch* launch) {\n", formulas.Declarations(CFormulas::kEntry),
                        is_guarded ? Requirement(formulas.Condition(code.guard())) : "",
                        formulas.Declarations(CFormulas::kBoth), "  (void)dims, (void)plan;\n",
                        use.is_priced
                            ? Pricing(code, conditions, formulas)
                            : "  if (!launch) return 0; /* It has no rival in any leaf. */\n",
                        Launching(index, use.layout, formulas), "}\n");
  }

  std::string Pricing(const range::VariantCode& code, const std::vector<Register>& conditions,
                      const CFormulas& formulas) const {
    std::string out = "  if (!launch) {\n" + formulas.Declarations(CFormulas::kFirst);
    for (const Register condition : conditions) out += Requirement(formulas.Condition(condition));
    out += Requirement(absl::StrCat("le_(", formulas.Value(code.workspace_bytes()), ",", name_,
                                    "_MAX_WORKSPACE_BYTES)"));
    if (searches_) {
      out += " ";
      for (size_t i = 0; i < code.variables().size(); ++i) {
        absl::StrAppend(&out, " plan->values[", i,
                        "] = ", formulas.Value(code.variables()[i].value), ";");
      }
      out += "\n";
    }
    return absl::StrCat(out, "  return ", formulas.Value(code.cost()), ";\n  }\n");
  }

  std::string Launching(size_t index, const v1::Variant& layout, const CFormulas& formulas) const {
    const range::VariantCode& code = kernel_.CodeOf(index);
    std::string out = absl::StrCat(
        formulas.Declarations(CFormulas::kSecond), "  unsigned char* data = launch->tiling_data;\n",
        "  launch->tiling_key = ", formulas.Value(code.tiling_key()),
        ";\n  launch->block_dim = ", formulas.Value(code.block_dim()),
        ";\n  launch->workspace_bytes = ", formulas.Value(code.workspace_bytes()),
        ";\n  launch->tiling_data_bytes = ", layout.tiling_data_bytes(), ";\n");
    auto value = code.fields().begin();
    for (int i = 0; i < layout.fields_size(); ++i) {
      const v1::Field& field = layout.fields(i);
      const int64_t width = BytesOf(VariantAt(index).space.fields[i].type);
      for (int64_t element = 0; element < field.count(); ++element, ++value) {
        if (formulas.IsZero(*value)) continue;
        absl::StrAppend(&out, "  put", width, "_(data+", field.offset() + element * width, ",",
                        formulas.Value(*value), "); /* ", field.name(), " */\n");
      }
    }
    return out + "  return (void)data, 0;\n";
  }

  const RangePlan& plan_;
  const range::RangedKernel& kernel_;
  absl::string_view name_;
  bool searches_;
  std::map<size_t, VariantUse> uses_;
  std::vector<std::string> moves_;
  size_t longest_leaf_ = 0;
};

}  // namespace

std::string TilingHeader(const RangePlan& plan, absl::string_view name) {
  return HeaderWriter(plan, name).Write();
}

}  // namespace tilesmith
