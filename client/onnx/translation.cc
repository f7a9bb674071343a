#include "client/onnx/translation.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/expr/text.h"
#include "core/model/composites.h"

namespace tilesmith::importer {
namespace {

using model::NodeOf;

v1::Node ConstantNode(DType dtype, replay::Word word) {
  v1::Node node = NodeOf("Constant");
  node.set_to(std::string(NameOf(dtype)));
  IsFloat(dtype) ? node.set_value(replay::AsReal(word)) : node.set_int_value(word);
  return node;
}

v1::Node ReshapeNode(const Shape& shape) {
  v1::Node node = NodeOf("Reshape");
  model::WriteShape(shape, node);
  return node;
}

// Whether a Constant node can hold it.
bool IsOneNumber(const Tensor& tensor) {
  return tensor.is_constant && tensor.bytes && Product(tensor.shape).Is(1) &&
         (tensor.dtype != DType::kUint64 || WordAt(tensor.dtype, *tensor.bytes, 0) >= 0);
}

}  // namespace

int64_t ElementsOf(const Sizes& shape) {
  // An empty tensor still has strides, so its other axes count too.
  int64_t bytes = BytesOf(DType::kInt64);
  int64_t elements = 1;
  for (const int64_t size : shape) {
    if (size < 0) throw Invalid("the shape ", SizesText(shape), " has a negative size");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      throw Invalid("the size of ", SizesText(shape), " overflows 64 bits");
    }
    elements *= size;
  }
  return elements;
}

std::string SizesText(const Sizes& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

int64_t Fixed(const Expr& size) { return Fixed(Shape{size})[0]; }

Sizes Fixed(const Shape& shape) {
  const std::vector<std::string> dims = SymbolsOf(shape);
  if (!dims.empty()) throw NeedsSizes({dims.begin(), dims.end()});
  Sizes sizes;
  for (const Expr& size : shape) {
    if (!size.constant()) throw Invalid("a size overflows 64 bits or divides by 0");
    sizes.push_back(*size.constant());
  }
  return sizes;
}

replay::Word WordAt(DType dtype, const std::string& bytes, int64_t index) {
  return replay::Decode(dtype, reinterpret_cast<const uint8_t*>(&bytes[index * BytesOf(dtype)]));
}

std::string PackWords(DType dtype, const std::vector<replay::Word>& words) {
  std::string bytes(words.size() * BytesOf(dtype), '\0');
  for (size_t i = 0; i < words.size(); ++i) {
    replay::Encode(dtype, words[i], reinterpret_cast<uint8_t*>(&bytes[i * BytesOf(dtype)]));
  }
  return bytes;
}

Translation::Translation(const std::map<std::string, int64_t>& dims)
    : dims_(dims.begin(), dims.end()),
      budget_(std::numeric_limits<int64_t>::max()),
      typed_(dims_, budget_) {
  request_.mutable_dims()->insert(dims.begin(), dims.end());
}

int64_t Translation::SizeOf(const Expr& size) const { return Fixed(Substitute(size, dims_)); }

Sizes Translation::SizesOf(const Shape& shape) const { return Fixed(Substitute(shape, dims_)); }

void Translation::AssumeNonNegative(const Expr& size) {
  if (size.constant()) return;
  // The service checks every size, though nothing reads this one.
  v1::Node node = NodeOf("Size");
  node.add_exprs(ToString(size));
  Send(std::move(node), {});
}

std::string Translation::InOnnxNames(const std::string& message) const {
  std::vector<std::pair<std::string, std::string>> names;
  for (const Tensor& tensor : tensors_) {
    if (!tensor.name.empty() && !tensor.sent_as.empty() &&
        absl::StrContains(message, tensor.sent_as))
      names.emplace_back(Quote(tensor.sent_as), Quote(tensor.name));
  }
  return absl::StrReplaceAll(message, names);
}

TensorId Translation::Add(Tensor tensor) {
  ElementsOf(SizesOf(tensor.shape));
  tensors_.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors_.size()) - 1;
}

void Translation::SetOrigin(absl::string_view op, absl::string_view name) {
  origin_.set_op(Shorten(op, kMaxNameBytes));
  origin_.set_name(Shorten(name, kMaxNameBytes));
}

std::string Translation::NewName(const std::string& wanted) {
  std::string name = wanted.size() <= kMaxNameBytes ? wanted : "";
  for (size_t number = names_.size(); name.empty() || !names_.insert(name).second; ++number)
    name = absl::StrCat("%", number);
  origins_[name] = origin_;
  return name;
}

void Translation::ThrowIfFailed() {
  if (typed_.ok()) return;
  // The field and the names are of our making, and mean nothing to the user.
  const v1::ErrorDetail detail = DetailOf(typed_.TakeStatus());
  if (detail.reason() == v1::REASON_LIMIT || detail.reason() == v1::REASON_UNSUPPORTED)
    throw Unsupported(detail.problem());
  throw Invalid(detail.problem());
}

TensorId Translation::SendElements(const Tensor& tensor) {
  if (!tensor.formulas)
    return Send(ConstantNode(tensor.dtype, WordAt(tensor.dtype, *tensor.bytes, 0)), {})[0];
  std::vector<TensorId> parts;
  for (const Expr& formula : *tensor.formulas) {
    v1::Node size = NodeOf("Size");
    size.add_exprs(ToString(formula));
    const TensorId scalar =
        Send(formula.constant() ? ConstantNode(DType::kInt64, *formula.constant()) : size, {})[0];
    parts.push_back(Send(ReshapeNode({1}), {scalar})[0]);
  }
  v1::Node concat = NodeOf("Concat");
  concat.set_axis(0);
  const TensorId list = parts.size() == 1 ? parts[0] : Send(concat, parts)[0];
  v1::Node cast = NodeOf("Cast");
  cast.set_to(std::string(NameOf(tensor.dtype)));
  return tensor.dtype == DType::kInt64 ? list : Send(cast, {list})[0];
}

