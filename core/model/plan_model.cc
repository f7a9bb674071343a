#include "core/model/plan_model.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/str_replace.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/expr/text.h"
#include "core/graph/read_node.h"
#include "core/model/attention.h"
#include "core/model/copy_views.h"
#include "core/model/dataflow.h"
#include "core/model/fusion.h"
#include "core/model/read_model.h"

namespace tilesmith::model {
namespace {

v1::Origin OriginOf(const v1::Node& node) {
  v1::Origin origin = node.origin();
  if (origin.op().empty()) origin.set_op(node.op());
  if (origin.name().empty()) origin.set_name(NameOf(node));
  return origin;
}

class ResponseWriter {
 public:
  ResponseWriter(const v1::PlanModelRequest& request, const Model& model,
                 const Interface& interface, const Dataflow& dataflow, Pricer& pricer)
      : request_(request),
        model_(model),
        interface_(interface),
        dataflow_(dataflow),
        pricer_(pricer) {
    for (const v1::Tensor& input : request.graph().inputs())
      names_[interface.values.at(input.name())] = input.name();
    for (const LeftOutStep& each : interface.left_out) {
      left_out_[each.step] = &each;
      for (size_t i = 0; i < each.writes.size(); ++i)
        names_[model.step(each.step).results[i]] = each.writes[i];
    }
    for (const Output& output : interface.outputs) {
      const ValueId base = model[output.value].layout.base;
      names_[base] =
          output.overwrites == kNoValue ? output.name : std::string(names_.at(output.overwrites));
      outputs_[base] = &output;
    }
    // An output's name is that of its own memory, which may be a copy.
    const absl::flat_hash_set<std::string> taken(request.graph().outputs().begin(),
                                                 request.graph().outputs().end());
    for (const v1::Node& node : request.graph().nodes()) {
      for (const std::string& name : ResultNames(node)) {
        if (!name.empty() && !taken.contains(name))
          names_.try_emplace(interface.values.at(name), name);
      }
    }
  }

  absl::StatusOr<v1::PlanModelResponse> Write(const std::vector<std::vector<StepId>>& kernels) && {
    for (const std::vector<StepId>& steps : kernels) {
      if (const auto found = left_out_.find(steps[0]); found != left_out_.end()) {
        AddLeftOut(*found->second);
      } else {
        TS_RETURN_IF_ERROR(AddKernel(dataflow_.KernelOf(steps)));
      }
    }
    FormulaWriter formulas("graph");
    for (const Expr& condition : model_.conditions()) {
      TS_ASSIGN_OR_RETURN(*response_.add_conditions(), formulas.Write(condition));
    }
    return std::move(response_);
  }

 private:
  // Lists it among the tensors, and gives its name.
  std::string Store(ValueId base) {
    auto [entry, is_new] = names_.try_emplace(base, absl::StrCat("%", base));
    while (is_new && interface_.values.contains(entry->second)) entry->second += "'";
    const auto output = outputs_.find(base);
    if (output == outputs_.end()) {
      *response_.add_tensors() = TensorOf(entry->second, model_[base].type);
    } else if (output->second->overwrites == kNoValue) {
      *response_.add_tensors() = TensorOf(entry->second, model_[output->second->value].type);
    }
    return entry->second;
  }

  v1::TensorView ViewOf(ValueId id, v1::Tensor tensor) const {
    const Layout& layout = model_[id].layout;
    v1::TensorView view;
    view.set_tensor(names_.at(layout.base));
    if (!layout.offset.Is(0)) view.set_offset(ToString(layout.offset));
    *view.mutable_view() = std::move(tensor);
    return view;
  }

  void AddLeftOut(const LeftOutStep& each) {
    v1::LeftOut& entry = *response_.add_left_out();
    entry.mutable_nodes()->Add(each.nodes.begin(), each.nodes.end());
    *entry.mutable_origin() = OriginOf(request_.graph().nodes(each.why.node()));
    *entry.mutable_why() = each.why;
    entry.set_before_kernel(response_.kernels_size());
    const Step& step = model_.step(each.step);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const Value& value = model_[step.inputs[i]];
      *entry.add_reads() =
          ViewOf(step.inputs[i], StridedTensor(each.reads[i], value.type, value.layout.strides));
    }
    for (const ValueId result : step.results) {
      if (dataflow_.IsOutput(result) || !dataflow_.ReadersOf(result).empty())
        entry.add_writes(Store(result));
    }
  }

