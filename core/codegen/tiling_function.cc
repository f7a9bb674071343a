// The header has a function for each variant, which prices a recipe or writes its launch, and the
// table as arrays. tiling_function_text.h has the C around them.
#include "core/codegen/tiling_function.h"

#include <algorithm>
#include <array>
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

absl::string_view BoundedSearchText() {
  static constexpr std::array<std::pair<const char*, const char*>, 1> kFiles = {{
#include "bounded_search.inc"
  }};
  // Its first comment is for those who work on it.
  const absl::string_view text = kFiles[0].second;
  return text.substr(text.find("#ifndef"));
}

class HeaderWriter {
 public:
  HeaderWriter(const RangePlan& plan, absl::string_view name)
      : plan_(plan), kernel_(plan.kernel), name_(name), searches_(plan.table.searches) {
    const auto leaves = range::LeavesOf(plan.table, kernel_.box());
    for (const auto& [leaf, box] : *leaves) {
      const std::vector<const range::Recipe*> recipes = leaf->All();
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
      // The search may give any shape any of the variant's plans.
      for (size_t dim = 0; dim < kernel_.box().size(); ++dim) use.inputs[dim] = kernel_.box()[dim];
      for (size_t i = 0; i < VariantAt(index).space.variables.size(); ++i) {
        const Interval hull = kernel_.BoundsOf(index).hull(i);
        for (const int64_t limit : {hull.low, hull.high}) Cover(i, {.limit = limit}, use);
      }
    }
  }

  std::string Write() {
    std::string variants;
    std::string dispatch;
    std::string searches;
    int64_t bytes = 1;
    size_t variables = 1;
    for (const auto& [index, use] : uses_) {
      variants += VariantFunction(index, use);
      if (searches_) {
        absl::StrAppend(&variants, BoundFunction(index), SearchFunction(index));
        absl::StrAppend(&searches, "  ", name_, "_tiling_search", index, "(&search);\n");
      }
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
        absl::StrReplaceAll(
            kHeaderText,
            {{"$improve", searches_ ? kImproveText : ""},
             {"$call_improve", searches_ ? "  $name_tiling_improve(dims, &plan);\n" : ""}}),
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
         {"$bounded_search", searches_ ? BoundedSearchText() : ""},
         {"$searches", searches},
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
    if (searches_) text += " * It ends with a bounded search, so the time of a call varies.\n";
    const range::Quality& quality = plan_.quality;
    if (quality.shapes == 0) return text;
    return text +
           absl::StrFormat(
               " * On %d shapes that it was not fitted to, the predicted cost is above that of\n"
               " * the best plan by %.1f%% on average and %.1f%% at worst.\n",
               quality.shapes, 100 * quality.mean_excess, 100 * quality.worst_excess);
  }

  std::vector<std::string> DimTexts(absl::string_view array) const {
    std::vector<std::string> dims(kernel_.box().size());
    for (size_t i = 0; i < dims.size(); ++i) dims[i] = absl::StrCat(array, "[", i, "]");
    return dims;
  }

  // In the order of a VariantCode's inputs.
  std::vector<std::string> InputTexts(size_t variables) const {
    std::vector<std::string> inputs = DimTexts("dims");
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

  std::string BoundFunction(size_t index) const {
    const range::BoundCode& code = kernel_.BoundsOf(index);
    std::vector<std::string> inputs = DimTexts("box->dims");
    range::Box box = kernel_.box();
    for (size_t i = 0; i < code.ranges().size(); ++i) {
      for (const char* end : {"low", "high"}) {
        inputs.push_back(absl::StrCat("box->of[", i, "].", end));
        box.push_back(code.hull(i));
      }
    }
    CFormulas formulas(code.bound_code(), std::move(inputs), box);
    formulas.Use(code.bound(), CFormulas::kEntry);
    formulas.Define();
    return absl::StrCat("static inline int64_t ", name_, "_tiling_bound", index,
                        "(const tsm_search* box) {\n", formulas.Declarations(CFormulas::kEntry),
                        "  return (void)box, ", formulas.Value(code.bound()), ";\n}\n");
  }

  std::string SearchFunction(size_t index) const {
    const range::BoundCode& code = kernel_.BoundsOf(index);
    CFormulas formulas(code.root_code(), DimTexts("search->dims"), kernel_.box());
    formulas.Use(code.guard(), CFormulas::kEntry);
    for (const range::BoundCode::Range& range : code.ranges()) {
      for (const Register end : {range.low, range.high}) formulas.Use(end, CFormulas::kEntry);
    }
    formulas.Define();
    std::string out =
        absl::StrCat("static inline void ", name_, "_tiling_search", index,
                     "(tsm_search* search) {\n", formulas.Declarations(CFormulas::kEntry),
                     "  if (!", formulas.Condition(code.guard()), ") return;\n");
    for (const range::BoundCode::Range& range : code.ranges()) {
      absl::StrAppend(
          &out, "  tsm_range(search,", formulas.Value(range.low), ",", formulas.Value(range.high),
          ",", absl::StrJoin({range.steps, range.unit, range.stage, range.weight}, ","), ");\n");
    }
    return absl::StrCat(out, "  tsm_run(search,", index, ",", name_, "_tiling_bound", index,
                        ");\n}\n");
  }

  const RangePlan& plan_;
  const range::RangedKernel& kernel_;
  absl::string_view name_;
  bool searches_;
  std::map<size_t, VariantUse> uses_;
};

}  // namespace

std::string TilingHeader(const RangePlan& plan, absl::string_view name) {
  return HeaderWriter(plan, name).Write();
}

}  // namespace tilesmith
