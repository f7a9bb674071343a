// The calls that fold along an axis, and what their prices share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/target/call.h"
#include "core/target/instructions.h"
#include "core/target/tally.h"
#include "core/target/target.h"

namespace tilesmith {

// In one row of a TopK call, with those that are held.
// A list that MrgSort takes has at most 4,095 records, and ours have 32 times a power of four.
inline constexpr int64_t kMaxTopKCandidates = 8192;

enum class FoldKind : uint8_t { kSum, kProduct, kMax, kMin };

std::optional<Implementation> ImplementReduction(const Target& target, const Call& call,
                                                 FoldKind fold);
std::optional<Implementation> ImplementArgMax(const Target& target, const Call& call);
std::optional<Implementation> ImplementCumSum(const Target& target, const Call& call);
std::optional<Implementation> ImplementTopK(const Target& target, const Call& call);

// The device type that folds two arrays lane by lane.
struct Folder {
  Expr ScratchFor(const Expr& count) const;
  // How many times a fold of `count` elements pays its cost of issue.
  Expr IssuesFor(const Expr& count) const;

  FoldKind fold;
  DType dtype;
  std::string type;
  Rate rate;
  // If it is no instruction: the elementwise call that it makes, on "count" elements.
  std::optional<Implementation> function;
};

// It notes in `price` if the fold needs the library's UB.
std::optional<Folder> FolderFor(const Target& target, FoldKind fold, DType dtype, CallPrice& price);
Literal IdentityOf(const Folder& folder);

// A reduction's box as [rows, layers, columns]. Along rows it keeps the first axis, and across
// them, where there is one layer, the last.
struct ReducedBox {
  bool is_along_rows = true;
  Expr rows = 1;
  Expr layers = 1;
  Expr columns = 1;
  Expr pitch;
  Expr layer_stride;
};

// Nothing if `input` has none of a reduction's forms.
std::optional<ReducedBox> ReducedBoxOf(const Call& call, const View& input);

// Prices ReduceRows, ReduceRowsInPairs or ReduceColumns, whichever suits.
struct ReductionChoice {
  std::string function;
  Expr scratch_bytes;
};
ReductionChoice PriceReduction(const Tally& tally, const Folder& folder, const ReducedBox& box,
                               bool accumulate);

inline Verbatim BoolArgument(bool value) { return {value ? "true" : "false"}; }

}  // namespace tilesmith
