// The ops that only a model has, in terms of those that kernels take. PlanModelRequest specifies
// them.
#pragma once

#include <optional>
#include <vector>

#include "core/model/model.h"
#include "core/model/term.h"

namespace tilesmith::model {

// Adds any node but an External one, and gives its results: one for each name that it has, or more.
// An input that is omitted is kNoValue. A fault sets the model's status.
std::vector<ValueId> AddNode(Model& model, const v1::Node& node, std::vector<ValueId> inputs);

// A composite node, once its attributes' names and its required inputs are checked.
struct Composite {
  bool Has(size_t input) const { return input < inputs.size() && inputs[input] != kNoValue; }
  Term In(size_t input) const { return {model, inputs[input]}; }
  std::optional<Term> Optional(size_t input) const {
    return Has(input) ? std::optional(In(input)) : std::nullopt;
  }
  // Fails the model, and gives no results.
  template <typename... Parts>
  std::vector<Term> Bad(const Parts&... problem) const {
    model.Bad(problem...);
    return {};
  }

  Model& model;
  const v1::Node& node;
  std::vector<ValueId> inputs;
};

// alpha * a b + addend, rounded once.
Term MultiplyAndAdd(const Term& a, const Term& b, double alpha, const std::optional<Term>& addend);

}  // namespace tilesmith::model