  absl::Status AddKernel(const KernelSteps& steps) {
    WrittenKernel written = WriteKernel(model_, steps).value();
    TS_ASSIGN_OR_RETURN(const Pricer::Price* price, pricer_.PriceOf(written.graph));
    const int first = firsts_.try_emplace(price, response_.kernels_size()).first->second;
    v1::ModelKernel& kernel = *response_.add_kernels();
    kernel.set_same_as(first);
    for (int i = 0; i < written.graph.inputs_size(); ++i)
      *kernel.add_reads() = ViewOf(written.reads[i], written.graph.inputs(i));
    for (const ValueId store : steps.stores) kernel.add_writes(Store(store));
    std::set<int> nodes;
    for (const StepId step : steps.steps)
      nodes.insert(model_.step(step).origins.begin(), model_.step(step).origins.end());
    kernel.mutable_nodes()->Add(nodes.lower_bound(0), nodes.end());
    for (const int node : kernel.nodes()) {
      v1::Origin origin = OriginOf(request_.graph().nodes(node));
      const auto last = kernel.origins().rbegin();
      if (kernel.origins().empty() || last->name() != origin.name() || last->op() != origin.op())
        *kernel.add_origins() = std::move(origin);
    }
    std::ignore = kernel.mutable_plan()->ParseFromString(price->plan);
    response_.set_microseconds(response_.microseconds() + price->microseconds);
    if (first + 1 < response_.kernels_size()) {
      *kernel.mutable_request() = response_.kernels(first).request();
    } else {
      TS_ASSIGN_OR_RETURN(*kernel.mutable_request(), RequestFor(std::move(written.graph), *price));
    }
    return model_.budget().Spend(static_cast<int64_t>(kernel.SpaceUsedLong()) / kBytesPerUnit);
  }

  absl::StatusOr<v1::TileRequest> RequestFor(v1::Graph graph, const Pricer::Price& price) const {
    DimSizes dims(request_.dims().begin(), request_.dims().end());
    if (price.has_sizes_as_dims) graph = WithSizesAsDims(std::move(graph), dims);
    v1::TileRequest request;
    *request.mutable_platform() = request_.platform();
    if (request_.has_options()) *request.mutable_options() = OptionsFor(graph, request_.options());
    WorkBudget reading(kCompileWork);
    TS_ASSIGN_OR_RETURN(const Graph read, ReadGraph(graph, reading));
    for (const std::string& dim : read.dims) (*request.mutable_dims())[dim] = dims.at(dim);
    *request.mutable_kernel()->mutable_graph() = std::move(graph);
    return request;
  }

