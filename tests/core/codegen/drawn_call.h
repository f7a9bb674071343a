// Builds random calls together with the bytes that they should leave, and checks them.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/target/call.h"
#include "tests/core/codegen/call_runner.h"

namespace tilesmith {

class DrawnCall {
 public:
  explicit DrawnCall(uint64_t seed) : random_(seed), is_symbolic_(seed % 2 == 1) {}

  int64_t Between(int64_t least, int64_t most);
  bool OneIn(int64_t cases) { return Between(1, cases) == 1; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }
  // From 1 to `most`. Small numbers and powers of two are likelier.
  int64_t Length(int64_t most);

  // In every other call, most sizes are symbols, so that the target cannot see their values.
  Expr Size(int64_t value);
  int64_t Value(const Expr& expr) const { return ValueOf(expr, test.symbols); }
  std::vector<int64_t> Offsets(const View& view) const {
    return OffsetsIn(view, test.call.extents, test.symbols);
  }

  // Gives `view` a tile of random bytes that just holds `extents` and `more` elements after them.
  View AddTile(View view, const ExprList& extents, int64_t more = 0);
  // An element's bits before the call.
  uint64_t Get(const View& view, int64_t offset) const;
  void Set(const View& view, int64_t offset, uint64_t bits);
  void Expect(const View& view, int64_t offset, uint64_t bits);

  CallCase test;
  std::vector<std::string> expected;
  // Whether floats that are equal, or both NaN, match although their bits differ.
  bool compares_values = false;
  bool checks_price = true;

 private:
  std::mt19937_64 random_;
  bool is_symbolic_;
};

// The strides of a box whose axes from `row_axis` on are dense, and whose rows start on blocks.
ExprList PaddedStrides(const ExprList& extents, DType dtype, size_t row_axis);

// Draws `count` calls, and runs them on the 910B and on the 950. Each must leave exactly the
// expected bytes, and be priced within 20% of the emulator's cycles. Returns the 910B's results.
std::vector<CallResult> CheckDrawnCalls(int count, const std::function<void(DrawnCall&)>& draw,
                                        std::initializer_list<const char*> socs = {
                                            "Ascend910B2", "Ascend950PR_9599"});

}  // namespace tilesmith
