"""Arithmetic, comparisons and logic, with PyTorch's type promotion."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from .._graph import Operand, Value, wide
from .registry import Site, lowers


def _promoted(site: Site, *operands: Operand) -> list[Value]:
    """The operands of one op, in the result's dtype if that gives what PyTorch's wider one does."""

    def is_exact(x: Operand) -> bool:
        if isinstance(x, Value):
            return x.dtype == site.dtype
        if not isinstance(x, (int, float)):
            return False
        return bool(torch.tensor(float(x), device="cpu").to(site.dtype).item() == x)

    dtype = site.dtype
    if dtype == torch.bool or (dtype.is_floating_point and not all(map(is_exact, operands))):
        dtype = wide(dtype)
    return [site.graph.operand(x, dtype) for x in operands]


def widened(site: Site, *operands: Operand) -> list[Value]:
    """The operands of several ops in a row, which must round only once."""
    dtype = wide(site.dtype) if site.dtype.is_floating_point else site.dtype
    return [site.graph.operand(x, torch.int32 if dtype == torch.bool else dtype) for x in operands]


def compared(site: Site, a: Operand, b: Operand) -> list[Value]:
    def example(x: Operand) -> Any:
        if isinstance(x, Value):
            return torch.empty([1] * min(x.rank, 1), dtype=x.dtype, device="meta")
        return x if isinstance(x, (int, float, complex)) else 0

    dtype = torch.result_type(example(a), example(b))
    return [site.graph.operand(x, torch.uint8 if dtype == torch.bool else dtype) for x in (a, b)]


def _one_op(op: str, **attributes: Any) -> Callable[..., Value]:
    def lower(site: Site, *operands: Operand) -> Value:
        first, *others = _promoted(site, *operands)
        return first.apply(op, *others, **attributes)

    return lower


def _comparison(op: str) -> Callable[..., Value]:
    def lower(site: Site, a: Operand, b: Operand) -> Value:
        left, right = compared(site, a, b)
        return left.apply(op, right)

    return lower


def _rounding(op: str) -> Callable[..., Value]:
    return lambda site, x: x.apply(op) if x.dtype.is_floating_point else x


def _logic(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda site, *operands: function(*(site.graph.operand(x, site.dtype) for x in operands))


def _sum(op: str) -> Callable[..., Value]:
    def lower(site: Site, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
        left, right = _promoted(site, a, b) if alpha == 1 else widened(site, a, b)
        return left.apply(op, right if alpha == 1 else right * alpha)

    return lower


def _ignoring_nan(op: str) -> Callable[..., Value]:
    def lower(site: Site, a: Value, b: Value) -> Value:
        a, b = _promoted(site, a, b)
        return _isnan(site, a).choose(b, _isnan(site, b).choose(a, a.apply(op, b)))

    return lower


for _op in ("Abs Neg Exp Log Sqrt Rsqrt Reciprocal Relu Sigmoid Tanh Erf Sin Cos Mul Silu Mish "
            "HardSwish").split():
    lowers(_op.lower())(_one_op(_op))
for _op in ("Floor", "Ceil", "Round"):
    lowers(_op.lower())(_rounding(_op))
for _name, _op in {"eq": "Equal", "ne": "NotEqual", "lt": "Less", "le": "LessOrEqual",
                   "gt": "Greater", "ge": "GreaterOrEqual"}.items():
    lowers(_name)(_comparison(_op))
lowers("add")(_sum("Add"))
lowers("sub")(_sum("Sub"))
lowers("maximum")(_one_op("Max"))
lowers("minimum")(_one_op("Min"))
lowers("fmax")(_ignoring_nan("Max"))
lowers("fmin")(_ignoring_nan("Min"))
lowers("fmod")(_one_op("Mod", fmod=True))
lowers("remainder")(_one_op("Mod"))
lowers("bitwise_left_shift", "__lshift__")(_one_op("BitShift", direction="LEFT"))
lowers("bitwise_right_shift", "__rshift__")(_one_op("BitShift", direction="RIGHT"))
lowers("bitwise_and", "logical_and")(_logic(operator.and_))
lowers("bitwise_or", "logical_or")(_logic(operator.or_))
lowers("bitwise_xor", "logical_xor")(_logic(operator.xor))
lowers("bitwise_not", "logical_not")(_logic(operator.invert))


@lowers("trunc")
def _trunc(site: Site, x: Value) -> Value:
    return (x < 0).choose(x.apply("Ceil"), x.apply("Floor")) if x.dtype.is_floating_point else x


@lowers("round.decimals")
def _round_decimals(site: Site, x: Value, decimals: int) -> Value:
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return (x.widened() / scale).apply("Round") * scale
    return (x.widened() * scale).apply("Round") / scale


@lowers("sign")
def _sign(site: Site, x: Value) -> Value:
    if x.dtype.is_floating_point:
        return x.apply("IsNaN").choose(0, x.apply("Sign"))
    return x if x.dtype == torch.bool else x.apply("Sign")


@lowers("div", "prims.div")
def _div(site: Site, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        left, right = _promoted(site, a, b)
        return left / right
    left, right = widened(site, a, b)
    if rounding_mode == "trunc":
        return _trunc(site, (left / right).to(site.dtype))
    # The remainder is exact, so the quotient cannot be rounded across a whole number.
    rest = left.apply("Mod", right, fmod=True)
    is_high = rest.apply("NotEqual", 0) & ((rest < 0) ^ (right < 0))
    if not site.dtype.is_floating_point:
        return left / right - is_high
    return right.equals(0).choose(left / right, ((left - rest) / right).apply("Round") - is_high)


@lowers("pow")
def _pow(site: Site, base: Operand, exponent: Operand) -> Value:
    (x,) = widened(site, base)
    if isinstance(exponent, (int, float)):
        if exponent == 0:
            return site.graph.full(site.shape, 1, site.dtype)
        if exponent in (1, 2, 3):
            return functools.reduce(operator.mul, [x] * int(exponent))
        if exponent in (-1, -2):
            return 1 / (x if exponent == -1 else x * x)
        if exponent in (0.5, -0.5):
            return x.apply("Sqrt" if exponent > 0 else "Rsqrt")
    return x.apply("Pow", exponent)


@lowers("clamp")
def _clamp(site: Site, x: Value, min: Operand = None, max: Operand = None) -> Value:
    x = x.to(torch.uint8 if site.dtype == torch.bool else site.dtype)
    x = x if min is None else x.apply("Max", min)
    return x if max is None else x.apply("Min", max)


@lowers("hardtanh")
def _hardtanh(site: Site, x: Value, min_val: Operand = -1, max_val: Operand = 1) -> Value:
    return _clamp(site, x, min_val, max_val)


@lowers("leaky_relu")
def _leaky_relu(site: Site, x: Value, negative_slope: float = 0.01) -> Value:
    return x.widened().apply("LeakyRelu", alpha=negative_slope)


@lowers("gelu")
def _gelu(site: Site, x: Value, approximate: str = "none") -> Value:
    return x.apply("Gelu", approximate=approximate == "tanh")


@lowers("where")
def _where(site: Site, condition: Value, a: Operand, b: Operand) -> Value:
    return condition.to(torch.bool).choose(site.graph.operand(a, site.dtype), b)


@lowers("isnan")
def _isnan(site: Site, x: Value) -> Value:
    if x.dtype.is_floating_point:
        return x.apply("IsNaN")
    return site.graph.full(x.shape, False, torch.bool)


@lowers("isinf")
def _isinf(site: Site, x: Value) -> Value:
    if x.dtype.is_floating_point:
        return abs(x).equals(math.inf)
    return site.graph.full(x.shape, False, torch.bool)


@lowers("signbit")
def signbit(site: Site, x: Value) -> Value:
    """Only its reciprocal tells -0 from 0. No op shows the sign of a NaN."""
    x = x.widened()
    return (x < 0) | (1 / x < 0) if x.dtype.is_floating_point else x < 0