  const v1::PlanModelRequest& request_;
  const Model& model_;
  const Interface& interface_;
  const Dataflow& dataflow_;
  Pricer& pricer_;
  absl::flat_hash_map<ValueId, std::string> names_;
  absl::flat_hash_map<ValueId, const Output*> outputs_;  // By base.
  absl::flat_hash_map<StepId, const LeftOutStep*> left_out_;
  absl::flat_hash_map<const Pricer::Price*, int> firsts_;
  v1::PlanModelResponse response_;
};

// With one kernel for each step of a dataflow.
struct Unfused {
  std::vector<int64_t> cycles;
  double microseconds = 0;
  bool is_complete = true;
};

// The refusal of a step's kernel, with the model's names in the place of the kernel's own.
absl::Status InModelsNames(const absl::Status& refusal, const v1::Graph& graph, const Model& model,
                           const Interface& interface, StepId id) {
  const Step& step = model.step(id);
  if (step.origins[0] < 0) return refusal;
  const v1::Node& node = graph.nodes(step.origins[0]);
  std::vector<std::pair<std::string, std::string>> names;
  const WrittenKernel kernel = WriteKernel(model, {{id}, step.results}).value();
  for (int i = 0; i < kernel.graph.inputs_size(); ++i) {
    const ValueId base = model[kernel.reads[i]].layout.base;
    const auto input = std::ranges::find_if(node.inputs(), [&](const std::string& name) {
      return !name.empty() && model[interface.values.at(name)].layout.base == base;
    });
    // Any other value is a part of the node's own formula.
    names.emplace_back(Quote(kernel.graph.inputs(i).name()),
                       Quote(input == node.inputs().end() ? NameOf(node) : *input));
  }
  for (const v1::Node& part : kernel.graph.nodes()) {
    for (const std::string& name : ResultNames(part))
      names.emplace_back(Quote(name), Quote(NameOf(node)));
  }
  const v1::ErrorDetail detail = DetailOf(refusal);
  return Refuse(detail, absl::StrReplaceAll(detail.problem(), names));
}

// Notes the nodes of the steps that are refused.
absl::StatusOr<Unfused> PriceEachStep(const v1::Graph& graph, const Model& model,
                                      const Interface& interface, const Dataflow& dataflow,
                                      Pricer& pricer, Refusals& refusals) {
  Unfused unfused;
  const size_t refused_before = refusals.by_node.size();
  absl::Status stuck;
  for (const StepId id : dataflow.steps()) {
    int64_t& cycles = unfused.cycles.emplace_back();
    if (model.step(id).role == Role::kLeftOut) continue;
    TS_ASSIGN_OR_RETURN(const Pricer::Price* price, pricer.PriceOf(model, dataflow.KernelOf({id})));
    cycles = price->cycles;
    unfused.microseconds += price->microseconds;
    if (price->refusal.ok()) continue;
    const absl::Status refusal = InModelsNames(price->refusal, graph, model, interface, id);
    const int node = model.step(id).origins[0];
    stuck = AtNode(refusal, graph, node);
    for (const int each : model.step(id).origins) {
      if (each >= 0 && graph.nodes(each).op() != "Constant" && !IsExternal(graph.nodes(each)))
        refusals.by_node.emplace(each, DetailOf(AtNode(refusal, graph, each)));
    }
  }
  // Not even a copy for the caller can be planned.
  if (!stuck.ok() && refusals.by_node.size() == refused_before) return stuck;
  unfused.is_complete = stuck.ok();
  return unfused;
}

absl::StatusOr<v1::PlanModelResponse> Cut(const v1::PlanModelRequest& request,
                                          int64_t stand_in_for_zero, const Tiler& tiler,
                                          WorkBudget& budget) {
  const v1::Graph& graph = request.graph();
  TS_ASSIGN_OR_RETURN(const std::vector<Unit> units, OrderNodes(graph));
  const Bindings dims(request.dims().begin(), request.dims().end());
  Pricer pricer(tiler, {request.dims().begin(), request.dims().end()}, stand_in_for_zero, budget);
  Refusals refusals;
  // A round that meets a refusal leaves more nodes out of the next.
  while (true) {
    Model model(dims, budget);
    TS_ASSIGN_OR_RETURN(const Interface interface, ReadModel(graph, units, refusals, model));
    Liveness liveness(graph, model, interface);
    Refusals ignored;
    const absl::StatusOr<Unfused> as_given = PriceEachStep(
        graph, model, interface, Dataflow(model, interface, liveness), pricer, ignored);
    if (absl::IsCancelled(as_given.status())) return as_given.status();
    TS_RETURN_IF_ERROR(RewriteAttentions(model, liveness, pricer));
    TS_RETURN_IF_ERROR(CopySlowViews(model, Dataflow(model, interface, liveness), pricer));
    const Dataflow dataflow(model, interface, Liveness(graph, model, interface));
    TS_ASSIGN_OR_RETURN(const Unfused unfused,
                        PriceEachStep(graph, model, interface, dataflow, pricer, refusals));
    if (!unfused.is_complete) {
      for (const auto& [name, value] : interface.values) refusals.types[name] = model[value].type;
      continue;
    }
    TS_ASSIGN_OR_RETURN(const auto kernels, Fuse(model, dataflow, unfused.cycles, pricer));
    TS_ASSIGN_OR_RETURN(v1::PlanModelResponse response,
                        ResponseWriter(request, model, interface, dataflow, pricer).Write(kernels));
    response.set_unfused_microseconds(
        as_given.ok() && as_given->is_complete ? as_given->microseconds : unfused.microseconds);
    return response;
  }
}

}  // namespace

v1::Options OptionsFor(const v1::Graph& kernel, v1::Options options) {
  for (const OpInfo& info : GraphOps()) {
    if (info.kind == OpKind::kProduct &&
        std::ranges::count(kernel.nodes(), info.name, &v1::Node::op) > 0)
      options.clear_max_tile_elements();
  }
  return options;
}

absl::StatusOr<v1::PlanModelResponse> PlanModel(const v1::PlanModelRequest& request,
                                                const Tiler& tiler, WorkBudget& budget) {
  // A kernel on nothing takes no time, so a dim of 0 says nothing about the sizes that follow it,
  // such as those of a cache that fills.
  constexpr int64_t kStandInForZero = 128;
  TS_ASSIGN_OR_RETURN(v1::PlanModelResponse response, Cut(request, kStandInForZero, tiler, budget));
  const auto is_zero = [](const auto& dim) { return dim.second == 0; };
  if (response.microseconds() > response.unfused_microseconds() &&
      std::ranges::any_of(request.dims(), is_zero))
    return Cut(request, 0, tiler, budget);
  return response;
}

}  // namespace tilesmith::model
