// A whole model in the ops that kernels take, with symbolic shapes. Reading order:
//
//   read_model.h     reads a request into a Model, and composites.h expands the ops that only a
//                    model has
//   attention.h      puts an Attention in the place of its spelt-out form
//   copy_views.h     copies the views that are slower to read than to copy
//   fusion.h         merges steps into kernels, wherever pricer.h predicts a gain
//   kernel_writer.h  writes some steps as one kernel's graph
//   plan_model.h     does all that in turn, and writes the response
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "core/base/error.h"
#include "core/base/work.h"
#include "core/model/layout.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith::model {

using StepId = int;
inline constexpr StepId kNoStep = -1;

enum class Role : uint8_t {
  kCompute,    // Some kernel runs it.
  kView,       // It only changes a layout.
  kGenerated,  // A constant, a count or a view of one: each kernel that reads it makes its own.
  kLeftOut,    // The caller runs it.
};

struct Step {
  Role role = Role::kCompute;
  Op op = Op::kView;  // kView if no graph op spells it.
  // Its attributes, which the model shares among equal steps. Null if no graph op spells it.
  const v1::Node* node = nullptr;
  std::vector<ValueId> inputs;  // kNoValue for one that is omitted.
  std::vector<ValueId> results;
  // Places in the request's nodes: the one that it came from, then any that it stands in for.
  std::vector<int> origins;
  // The input that it writes over, if any. No other step may read that, even after a rewrite.
  ValueId overwrites = kNoValue;
  bool reshapes_result = false;  // The result's shape is not the one that `node` gives.
};

struct Value {
  TensorType type;
  StepId step = kNoStep;  // An input has none.
  Layout layout;
  ValueId first_equal = kNoValue;  // Itself, unless it repeats a value that is not shared.
};

// It only grows, and what no output needs is ignored later. A faulty op sets `status` and gives a
// float32 scalar, as do all ops after it, so that a formula needs no check after each term.
class Model {
 public:
  // `dims` are the sizes at which conditions are checked. `budget` must outlive it.
  Model(Bindings dims, WorkBudget& budget);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  // Dense if there are no strides.
  ValueId AddInput(TensorType type, Shape strides = {});
  // A kernel's op. Gives each of its results, which are an earlier step's if that is equal.
  std::vector<ValueId> Apply(v1::Node node, std::vector<ValueId> inputs);
  // The same, but always as a new step.
  std::vector<ValueId> ApplyAnew(v1::Node node, std::vector<ValueId> inputs);
  // The same elements, dense and in memory of their own.
  ValueId Copy(ValueId value);
  // Other elements of the memory that holds `value`, which must have some, from `offset` past its
  // first on.
  ValueId Restride(ValueId value, Shape shape, const Shape& strides, const Expr& offset);
  StepId LeaveOut(std::vector<ValueId> inputs, const std::vector<TensorType>& results);
  // Has `step` give `value` in place of its own one result, which has as many elements.
  void Redefine(ValueId value, StepId step);

  // The steps that follow come from this node of the request.
  void SetOrigin(int node) { origin_ = node; }

  // Fails unless `holds` at the model's dims. It is then a condition on all others.
  void Require(const Expr& holds, const absl::Status& error);
  void Require(const std::vector<DimCheck>& checks);
  // At the model's dims. Fails, and gives 0, if a dim has no size or the expr faults.
  int64_t SizeOf(const Expr& expr);
  void Fail(absl::Status error) { status_.Update(std::move(error)); }
  template <typename... Parts>
  void Bad(const Parts&... problem) {
    Fail(Malformed("", problem...));
  }
  bool ok() const { return status_.ok(); }
  // The first failure, which is then forgotten.
  absl::Status TakeStatus() { return std::exchange(status_, absl::OkStatus()); }

  const Value& operator[](ValueId id) const { return values_[id]; }
  const Step& step(StepId id) const { return steps_[id]; }
  Step& step(StepId id) { return steps_[id]; }
  int value_count() const { return static_cast<int>(values_.size()); }
  int step_count() const { return static_cast<int>(steps_.size()); }
  const std::vector<Expr>& conditions() const { return conditions_; }
  WorkBudget& budget() const { return budget_; }

  // Whether it is all of its base's elements in their order, so at most a reshape of that.
  bool IsWhole(ValueId id) const;

 private:
  const v1::Node* Intern(v1::Node node);
  StepId AddStep(Step step);
  ValueId AddValue(TensorType type, StepId step);

  Bindings dims_;
  WorkBudget& budget_;
  absl::node_hash_map<std::string, v1::Node> nodes_;
  // The first step with each node and inputs. An input is given by its `first_equal`.
  absl::flat_hash_map<std::pair<const v1::Node*, std::vector<ValueId>>, StepId> first_steps_;
  std::deque<Step> steps_;
  std::deque<Value> values_;
  std::vector<Expr> conditions_;
  absl::flat_hash_set<Expr> checked_;
  absl::Status status_;
  int origin_ = 0;
};

v1::Node NodeOf(absl::string_view op);

// Sets the `shape` and `dynamicDims` of a Node or a Tensor.
void WriteShape(const Shape& shape, v1::Node& node);
v1::Tensor TensorOf(absl::string_view name, const TensorType& type);

}  // namespace tilesmith::model
