// Sequences of a known length, which exporters use for lists of tensors. They exist only while the
// model is read.
#include <utility>
#include <vector>

#include "client/onnx/site.h"

namespace tilesmith::importer {
namespace {

constexpr int64_t kMaxSequenceLength = 4096;

Term SequenceOf(Site& site, const std::vector<Term>& items) {
  if (std::ssize(items) > kMaxSequenceLength) throw Unsupported("its sequence is too long");
  Tensor sequence{.unknown = "is a sequence"};
  sequence.items.emplace();
  for (const Term& item : items) sequence.items->push_back(item.id());
  return {site.translation(), site.translation().Add(std::move(sequence))};
}

// The position that `input` gives among `count`. It may be `count` itself if `allows_end`.
int64_t PositionAt(Site& site, size_t input, int64_t count, bool allows_end) {
  const Sizes given = site.Values(input);
  if (given.size() != 1 || given[0] < -count || given[0] >= count + (allows_end ? 1 : 0))
    throw Invalid(SizesText(given), " is no position in a sequence of ", count);
  return given[0] < 0 ? given[0] + count : given[0];
}

Term SplitToSequence(Site& site) {
  const Term x = site.In(0);
  const int64_t axis = x.Axis(site.Int("axis", 0));
  const bool drops_axis = site.Int("keepdims", 1) == 0 && !site.Has(1);
  Shape lengths = site.Has(1) ? site.Formulas(1) : Shape{1};
  if (!site.Has(1) || site.In(1).rank() == 0) {
    const int64_t length = Fixed(lengths[0]);
    const int64_t extent = Fixed(x.shape()[axis]);
    if (length < 1) throw Invalid("it cuts parts of ", length);
    if (extent / length > kMaxSequenceLength) throw Unsupported("its sequence is too long");
    lengths.assign(extent / length, length);
    if (extent % length != 0) lengths.emplace_back(extent % length);
  }
  std::vector<Term> parts = x.Split(axis, lengths);
  Shape rest = x.shape();
  rest.erase(rest.begin() + axis);
  for (Term& part : parts) part = drops_axis ? part.Reshape(rest) : part;
  return SequenceOf(site, parts);
}

}  // namespace

void AddSequenceExpansions(Expansions& table) {
  table["SplitToSequence"] = SplitToSequence;
  table["SequenceConstruct"] = [](Site& site) { return SequenceOf(site, site.AllInputs()); };
  table["SequenceEmpty"] = [](Site& site) {
    site.Ignore("dtype");
    return SequenceOf(site, {});
  };
  table["SequenceInsert"] = [](Site& site) {
    std::vector<Term> items = site.Items(0);
    const int64_t count = std::ssize(items);
    items.insert(items.begin() + (site.Has(2) ? PositionAt(site, 2, count, true) : count),
                 site.In(1));
    return SequenceOf(site, items);
  };
  table["SequenceAt"] = [](Site& site) {
    const std::vector<Term> items = site.Items(0);
    return items[PositionAt(site, 1, std::ssize(items), false)];
  };
  table["SequenceLength"] = [](Site& site) {
    return Term::Integers(site.translation(), {std::ssize(site.Items(0))}, {});
  };
  table["ConcatFromSequence"] = [](Site& site) {
    const auto join = site.Int("new_axis", 0) != 0 ? Term::Stack : Term::Concat;
    return join(site.Items(0), site.Int("axis"));
  };
}

}  // namespace tilesmith::importer
