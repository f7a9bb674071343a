#include "core/codegen/call_text.h"

#include <array>
#include <charconv>
#include <cmath>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/overloaded.h"
#include "core/expr/text.h"

namespace tilesmith {
namespace {

// Device code has no double, and no <cmath> to name infinity or NaN.
std::string FloatText(float value) {
  if (std::isnan(value)) return "__builtin_nanf(\"\")";
  if (std::isinf(value)) return value < 0 ? "-__builtin_inff()" : "__builtin_inff()";
  std::array<char, 32> digits{};
  const std::string text(digits.data(),
                         std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
  return text + (text.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

std::string ViewText(const View& view, const TileVariable& tile) {
  std::string text = tile.name;
  if (DeviceTypeName(view.dtype) != DeviceTypeName(tile.dtype))
    absl::StrAppend(&text, ".ReinterpretCast<", DeviceTypeName(view.dtype), ">()");
  return view.offset.Is(0) ? text : absl::StrCat(text, "[", ToString(view.offset), "]");
}

}  // namespace

std::string DeviceTypeName(DType dtype) {
  if (dtype == DType::kFloat16) return "half";
  if (dtype == DType::kFloat32) return "float";
  return absl::StrCat(NameOf(dtype == DType::kBool ? DType::kUint8 : dtype), "_t");
}

std::string LiteralText(const Literal& literal) {
  const auto& [real, integer] = literal.value;
  const std::string type = DeviceTypeName(literal.dtype);
  if (!IsFloat(literal.dtype))
    return absl::StrCat("static_cast<", type, ">(", ToString(integer.value_or(0)), ")");
  std::string value = integer && !integer->constant()
                          ? absl::StrCat("static_cast<float>(", ToString(*integer), ")")
                          : FloatText(integer ? static_cast<float>(*integer->constant())
                                              : static_cast<float>(real));
  if (literal.dtype == DType::kFloat32) return value;
  return absl::StrCat("static_cast<", type, ">(", value, ")");
}

std::string CallText(const Implementation& implementation,
                     absl::FunctionRef<TileVariable(TileId)> variable_of,
                     absl::string_view scratch) {
  const auto append_expr = [](std::string* out, const Expr& expr) { *out += ToString(expr); };
  const Overloaded text_of = {
      [&](const View& view) { return ViewText(view, variable_of(view.tile)); },
      [](const Literal& literal) { return LiteralText(literal); },
      [](const Expr& expr) { return ToString(expr); },
      [&](const ExprList& list) { return "{" + absl::StrJoin(list, ", ", append_expr) + "}"; },
      [&](ScratchArgument) { return std::string(scratch); },
      [](const Verbatim& verbatim) { return verbatim.text; }};
  std::vector<std::string> arguments;
  arguments.reserve(implementation.arguments.size());
  for (const Argument& argument : implementation.arguments)
    arguments.push_back(std::visit(text_of, argument));
  return absl::StrCat(implementation.function, "(", absl::StrJoin(arguments, ", "), ");");
}

}  // namespace tilesmith
