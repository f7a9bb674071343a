#pragma once

namespace tilesmith {

// For std::visit: one lambda for each alternative, so that a forgotten one fails to compile.
template <typename... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <typename... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace tilesmith
