// Walks the nodes in order. A node is translated if it can be, which also gives its shapes. For one
// that is left out they come from libonnx or the model's own declarations, so that the nodes after
// it can still be planned. Dims stay symbolic, unless a node turns out to need one's size: then the
// walk starts again with that dim as a number.
#include "client/onnx/import.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/onnx/infer.h"
#include "client/onnx/inputs.h"
#include "client/onnx/model_file.h"
#include "client/onnx/site.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/expr/text.h"

namespace tilesmith::importer {
namespace {

const Expansions& AllExpansions() {
  static const Expansions table = [] {
    Expansions all;
    AddMathExpansions(all);
    AddProductExpansions(all);
    AddAttentionExpansions(all);
    AddEinsumExpansion(all);
    AddQuantisationExpansions(all);
    AddRecurrentExpansions(all);
    AddResizeExpansions(all);
    AddSequenceExpansions(all);
    AddShapeExpansions(all);
    AddIndexingExpansions(all);
    return all;
  }();
  return table;
}

// ONNX's parser lets any bytes into a name, and the service's does not.
void CheckUtf8(const std::string& name) {
  v1::Tensor probe;
  probe.set_name(name);
  if (!probe.ParseFromString(probe.SerializeAsString())) {
    throw Invalid("a name is not UTF-8, so the model is corrupt");
  }
}

// What a node's subgraphs read: among them, tensors of the enclosing graph.
void CollectSubgraphReads(const onnx::NodeProto& node, std::set<std::string>& names) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const onnx::ValueInfoProto& output : attribute.g().output()) names.insert(output.name());
    for (const onnx::NodeProto& inner : attribute.g().node()) {
      names.insert(inner.input().begin(), inner.input().end());
      CollectSubgraphReads(inner, names);
    }
  }
}

// ONNX lets any text name a dim, and the service takes an identifier.
std::string SymbolFor(const std::string& dim) {
  constexpr size_t kLongest = 64;
  std::string symbol;
  for (const char c : dim.substr(0, kLongest)) {
    if (absl::ascii_isalnum(c)) symbol += c;
    if (!absl::ascii_isalnum(c) && !symbol.empty() && symbol.back() != '_') symbol += '_';
  }
  return CheckIdentifier(symbol, "").ok() && CppName(symbol) == symbol ? symbol : "dim_" + symbol;
}

class Importer {
 public:
  Importer(const ModelSource& source, const onnx::ModelProto& model, const ModelInputs& inputs,
           std::map<std::string, std::string>& fixed_dims)
      : source_(source), model_(model), inputs_(inputs), fixed_dims_(fixed_dims) {
    for (const onnx::OperatorSetIdProto& opset : model_.opset_import()) {
      opsets_[DomainName(opset.domain())] = opset.version();
    }
    for (const auto* list : {&model_.graph().value_info(), &model_.graph().output()}) {
      for (const onnx::ValueInfoProto& info : *list) declared_[info.name()] = &info.type();
    }
    std::map<std::string, int64_t> symbolic;
    for (const auto& [name, size] : inputs.dims) {
      sizes_[name] = size;
      if (fixed_dims.contains(name) || symbolic.size() == kMaxDims) continue;
      std::string symbol = SymbolFor(name);
      while (!symbolic.emplace(symbol, size).second) symbol += "x";
      sizes_[name] = Expr::Symbol(symbol);
    }
    translation_ = std::make_unique<Translation>(symbolic);
  }

  // Null if it has added to the fixed dims.
  std::unique_ptr<Translation> Run() && {
    const onnx::GraphProto& graph = model_.graph();
    DefineWeights(graph);
    for (const onnx::ValueInfoProto& input : graph.input()) {
      // Older models list their weights among the inputs too.
      if (!ids_.contains(input.name())) Define(input.name(), translation_->Add(InputFrom(input)));
    }
    try {
      ReadNodes(graph);
    } catch (const StartAgain&) {
      return nullptr;
    }
    for (const onnx::ValueInfoProto& output : graph.output()) ReadOutput(output);
    return std::move(translation_);
  }

 private:
  struct StartAgain : std::exception {};