void Translation::SendValue(TensorId id) {
  Tensor& tensor = tensors_[id];
  if (!tensor.sent_as.empty()) return;
  if (tensor.formulas || IsOneNumber(tensor)) {
    // They have an origin of their own, since later nodes may read them if this one is left out.
    const v1::Origin reader = origin_;
    origin_.set_op("Constant");
    TensorId sent = SendElements(tensor);
    if (tensors_[sent].shape != tensor.shape) sent = Send(ReshapeNode(tensor.shape), {sent})[0];
    origin_ = reader;
    tensor.sent_as = tensors_[sent].sent_as;
    tensor.value = tensors_[sent].value;
    return;
  }
  if (tensor.shape.size() > kMaxRank)
    throw Unsupported("it reads a tensor of over ", kMaxRank, " axes");
  tensor.sent_as = NewName(tensor.name);
  tensor.value = typed_.AddInput({tensor.dtype, tensor.shape});
  *request_.mutable_graph()->add_inputs() =
      model::TensorOf(tensor.sent_as, {tensor.dtype, tensor.shape});
  inputs_.push_back(id);
}

std::vector<TensorId> Translation::Send(v1::Node node, const std::vector<TensorId>& inputs,
                                        int results) {
  std::vector<ValueId> values;
  Dims from_dims;
  bool is_known = true;
  for (const TensorId id : inputs) {
    if (id >= 0) SendValue(id);
    values.push_back(id < 0 ? model::kNoValue : tensors_[id].value);
    node.add_inputs(id < 0 ? "" : tensors_[id].sent_as);
    if (id < 0) continue;
    from_dims.insert(tensors_[id].from_dims.begin(), tensors_[id].from_dims.end());
    is_known = is_known && (tensors_[id].is_constant || !tensors_[id].from_dims.empty());
  }
  if (results == 1 && node.output().empty()) node.set_output(NewName());
  for (int i = 0; results > 1 && i < results; ++i) node.add_outputs(NewName());
  const std::vector<ValueId> made = model::AddNode(typed_, node, std::move(values));
  ThrowIfFailed();
  std::vector<TensorId> ids;
  for (int i = 0; i < results; ++i) {
    const TensorType& type = typed_[made[i]].type;
    for (const std::string& dim : SymbolsOf(type.shape)) from_dims.insert(dim);
    ids.push_back(Add({.dtype = type.dtype,
                       .shape = type.shape,
                       .from_dims = is_known ? from_dims : Dims(),
                       .sent_as = results == 1 ? node.output() : node.outputs(i),
                       .value = made[i]}));
  }
  *node.mutable_origin() = origin_;
  *request_.mutable_graph()->add_nodes() = std::move(node);
  return ids;
}

void Translation::SendExternal(const std::vector<TensorId>& inputs,
                               const std::vector<TensorId>& results, const std::string& reason) {
  v1::Node node = NodeOf("External");
  node.set_reason(reason);
  std::vector<TensorId> reads = inputs;
  for (const TensorId id : inputs) {
    if (const auto& items = tensors_[id].items)
      reads.insert(reads.end(), items->begin(), items->end());
  }
  for (const TensorId id : reads) {
    // The caller has the model's inputs and constants, and needs no kernel for them.
    if (tensors_[id].sent_as.empty() || tensors_[id].is_constant || tensors_[id].formulas) continue;
    node.add_inputs(tensors_[id].sent_as);
  }
  for (const TensorId id : results) {
    Tensor& tensor = tensors_[id];
    if (tensor.shape.size() > kMaxRank) tensor.unknown = "has too many axes";
    if (!tensor.unknown.empty()) continue;
    tensor.sent_as = NewName(tensor.name);
    tensor.value = typed_.AddInput({tensor.dtype, tensor.shape});
    node.add_outputs(tensor.sent_as);
    *node.add_results() = model::TensorOf("", {tensor.dtype, tensor.shape});
  }
  *node.mutable_origin() = origin_;
  *request_.mutable_graph()->add_nodes() = std::move(node);
}

void Translation::AddOutput(Output output) {
  const Tensor& tensor = tensors_[output.tensor];
  if (tensor.items) {
    SetOrigin("SequenceConstruct", output.name);
    SendExternal({output.tensor}, {}, "an output of kernels cannot be a sequence");
  }
  if (tensor.unknown.empty() && !tensor.is_constant && !tensor.formulas) {
    if (const auto found = origins_.find(tensor.sent_as); found != origins_.end())
      origin_ = found->second;
    const model::StepId source =
        tensor.value == model::kNoValue ? model::kNoStep : typed_[tensor.value].step;
    const bool is_left_out = !tensor.sent_as.empty() && source == model::kNoStep &&
                             std::ranges::count(inputs_, output.tensor) == 0 &&
                             tensor.sent_as == output.name;
    if (!is_left_out) {
      v1::Node node = NodeOf("Identity");
      SendValue(output.tensor);
      node.set_output(NewName(output.name));
      output.tensor = Send(std::move(node), {output.tensor})[0];
    }
    request_.mutable_graph()->add_outputs(tensors_[output.tensor].sent_as);
  }
  outputs_.push_back(std::move(output));
}

}  // namespace tilesmith::importer
