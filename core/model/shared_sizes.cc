#include "core/model/shared_sizes.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace tilesmith::model {
namespace {

// Smaller ones, such as a window's, have few values and shape a kernel's loops.
constexpr int64_t kLeastSharedSize = 16;

class SizeNamer {
 public:
  explicit SizeNamer(DimSizes& dims) : dims_(dims) {}

  template <typename Message>
  void RewriteShape(Message& message) {
    google::protobuf::RepeatedPtrField<std::string> formulas;
    formulas.Swap(message.mutable_dynamic_dims());
    int next = 0;
    for (int64_t& extent : *message.mutable_shape()) {
      if (extent >= 0 && extent < kLeastSharedSize) continue;
      message.add_dynamic_dims(extent < 0 ? Rewritten(formulas[next++]) : DimFor(extent));
      extent = -1;
    }
  }

  std::string Rewritten(absl::string_view formula) {
    std::string result;
    while (!formula.empty()) {
      size_t length = 0;
      while (length < formula.size() &&
             (absl::ascii_isalnum(formula[length]) || formula[length] == '_'))
        ++length;
      const absl::string_view token = formula.substr(0, length == 0 ? 1 : length);
      int64_t size = 0;
      const bool is_large = absl::SimpleAtoi(token, &size) && size >= kLeastSharedSize;
      result += is_large ? DimFor(size) : std::string(token);
      formula.remove_prefix(token.size());
    }
    return result;
  }

 private:
  // Equal sizes get one dim, so the kernel still knows which axes go together.
  const std::string& DimFor(int64_t size) {
    const auto [entry, is_new] = names_.try_emplace(size, absl::StrCat("fixed", names_.size()));
    while (is_new && !dims_.emplace(entry->second, size).second) entry->second += "x";
    return entry->second;
  }

  DimSizes& dims_;
  std::map<int64_t, std::string> names_;
};

}  // namespace

v1::Graph WithSizesAsDims(v1::Graph graph, DimSizes& dims) {
  SizeNamer namer(dims);
  for (v1::Tensor& input : *graph.mutable_inputs()) {
    namer.RewriteShape(input);
    for (std::string& stride : *input.mutable_strides()) stride = namer.Rewritten(stride);
  }
  for (v1::Node& node : *graph.mutable_nodes()) namer.RewriteShape(node);
  return graph;
}

}  // namespace tilesmith::model
