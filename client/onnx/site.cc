#include "client/onnx/site.h"

#include <algorithm>

#include "core/base/names.h"

namespace tilesmith::importer {

using onnx::AttributeProto;

bool Site::Has(size_t input) const {
  return input < context_.inputs.size() && context_.inputs[input] >= 0;
}

Term Site::In(size_t input) {
  if (!Has(input)) throw Invalid("its input ", input, " is missing");
  inputs_read_.insert(input);
  const Tensor& tensor = translation()[context_.inputs[input]];
  if (!tensor.unknown.empty()) throw Unsupported(Quote(tensor.name), " ", tensor.unknown);
  return {translation(), context_.inputs[input]};
}

std::vector<Term> Site::AllInputs() {
  std::vector<Term> terms = {In(0)};
  for (size_t i = 1; i < context_.inputs.size(); ++i) terms.push_back(In(i));
  return terms;
}

void Site::ThrowValuesUnknown(size_t input) {
  const Tensor& tensor = In(input).tensor();
  if (!tensor.from_dims.empty()) throw NeedsSizes(tensor.from_dims);
  throw Unsupported("it needs the values of ", Quote(context_.node.input(static_cast<int>(input))),
                    ", which are ", tensor.is_constant ? "absent" : "known only at run time");
}

Shape Site::Formulas(size_t input) {
  const Term term = In(input);
  if (IsFloat(term.dtype()))
    throw Unsupported(Quote(context_.node.input(static_cast<int>(input))), " is not an integer");
  if (auto formulas = term.Formulas()) return *std::move(formulas);
  ThrowValuesUnknown(input);
}

std::vector<double> Site::Reals(size_t input) {
  const Term term = In(input);
  if (!IsFloat(term.dtype())) throw Invalid("its input ", input, " is not a float");
  const std::optional<Sizes> words = term.elements().Is(0) ? Sizes() : term.Words();
  if (!words) ThrowValuesUnknown(input);
  std::vector<double> reals(words->size());
  std::ranges::transform(*words, reals.begin(), replay::AsReal);
  return reals;
}

std::vector<Term> Site::Items(size_t input) {
  if (!Has(input)) throw Invalid("its input ", input, " is missing");
  inputs_read_.insert(input);
  const Tensor& sequence = translation()[context_.inputs[input]];
  if (!sequence.items) throw Unsupported(Quote(sequence.name), " is no sequence of known length");
  std::vector<Term> items;
  for (const TensorId id : *sequence.items) items.emplace_back(translation(), id);
  return items;
}

std::optional<Sizes> Site::List(const std::string& attribute, size_t input) {
  return Has(input) ? Values(input) : Ints(attribute);
}

std::optional<Shape> Site::ShapeInPlaceOf(size_t input) {
  if (!Has(input)) return std::nullopt;
  if (const Tensor& tensor = translation()[context_.inputs[input]]; tensor.bytes || tensor.formulas)
    return std::nullopt;
  inputs_read_.insert(input);
  return context_.declared_shape;
}

const AttributeProto* Site::Find(const std::string& name, AttributeProto::AttributeType type) {
  attributes_read_.insert(name);
  for (const AttributeProto& attribute : context_.node.attribute()) {
    if (attribute.name() != name) continue;
    if (attribute.type() == type) return &attribute;
    throw Invalid("its attribute ", name, " is not of type ",
                  AttributeProto::AttributeType_Name(type));
  }
  return nullptr;
}

int64_t Site::Int(const std::string& name, std::optional<int64_t> otherwise) {
  if (const AttributeProto* attribute = Find(name, AttributeProto::INT)) return attribute->i();
  if (!otherwise) throw Invalid("its attribute ", name, " is missing");
  return *otherwise;
}

double Site::Float(const std::string& name, float otherwise) {
  const AttributeProto* attribute = Find(name, AttributeProto::FLOAT);
  return attribute != nullptr ? attribute->f() : otherwise;
}

std::string Site::Text(const std::string& name, const std::string& otherwise) {
  const AttributeProto* attribute = Find(name, AttributeProto::STRING);
  return attribute != nullptr ? attribute->s() : otherwise;
}

std::optional<Sizes> Site::Ints(const std::string& name) {
  const AttributeProto* attribute = Find(name, AttributeProto::INTS);
  if (attribute == nullptr) return std::nullopt;
  return Sizes(attribute->ints().begin(), attribute->ints().end());
}

std::optional<Term> Site::TensorAttribute(const std::string& name) {
  const AttributeProto* attribute = Find(name, AttributeProto::TENSOR);
  if (attribute == nullptr) return std::nullopt;
  Tensor tensor = context_.read_constant(attribute->t());
  if (!tensor.unknown.empty()) throw Unsupported("its ", name, " ", tensor.unknown);
  tensor.name.clear();
  return Term(translation(), translation().Add(std::move(tensor)));
}

std::vector<TensorId> Site::Finish(const Term& first) {
  const onnx::NodeProto& node = context_.node;
  Ignore("consumed_inputs");  // A hint on memory, in the oldest opsets.
  for (const AttributeProto& attribute : node.attribute()) {
    if (attributes_read_.contains(attribute.name())) continue;
    throw Unsupported("its attribute ", Quote(attribute.name()), " is not supported");
  }
  for (int i = 0; i < node.input_size(); ++i) {
    if (!Has(i) || inputs_read_.contains(i)) continue;
    throw Unsupported("its input ", i, ", ", Quote(node.input(i)), ", is not supported");
  }
  Give(0, first);
  std::vector<TensorId> outputs(node.output_size(), -1);
  for (int i = 0; i < node.output_size(); ++i) {
    if (node.output(i).empty()) continue;
    if (!outputs_.contains(i)) {
      throw Unsupported("its output ", i, ", ", Quote(node.output(i)), ", is not supported");
    }
    outputs[i] = outputs_[i];
  }
  return outputs;
}

Term Site::Apply(const v1::Node& node, std::vector<std::optional<Term>> inputs, int results) {
  while (!inputs.back()) inputs.pop_back();
  const std::vector<Term> terms = Term::ApplyForResults(translation(), node, inputs, results);
  for (int i = 1; i < results; ++i) Give(i, terms[i]);
  return terms[0];
}

}  // namespace tilesmith::importer