  void DefineWeights(const onnx::GraphProto& graph) {
    for (const onnx::TensorProto& weights : graph.initializer()) {
      Define(weights.name(), translation_->Add(ConstantFrom(weights)));
    }
    for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer()) {
      Define(sparse.values().name(), translation_->Add({.unknown = "is sparse"}));
    }
  }

  void ReadNodes(const onnx::GraphProto& graph) {
    for (const onnx::NodeProto& node : graph.node()) {
      const std::string& name =
          node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
      CheckUtf8(name + node.op_type() + node.domain());
      const std::string domain = DomainName(node.domain());
      const std::string op = domain.empty() ? node.op_type() : domain + "." + node.op_type();
      const std::string subject =
          absl::StrCat("the ", Shorten(node.op_type(), 64), " node ", Quote(name));
      translation_->SetOrigin(op, name);
      try {
        ReadNode(node, op);
      } catch (const NeedsSizes& need) {
        Fix(need.dims, subject);
        throw StartAgain();
      } catch (const Invalid& fault) {
        // A symbolic 1 does not broadcast, for one. If the fault stays, its message has numbers.
        const Dims dims = DimsReadBy(node);
        if (dims.empty()) throw Invalid(subject, ": ", fault.what());
        Fix(dims, subject);
        throw StartAgain();
      }
    }
  }

  // An If whose condition the host knows is the nodes of one branch.
  std::vector<TensorId> ReadBranch(Site& site) {
    const Sizes condition = site.Values(0);
    if (condition.size() != 1) throw Invalid("its condition is not one value");
    const onnx::AttributeProto* branch =
        site.Find(condition[0] != 0 ? "then_branch" : "else_branch", onnx::AttributeProto::GRAPH);
    if (branch == nullptr || branch->g().output_size() != site.output_count())
      throw Invalid("it needs two branches with ", site.output_count(), " outputs");
    const size_t outer_names = names_in_order_.size();
    DefineWeights(branch->g());
    ReadNodes(branch->g());
    std::vector<TensorId> outputs;
    for (const onnx::ValueInfoProto& output : branch->g().output())
      outputs.push_back(Lookup(output.name()));
    for (; names_in_order_.size() > outer_names; names_in_order_.pop_back())
      ids_.erase(names_in_order_.back());
    return outputs;
  }

  bool verifying() const { return !source_.data_set.empty(); }
  Tensor& TensorAt(TensorId id) const { return (*translation_)[id]; }

  Tensor ConstantFrom(const onnx::TensorProto& proto) const {
    return ReadConstant(proto, source_.model,
                        verifying() ? std::numeric_limits<int64_t>::max() : kMaxFoldedElements);
  }

  Tensor InputFrom(const onnx::ValueInfoProto& input) const {
    Tensor tensor = FromType(input.name(), input.type(), sizes_);
    const auto given = inputs_.given.find(input.name());
    if (given == inputs_.given.end()) return tensor;
    if (!tensor.unknown.empty() ||
        translation_->SizesOf(tensor.shape) != Fixed(given->second.shape))
      return given->second;
    tensor.bytes = given->second.bytes;
    return tensor;
  }

  void Define(const std::string& name, TensorId id) {
    CheckUtf8(name);
    if (!ids_.emplace(name, id).second) throw Invalid(Quote(name), " is defined twice");
    names_in_order_.push_back(name);
    if (TensorAt(id).name.empty()) TensorAt(id).name = name;
  }

  TensorId Lookup(const std::string& name) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) throw Invalid("nothing before it gives ", Quote(name));
    return found->second;
  }

  Tensor Declared(const std::string& name) const {
    const auto found = declared_.find(name);
    return found == declared_.end() ? Tensor{.unknown = "has no known shape"}
                                    : FromType(name, *found->second, sizes_);
  }

  Dims DimsReadBy(const onnx::NodeProto& node) const {
    Dims dims;
    for (const std::string& name : node.input()) {
      if (!ids_.contains(name)) continue;
      const Tensor& tensor = TensorAt(ids_.at(name));
      dims.insert(tensor.from_dims.begin(), tensor.from_dims.end());
      for (const std::string& dim : SymbolsOf(tensor.shape)) dims.insert(dim);
    }
    return dims;
  }

  // If some are 0 or 1, those are the likeliest cause, and the others may stay symbolic.
  void Fix(const Dims& symbols, const std::string& subject) {
    const auto is_small = [&](const std::string& symbol) {
      return translation_->SizeOf(Expr::Symbol(symbol)) <= 1;
    };
    const bool only_small = std::ranges::any_of(symbols, is_small);
    for (const auto& [name, size] : sizes_) {
      if (!size.constant() && symbols.contains(size.name()) &&
          (!only_small || is_small(size.name())))
        fixed_dims_[name] = subject;
    }
  }

  void ReadNode(const onnx::NodeProto& node, const std::string& op) {
    if (node.output().empty()) throw Invalid("it has no output");
    const auto opset = opsets_.find(DomainName(node.domain()));
    if (opset == opsets_.end()) throw Invalid("the model imports no opset for its domain");
    std::vector<TensorId> inputs;
    for (const std::string& name : node.input()) inputs.push_back(name.empty() ? -1 : Lookup(name));

    std::vector<TensorId> outputs;
    try {
      const auto expansion = AllExpansions().find(op);
      if (expansion == AllExpansions().end() && op != "If")
        throw Unsupported("no kernel computes this op");
      const Tensor declared = Declared(node.output(0));
      Site site({*translation_, node, opset->second, inputs,
                 declared.unknown.empty() ? std::optional(declared.shape) : std::nullopt,
                 [this](const onnx::TensorProto& proto) { return ConstantFrom(proto); }});
      outputs = op == "If" ? ReadBranch(site) : site.Finish(expansion->second(site));
    } catch (const Unsupported& refusal) {
      outputs = LeaveOut(node, opset->second, inputs, refusal.what());
    }
    for (int i = 0; i < node.output_size(); ++i) {
      if (!node.output(i).empty()) Define(node.output(i), outputs[i]);
    }
  }

  std::vector<TensorId> LeaveOut(const onnx::NodeProto& node, int64_t opset,
                                 const std::vector<TensorId>& inputs, const std::string& reason) {
    std::set<std::string> names(node.input().begin(), node.input().end());
    CollectSubgraphReads(node, names);
    std::vector<TensorId> reads;
    for (const std::string& name : names) {
      if (ids_.contains(name)) reads.push_back(ids_.at(name));
    }
    std::vector<const Tensor*> operands;
    operands.reserve(inputs.size());
    for (const TensorId id : inputs) operands.push_back(id < 0 ? nullptr : &TensorAt(id));
    const std::vector<onnx::TypeProto> types = InferTypes(node, opset, operands);
    std::vector<TensorId> results;
    for (int i = 0; i < node.output_size(); ++i) {
      Tensor tensor = Declared(node.output(i));
      if (!types.empty()) {
        const Tensor inferred = FromType(node.output(i), types[i], WithFormulasOf(operands));
        if (inferred.unknown.empty()) tensor = inferred;
        // libonnx does no arithmetic on symbolic sizes.
        if (!tensor.unknown.empty() && types[i].tensor_type().has_shape() &&
            !DimsReadBy(node).empty())
          throw NeedsSizes(DimsReadBy(node));
      }
      CheckUtf8(tensor.name = node.output(i));
      results.push_back(translation_->Add(tensor));
    }
    translation_->SendExternal(reads, results, reason);
    return results;
  }

  static DimSizes WithFormulasOf(const std::vector<const Tensor*>& tensors) {
    DimSizes sizes;
    for (const Tensor* tensor : tensors) {
      for (const Expr& size : tensor == nullptr ? Shape() : tensor->shape)
        sizes["=" + ToString(size)] = size;
    }
    return sizes;
  }

  void ReadOutput(const onnx::ValueInfoProto& info) {
    if (!ids_.contains(info.name())) throw Invalid("nothing gives the output ", Quote(info.name()));
    Translation::Output output{info.name(), ids_.at(info.name())};
    const Tensor& tensor = TensorAt(output.tensor);
    if (verifying() && tensor.unknown.empty()) {
      const DType dtype = FromOnnx(info.type().tensor_type().elem_type()).value_or(tensor.dtype);
      const Tensor expected =
          ReadDataFile(DataFile(source_, "output", translation_->outputs().size()), dtype);
      output.expected = {dtype, Fixed(expected.shape), *expected.bytes};
    }
    translation_->AddOutput(std::move(output));
  }

  const ModelSource& source_;
  const onnx::ModelProto& model_;
  const ModelInputs& inputs_;
  std::map<std::string, std::string>& fixed_dims_;
  DimSizes sizes_;
  std::map<std::string, int64_t> opsets_;
  std::map<std::string, const onnx::TypeProto*> declared_;
  std::map<std::string, TensorId> ids_;
  std::vector<std::string> names_in_order_;
  std::unique_ptr<Translation> translation_;
};

}  // namespace

absl::StatusOr<Imported> Import(const ModelSource& source) {
  try {
    const onnx::ModelProto model = ReadModel(source.model);
    const ModelInputs inputs = ReadInputs(source, model.graph());
    Imported imported;
    while (!imported.translation)
      imported.translation = Importer(source, model, inputs, imported.fixed_dims).Run();
    return imported;
  } catch (const Invalid& fault) {
    return absl::InvalidArgumentError(fault.what());
  } catch (const Unsupported& refusal) {
    return absl::UnimplementedError(refusal.what());
  }
}

}  // namespace tilesmith::importer
