// ONNX's Einsum, as views, sums and products of two operands at a time.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/onnx/site.h"
#include "core/base/limits.h"
#include "core/base/names.h"

namespace tilesmith::importer {
namespace {

// A character names each axis. Those of an ellipsis count down to 1, so that they line up from the
// end.
struct Labelled {
  Term term;
  std::string labels;

  Shape ExtentsOf(const std::string& some) const {
    Shape extents;
    for (const char label : some) extents.push_back(term.shape()[labels.find(label)]);
    return extents;
  }

  // Sums over the axes that `order` lacks.
  Term Arranged(const std::string& order) const {
    Sizes summed;
    std::string kept;
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      absl::StrContains(order, labels[axis]) ? kept.push_back(labels[axis])
                                             : summed.push_back(static_cast<int64_t>(axis));
    }
    const Term rest = term.Reduce("ReduceSum", summed, /*keep_dims=*/false);
    Sizes perm;
    for (const char label : order) perm.push_back(static_cast<int64_t>(kept.find(label)));
    return kept == order ? rest : rest.Transpose(perm);
  }
};

std::string WithEllipsis(const std::string& labels, int64_t axes) {
  if (std::cmp_greater(axes, kMaxRank)) throw Unsupported("it has over ", kMaxRank, " axes");
  std::string spelt;
  for (; axes > 0; --axes) spelt += static_cast<char>(axes);
  return absl::StrReplaceAll(labels, {{"...", spelt}});
}

void CheckLabels(const std::string& labels) {
  for (const char label : labels) {
    if (!absl::ascii_isalpha(label) && !absl::ascii_iscntrl(label))
      throw Invalid("its equation holds ", Quote({&label, 1}));
    if (std::ranges::count(labels, label) > 1) throw Unsupported("it takes a diagonal");
  }
}

// `needed` are the labels that the result or a later operand has.
Labelled Contract(const Labelled& a, const Labelled& b, const std::string& needed) {
  std::string batch;
  std::string rows;
  std::string depth;
  std::string columns;
  for (const char label : a.labels) {
    const bool is_needed = absl::StrContains(needed, label);
    if (absl::StrContains(b.labels, label)) (is_needed ? batch : depth) += label;
    if (!absl::StrContains(b.labels, label) && is_needed) rows += label;
  }
  for (const char label : b.labels) {
    if (!absl::StrContains(a.labels, label) && absl::StrContains(needed, label)) columns += label;
  }
  const auto matrices = [&](const Labelled& x, const std::string& first,
                            const std::string& second) {
    Shape shape = x.ExtentsOf(batch);
    shape.insert(shape.end(),
                 {model::ElementsIn(x.ExtentsOf(first)), model::ElementsIn(x.ExtentsOf(second))});
    return x.Arranged(batch + first + second).Reshape(shape);
  };
  const Term product = Term::Apply(depth.empty() ? "Mul" : "MatMul",
                                   {matrices(a, rows, depth), matrices(b, depth, columns)});
  Shape shape(product.shape().begin(), product.shape().end() - 2);
  for (const Shape& more : {a.ExtentsOf(rows), b.ExtentsOf(columns)})
    shape.insert(shape.end(), more.begin(), more.end());
  return {product.Reshape(shape).Cast(a.term.dtype()), batch + rows + columns};
}

Term Einsum(Site& site) {
  const std::vector<std::string> sides =
      absl::StrSplit(absl::StrReplaceAll(site.Text("equation", ""), {{" ", ""}}), "->");
  const std::vector<std::string> given = absl::StrSplit(sides[0], ',');
  const std::vector<Term> inputs = site.AllInputs();
  if (sides.size() > 2 || given.size() != inputs.size())
    throw Invalid("its equation does not suit its inputs");
  std::vector<Labelled> operands;
  std::string all;
  int64_t ellipsis = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t axes = inputs[i].rank() - std::ssize(WithEllipsis(given[i], 0));
    ellipsis = std::max(ellipsis, axes);
    operands.push_back({inputs[i], WithEllipsis(given[i], axes)});
    if (std::ssize(operands[i].labels) != inputs[i].rank())
      throw Invalid("its equation does not suit its input ", i);
    CheckLabels(operands[i].labels);
    all += operands[i].labels;
  }
  std::string result = WithEllipsis(sides.size() == 2 ? sides[1] : "...", ellipsis);
  for (char label = 'A'; sides.size() == 1 && label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) result += label;
  }
  CheckLabels(result);
  if (result.find_first_not_of(all) != std::string::npos)
    throw Invalid("its result has an axis that no input has");
  Labelled joined = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    joined = Contract(joined, operands[i], needed);
  }
  return joined.Arranged(result);
}

}  // namespace

void AddEinsumExpansion(Expansions& table) { table["Einsum"] = Einsum; }

}  // namespace tilesmith::importer
