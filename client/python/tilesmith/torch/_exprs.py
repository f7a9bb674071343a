"""Evaluates the API's exprs, which kernel.proto defines."""

import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

_Formula = Callable[[Mapping[str, int]], int]

_FUNCTIONS: dict[str, Callable[..., int]] = {
    "min": min,
    "max": max,
    "ceildiv": lambda a, b: -(-a // b),
    "align": lambda a, b: -(-a // b) * b,
}
# From the loosest to the tightest. && and || are apart, since they skip their right side.
_LEVELS: list[dict[str, Any]] = [
    {"||": None},
    {"&&": None},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.floordiv, "%": operator.mod},
]


def evaluate(expr: str, dims: Mapping[str, int]) -> int:
    return _parse(expr)(dims)


@functools.lru_cache(maxsize=4096)
def _parse(expr: str) -> _Formula:
    # Reversed, so that the next token is the last. The empty one ends them.
    tokens = ["", *reversed(re.findall(r"\w+|[<>=!]=|&&|\|\||\S", expr))]
    formula = _choice(tokens)
    _expect(tokens, "")
    return formula


def _expect(tokens: list[str], token: str) -> None:
    if (found := tokens.pop()) != token:
        raise ValueError(f"an expr has {found!r} in place of {token!r}")


def _choice(tokens: list[str]) -> _Formula:
    condition = _binary(tokens, 0)
    if tokens[-1] != "?":
        return condition
    tokens.pop()
    chosen = _choice(tokens)
    _expect(tokens, ":")
    other = _choice(tokens)
    return lambda dims: chosen(dims) if condition(dims) else other(dims)


def _binary(tokens: list[str], level: int) -> _Formula:
    if level == len(_LEVELS):
        return _unary(tokens)
    formula = _binary(tokens, level + 1)
    while tokens[-1] in _LEVELS[level]:
        formula = _joined(level, tokens.pop(), formula, _binary(tokens, level + 1))
    return formula


def _joined(level: int, symbol: str, left: _Formula, right: _Formula) -> _Formula:
    if symbol == "||":
        return lambda dims: int(bool(left(dims) or right(dims)))
    if symbol == "&&":
        return lambda dims: int(bool(left(dims) and right(dims)))
    return lambda dims: int(_LEVELS[level][symbol](left(dims), right(dims)))


def _unary(tokens: list[str]) -> _Formula:
    token = tokens.pop()
    if token in ("-", "!"):
        operand = _unary(tokens)
        return lambda dims: -operand(dims) if token == "-" else int(not operand(dims))
    if token == "(":
        inner = _choice(tokens)
        _expect(tokens, ")")
        return inner
    if token.isdigit():
        return lambda dims: int(token)
    if tokens[-1] != "(":
        return lambda dims: dims[token]
    arguments: list[_Formula] = []
    while tokens.pop() != ")":
        arguments.append(_choice(tokens))
    return lambda dims: _FUNCTIONS[token](*(argument(dims) for argument in arguments))
