"""Symbolic sizes, and what one lowering of a graph assumes about them."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import sympy
from torch.utils._sympy.value_ranges import bound_sympy

# An int, or a SymPy expression of PyTorch's symbols.
Size: TypeAlias = Any
Shape: TypeAlias = tuple[Size, ...]
# A value for each symbol.
Binding: TypeAlias = Mapping[Any, int]

_INFIX = {"Add": " + ", "Mul": " * ", "FloorDiv": " / ", "CleanDiv": " / ", "Mod": " % ",
          "PythonMod": " % "}
# A tiling function serves sizes up to at least this, and to 16 times those of the first call.
_LEAST_RANGE = 1024
_HEADROOM = 16


def substitute(size: Size, binding: Binding) -> Size:
    """An int, if that leaves no symbols."""
    if not isinstance(size, sympy.Basic):
        return size
    size = size.xreplace({s: sympy.Integer(binding[s]) for s in size.free_symbols if s in binding})
    return int(size) if getattr(size, "is_Integer", False) else size


def substitute_all(sizes: Shape, binding: Binding) -> Shape:
    return tuple(substitute(size, binding) for size in sizes)


class MustBeStatic(Exception):
    """Lowering has to start again, with the symbols of a size fixed at their present values."""


class Dims:
    """The lowering serves each call whose symbols `admits` accepts; another is lowered anew."""

    def __init__(self, bounds: Mapping[Any, Any], binding: Binding) -> None:
        """`bounds` has PyTorch's ValueRanges for each symbol, and `binding` the present call."""
        self._bounds = bounds
        self._binding = binding
        self._names = {symbol: f"d{place}" for place, symbol in enumerate(binding)}
        self._assumptions: list[Any] = []
        # A Python int is a symbol too, and may be negative, which a dim may not.
        self.fixed = {symbol: value for symbol, value in binding.items() if value < 0}

    def present(self, size: Size) -> int:
        """For choices that are right at any size, whichever way they fall."""
        return int(substitute(size, self._binding))

    def static(self, size: Size) -> int:
        size = substitute(size, self.fixed)
        if isinstance(size, int):
            return size
        self.fixed.update({symbol: self._binding[symbol] for symbol in size.free_symbols})
        raise MustBeStatic

    def less(self, a: Size, b: Size) -> bool:
        """Whether a < b now. If that could change, the lowering assumes that it does not."""
        gap = b - a
        answer = self.present(gap) > 0
        if not isinstance(gap, int):
            bounds = bound_sympy(gap, dict(self._bounds))
            if bounds.lower <= 0 < bounds.upper:
                self._assumptions.append(gap > 0 if answer else gap <= 0)
        return answer

    def text(self, size: Size) -> str:
        """As an expr of the API."""
        size = substitute(size, self.fixed)
        if isinstance(size, int):
            return str(size)
        if size.is_Symbol:
            return self._names[size]
        kind, terms = type(size).__name__, size.args
        if kind in ("Pow", "PowByNatural") and terms[1].is_Integer and terms[1] > 0:
            kind, terms = "Mul", [terms[0]] * int(terms[1])
        if kind not in (*_INFIX, "Min", "Max") or not all(term.is_integer for term in terms):
            return str(self.static(size))
        # The API divides no negative number in a size.
        if _INFIX.get(kind) in (" / ", " % ") and min(map(self.present, terms)) < 0:
            return str(self.static(size))
        if kind not in _INFIX:
            return f"{kind.lower()}({', '.join(map(self.text, terms))})"
        return _INFIX[kind].join(
            self.text(term) if term.is_Atom else f"({self.text(term)})" for term in terms
        )

    def named(self, binding: Binding) -> dict[str, int]:
        return {self._names[s]: value for s, value in binding.items() if s not in self.fixed}

    def ranges(self) -> dict[str, dict[str, int]]:
        """What to ask tiling functions for."""
        ranges = {}
        for symbol, value in self._binding.items():
            bounds = self._bounds[symbol]
            room = max(_LEAST_RANGE, _HEADROOM << (value - 1).bit_length())
            ranges[self._names[symbol]] = {
                "min": min(value, int(max(bounds.lower, 0))),
                "max": max(value, int(min(bounds.upper, room))),
            }
        return ranges

    def admits(self, binding: Binding) -> bool:
        ranges = self.ranges()
        return (
            all(binding[symbol] == value for symbol, value in self.fixed.items())
            and all(ranges[name]["min"] <= value <= ranges[name]["max"]
                    for name, value in self.named(binding).items())
            and all(substitute(assumption, binding) for assumption in self._assumptions)
        )
