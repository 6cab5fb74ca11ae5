"""Elementary functions. In float32 the common ones are polynomials, within 4 units in the last
place. The rest, and float64, call the C library for each lane.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from jvec._kernel.dtypes import DType
from jvec._kernel.ops import CFunction, Op
from jvec._kernel.tensor import Tensor, apply

# Adding this rounds a float32 below 2**22 to an integer, which its low bits then hold.
_ROUNDER = 1.5 * 2**23
_HALF_PI = Fraction("1.570796326794896619231321691639751")  # three parts outdo a double
_LARGE_ANGLE = 1e5  # rad; beyond it, three parts of pi are too few


def library(name: CFunction, *arguments: Tensor) -> Tensor:
    always = Tensor.constant(arguments[0].graph, np.array(True))
    return _library_where(always, arguments[0], name, *arguments)


def _library_where(mask: Tensor, fallback: Tensor, name: CFunction, *arguments: Tensor) -> Tensor:
    return apply(Op.LIBRARY, fallback.dtype, mask, fallback, *arguments, payload=name)


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.apply(Op.FMA, x, coefficient)
    return total


def _reduce(x: Tensor, period: Fraction, parts: int) -> tuple[Tensor, Tensor]:
    """`n, r` such that `x = n * period + r`. The period is subtracted in float32 `parts`."""
    shifted = x.apply(Op.FMA, float(1 / period), _ROUNDER)
    count = shifted - _ROUNDER
    for _ in range(parts):
        part = float(np.float32(float(period)))
        x, period = count.apply(Op.FMA, -part, x), period - Fraction(part)
    return shifted.bitcast(DType.INT32) - np.float32(_ROUNDER).view(np.int32), x


def _small_expm1(x: Tensor) -> Tensor:
    """For `abs(x)` up to 0.5."""
    return (x * x).apply(Op.FMA, _polynomial(x, [1 / math.factorial(n) for n in range(2, 9)]), x)


def _exp(x: Tensor) -> Tensor:
    exponent, rest = _reduce(x.clip(-104, 89), Fraction(math.log(2)), 2)
    result, half = _small_expm1(rest) + 1, exponent >> 1
    for power in (half, exponent - half):  # in one go, the factor could overflow
        result *= ((power + 127) << 23).bitcast(DType.FLOAT32)
    return result


def _expm1(x: Tensor) -> Tensor:
    return (x.apply(Op.ABS) < 0.5).where(_small_expm1(x), _exp(x) - 1).apply(Op.COPYSIGN, x)


def _tanh(x: Tensor) -> Tensor:
    growth = _expm1(2 * x.apply(Op.ABS).apply(Op.MINIMUM, 10))
    return (growth / (growth + 2)).apply(Op.COPYSIGN, x)


def _log(x: Tensor) -> Tensor:
    """`x = 2**n * (1 + f)` with `1 + f` within a factor of sqrt 2 of 1. Then `2 atanh(z)`."""
    offset = np.float32(0.5**0.5).view(np.int32)
    bits = x.bitcast(DType.INT32) - offset
    f = ((bits & (2**23 - 1)) + offset).bitcast(DType.FLOAT32) - 1
    z = f / (f + 2)
    tail = (z * z).apply(Op.FMA, _polynomial(z * z, [2 / 3, 2 / 5, 2 / 7, 2 / 9]), -f)
    result = (
        (bits >> 23).convert(DType.FLOAT32).apply(Op.FMA, math.log(2), z.apply(Op.FMA, tail, f))
    )
    special = x.equals(0).where(-np.inf, (x > 0).where(x, np.nan))
    return ((x > 0) & (x < np.inf)).where(result, special)


def _log1p(x: Tensor) -> Tensor:
    total = x + 1
    lost = (x - (total - 1)) / total  # what rounding the sum took from the logarithm
    result = _log(total) + ((total > 0) & (total < np.inf)).where(lost, 0)
    return result.apply(Op.COPYSIGN, x)


def _sine(name: CFunction, quarter_turns: int) -> Callable[[Tensor], Tensor]:
    def function(x: Tensor) -> Tensor:
        quadrant, rest = _reduce(x, _HALF_PI, 3)
        quadrant, square = quadrant + quarter_turns, rest * rest
        terms = [(-1) ** (n // 2) / math.factorial(n) for n in range(11)]
        sine = (square * rest).apply(Op.FMA, _polynomial(square, terms[3::2]), rest)
        result = (quadrant & 1).equals(0).where(sine, _polynomial(square, terms[::2]))
        result = (quadrant & 2).equals(0).where(result, -result)
        if name is CFunction.SIN:  # the polynomial loses the sign of zero
            result = x.equals(0).where(x, result)
        return _library_where(x.apply(Op.ABS) > _LARGE_ANGLE, result, name, x)

    return function


def _fmod(x: Tensor, y: Tensor) -> Tensor:
    """Exact in float64, while the quotient is small."""
    wide_x, wide_y = x.apply(Op.ABS).convert(DType.FLOAT64), y.apply(Op.ABS).convert(DType.FLOAT64)
    quotient = (wide_x / wide_y).apply(Op.FLOOR)
    result = (-quotient).apply(Op.FMA, wide_y, wide_x).convert(DType.FLOAT32).apply(Op.COPYSIGN, x)
    return _library_where(~((quotient < 2**24) & (wide_y < np.inf)), result, CFunction.FMOD, x, y)


_FLOAT32: dict[CFunction, Callable[..., Tensor]] = {
    CFunction.COS: _sine(CFunction.COS, 1),
    CFunction.EXP: _exp,
    CFunction.EXPM1: _expm1,
    CFunction.FMOD: _fmod,
    CFunction.LOG: _log,
    CFunction.LOG1P: _log1p,
    CFunction.SIN: _sine(CFunction.SIN, 0),
    CFunction.TANH: _tanh,
}


def function(name: CFunction, *arguments: Tensor) -> Tensor:
    """The C library's function of this name."""
    if arguments[0].dtype is DType.FLOAT32 and name in _FLOAT32:
        return _FLOAT32[name](*arguments)
    return library(name, *arguments)
