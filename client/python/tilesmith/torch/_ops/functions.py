"""Functions that no kernel has, in terms of those that it does.

Each is written so that it keeps its relative accuracy near 0, and overflows no sooner than it must.
"""

import math
from collections.abc import Callable, Sequence

import torch

from .._graph import Operand, Value
from .pointwise import signbit, widened
from .registry import Site, lowers

# Above this, x * x + 1 is x * x in float32.
_LARGE = 2.0**20


def _series(x: Value, coefficients: Sequence[float]) -> Value:
    """The sum of coefficients[i] * x ** i."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        total = (total + coefficient) * x
    return total + coefficients[0]


def _odd(x: Value, of_magnitude: Value) -> Value:
    return (x < 0).choose(-of_magnitude, of_magnitude)


def _expm1(x: Value) -> Value:
    near_zero = x * _series(x, [1 / math.factorial(n) for n in range(1, 9)])
    return (abs(x) < 0.5).choose(near_zero, x.apply("Exp") - 1)


def _log1p(x: Value) -> Value:
    # log(1 + x) is 2 atanh(t).
    t = x / (x + 2)
    near_zero = t * _series(t * t, [2 / n for n in range(1, 17, 2)])
    return (abs(x) < 0.5).choose(near_zero, (x + 1).apply("Log"))


def _half_exp(x: Value) -> Value:
    root = (abs(x) * 0.5).apply("Exp")
    return root * 0.5 * root


def _cosh(x: Value) -> Value:
    half = _half_exp(x)
    return half + 0.25 / half


def _sinh(x: Value) -> Value:
    half = _half_exp(x)
    near_zero = x * _series(x * x, [1 / math.factorial(n) for n in range(1, 13, 2)])
    return (abs(x) < 1).choose(near_zero, _odd(x, half - 0.25 / half))


def _asinh(x: Value) -> Value:
    size, square = abs(x), x * x
    small = _log1p(size + square / ((square + 1).apply("Sqrt") + 1))
    return _odd(x, (size > _LARGE).choose(size.apply("Log") + math.log(2), small))


def _acosh(x: Value) -> Value:
    small = _log1p(x - 1 + (x - 1).apply("Sqrt") * (x + 1).apply("Sqrt"))
    return (x > _LARGE).choose(x.apply("Log") + math.log(2), small)


def _atanh(x: Value) -> Value:
    return (_log1p(x) - _log1p(-x)) * 0.5


def _tan(x: Value) -> Value:
    """Near a pole, the quotient would magnify the absolute error of Cos."""
    quarters = (x * (2 / math.pi)).apply("Round")
    rest, missing = x, math.pi / 2
    # These parts of pi / 2 have so few bits that their products with `quarters` are exact.
    for unit in (2.0**-10, 2.0**-22, 2.0**-34):
        part = round(missing / unit) * unit
        rest, missing = rest - quarters * part, missing - part
    rest -= quarters * missing
    square = rest * rest
    sine = rest * _series(square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(5)])
    cosine = _series(square, [(-1) ** n / math.factorial(2 * n) for n in range(6)])
    is_even = (quarters * 0.5).apply("Floor").equals(quarters * 0.5)
    near = is_even.choose(sine / cosine, -cosine / sine)
    return (abs(quarters) < 2**12).choose(near, x.apply("Sin") / x.apply("Cos"))


def _atan(x: Value) -> Value:
    is_steep = abs(x) > 1
    slope = is_steep.choose(1 / abs(x), abs(x))
    # The tangent of half the angle is at most 0.42, where the series converges quickly.
    t = slope / ((slope * slope + 1).apply("Sqrt") + 1)
    angle = t * _series(t * t, [(-1) ** n * 2 / (2 * n + 1) for n in range(9)])
    return _odd(x, is_steep.choose(math.pi / 2 - angle, angle))


def _asin(x: Value) -> Value:
    return _atan(x / ((1 - x) * (x + 1)).apply("Sqrt"))


def _acos(x: Value) -> Value:
    return _atan(((1 - x) / (x + 1)).apply("Sqrt")) * 2


def _in_float32(function: Callable[[Value], Value]) -> Callable[..., Value]:
    return lambda site, x: function(x.to(torch.float32))


_FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    "expm1": _expm1, "log1p": _log1p, "cosh": _cosh, "sinh": _sinh, "asinh": _asinh,
    "acosh": _acosh, "atanh": _atanh, "atan": _atan, "asin": _asin, "acos": _acos, "tan": _tan,
    "log2": lambda x: x.apply("Log") / math.log(2),
    "log10": lambda x: x.apply("Log") / math.log(10),
    "exp2": lambda x: x.graph.operand(2, x.dtype).apply("Pow", x),
}
for _name, _function in _FUNCTIONS.items():
    lowers(_name)(_in_float32(_function))


@lowers("atan2")
def _atan2(site: Site, a: Operand, b: Operand) -> Value:
    y, x = widened(site, a, b)
    # The quotient of two zeros or of two infinities would be NaN.
    slope = abs(y).equals(abs(x)).choose((abs(y) > 0).to(y.dtype), abs(y / x))
    angle = _atan(slope)
    angle = signbit(site, x).choose(math.pi - angle, angle)
    return signbit(site, y).choose(-angle, angle)


@lowers("copysign")
def _copysign(site: Site, a: Operand, b: Operand) -> Value:
    size, sign = widened(site, a, b)
    return signbit(site, sign).choose(-abs(size), abs(size))


@lowers("hypot")
def _hypot(site: Site, a: Operand, b: Operand) -> Value:
    x, y = (abs(each) for each in widened(site, a, b))
    long, short = x.apply("Max", y), x.apply("Min", y)
    ratio = long.equals(0).choose(0, short / long)
    length = long * (ratio * ratio + 1).apply("Sqrt")
    return (x.equals(math.inf) | y.equals(math.inf)).choose(math.inf, length)


@lowers("elu")
def _elu(site: Site, x: Value, alpha: Operand = 1, scale: Operand = 1,
         input_scale: Operand = 1) -> Value:
    x = x.widened()
    return (x > 0).choose(x, _expm1(x * input_scale) * alpha) * scale
