// The header has its variants' functions, and the table as arrays. tiling_function_text.h has the C
// around them.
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
#include "core/codegen/c_helpers.h"
#include "core/codegen/tiling_function_text.h"
#include "core/codegen/variant_functions.h"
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

// The lines that define the helpers' short names in `code`, and those that undefine them.
std::pair<std::string, std::string> ShortNamesIn(absl::string_view code) {
  std::pair<std::string, std::string> lines;
  for (const absl::string_view rest : absl::StrSplit(kCFormulaHelpers, "inline ")) {
    const size_t start = rest.find("tsm_") + 4;
    const absl::string_view name = rest.substr(start, rest.find('(', start) - start);
    std::string spelling = absl::StrCat(name, "_");
    for (const auto& [helper, initial] : kHelperInitials) {
      if (helper == name) spelling = {initial, '_'};
    }
    if (!absl::StrContains(code, spelling + "(")) continue;
    absl::StrAppend(&lines.first, "#define ", spelling, " tsm_", name, "\n");
    absl::StrAppend(&lines.second, "#undef ", spelling, "\n");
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

// Without its comments, which take 2 KB.
std::string BoundedSearchText() {
  static constexpr std::array<std::pair<const char*, const char*>, 1> kFiles = {{
#include "bounded_search.inc"
  }};
  std::string text;
  for (const absl::string_view piece : absl::StrSplit(kFiles[0].second, "*/\n")) {
    const absl::string_view code =
        absl::StripTrailingAsciiWhitespace(piece.substr(0, piece.find("/*")));
    absl::StrAppend(&text, code, "\n");
  }
  return text;
}

class HeaderWriter {
 public:
  HeaderWriter(const RangePlan& plan, absl::string_view name)
      : plan_(plan), kernel_(plan.kernel), name_(name), searches_(!plan.table.searched.empty()) {}

  std::string Write() const {
    int64_t bytes = 1;
    size_t variables = 1;
    for (const size_t index : range::VariantsIn(plan_.table)) {
      v1::Variant layout;
      StructLayout(VariantAt(index).space.fields).Describe(VariantAt(index).struct_name, layout);
      bytes = std::max(bytes, layout.tiling_data_bytes());
      variables = std::max(variables, VariantAt(index).space.variables.size());
    }
    std::vector<std::string> outside;
    outside.reserve(kernel_.box().size());
    for (size_t i = 0; i < kernel_.box().size(); ++i) {
      outside.push_back(absl::StrCat("dims[", i, "] < ", kernel_.box()[i].low, " || dims[", i,
                                     "] > ", kernel_.box()[i].high));
    }
    const TableArrays arrays(plan_.table);
    const VariantFunctions variants = WriteVariantFunctions(plan_, name_);
    const auto [define, undefine] = ShortNamesIn(variants.definitions);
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
         {"$variants", variants.definitions},
         {"$undefine", undefine},
         {"$dispatch", variants.call},
         {"$nodes", Wrapped(arrays.nodes)},
         {"$entries", Wrapped(arrays.entries)},
         {"$recipes", Wrapped(arrays.recipes)},
         {"$settings", Wrapped(arrays.settings)},
         {"$bounded_search", searches_ ? BoundedSearchText() : ""},
         {"$outside", outside.empty() ? "0" : absl::StrJoin(outside, " ||\n      ")}});
  }

 private:
  const Variant& VariantAt(size_t index) const { return kernel_.variants()[index]->variant(); }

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
    for (const size_t index : range::VariantsIn(plan_.table)) {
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

  const RangePlan& plan_;
  const range::RangedKernel& kernel_;
  absl::string_view name_;
  bool searches_;
};

}  // namespace

std::string TilingHeader(const RangePlan& plan, absl::string_view name) {
  return HeaderWriter(plan, name).Write();
}

}  // namespace tilesmith
