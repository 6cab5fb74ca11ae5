"""StableHLO's elementwise operations, with XLA's results where machine instructions have none."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from jvec._kernel import elementary
from jvec._kernel.errors import Unsupported
from jvec._kernel.graph import DType
from jvec._kernel.stablehlo import ANY_LANE
from jvec._kernel.tensor import BOOL, Tensor, stack

_ON_BOOLS = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}


def plain_name(op: str, dtype: DType) -> str:
    return _ON_BOOLS.get(op, op) if dtype == BOOL else op


def _plain(op: str) -> Callable[..., Tensor]:
    return lambda x, *others: x.apply(plain_name(op, x.dtype), *others)


def is_zero(x: Tensor) -> bool:
    """Whether it is a constant of zeros alone. XLA never adds one, so -0 stays -0."""
    return (values := x.values()) is not None and not values.any()


def _add(x: Tensor, y: Tensor) -> Tensor:
    x, y = (y, x) if is_zero(x) else (x, y)
    return x if is_zero(y) and x.shape == y.shape else _plain("add")(x, y)


def _is_undefined(x: Tensor, y: Tensor) -> Tensor:
    """Whether `x / y` would trap: by zero, or the lowest integer by -1."""
    if x.dtype.kind == "u":
        return y.equals(0)
    return y.equals(0) | (y.equals(-1) & x.equals(np.iinfo(x.dtype).min))


def _divide(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "f":
        # XLA multiplies by a constant's reciprocal, and `floor(x / 0.1)` can tell.
        return x / y if y.values() is None or x.values() is not None else x * (1 / y)
    return y.equals(0).where(~x.like(0), x / _is_undefined(x, y).where(1, y))


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "f":
        return elementary.function("fmod", x, y)
    return y.equals(0).where(x, x.apply("remainder", _is_undefined(x, y).where(1, y)))


def _shift(op: str) -> Callable[[Tensor, Tensor], Tensor]:
    def shift(x: Tensor, distance: Tensor) -> Tensor:
        last, unsigned = 8 * x.dtype.itemsize - 1, distance.bitcast(f"u{x.dtype.itemsize}")
        if op == "shift_right_arithmetic":
            return x.apply(op, unsigned.apply("minimum", last).bitcast(x.dtype))
        return (unsigned <= last).where(x.apply(op, distance), 0)

    return shift


def _abs(x: Tensor) -> Tensor:
    return x.apply("abs") if x.dtype.kind == "f" else (x < 0).where(-x, x)


def _sign(x: Tensor) -> Tensor:
    if x.dtype.kind == "f":
        return (x.apply("abs") > 0).where(x.like(1).apply("copysign", x), x * 0)
    return x.clip(-(x.dtype.kind == "i"), 1)


def _round_away_from_zero(x: Tensor) -> Tensor:
    size = x.apply("abs")
    whole = size.apply("floor")
    return (size - whole >= 0.5).where(whole + 1, whole).apply("copysign", x)


def _power(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        raise Unsupported("`power` of integers is not supported")
    exponents = y.values()
    if exponents is not None and (exponents == 2).all():
        return x * x
    return elementary.function("pow", x, y)


def compare(direction: str, is_total: bool, x: Tensor, y: Tensor) -> Tensor:
    if is_total and x.dtype.kind == "f":
        x, y = _in_total_order(x), _in_total_order(y)
    methods = {"EQ": x.equals, "NE": x.differs, "LT": x.__lt__, "LE": x.__le__}
    return (methods | {"GT": x.__gt__, "GE": x.__ge__})[direction](y)


def _in_total_order(x: Tensor) -> Tensor:
    """Integers that order floats from -NaN to NaN, with -0 below 0."""
    bits = x.bitcast(f"i{x.dtype.itemsize}")
    return (bits < 0).where(bits ^ np.iinfo(bits.dtype).max, bits)


def convert(x: Tensor, dtype: DType) -> Tensor:
    """Floats saturate at an integer type's limits, and NaN becomes 0."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.convert(dtype)
    limits = np.iinfo(dtype)
    result = (x > float(limits.min)).where(x.convert(dtype), limits.min)
    return x.equals(x).where((x >= float(limits.max + 1)).where(limits.max, result), 0)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    """Between widths, the narrow side has a last axis of parts, the lowest first."""
    if BOOL in (x.dtype, dtype) and x.dtype != dtype:
        raise Unsupported("`bitcast_convert` of booleans is not supported")
    words, unsigned = x.bitcast(f"u{x.dtype.itemsize}"), f"u{dtype.itemsize}"
    if x.dtype.itemsize == dtype.itemsize:
        return x.bitcast(dtype)
    if x.dtype.itemsize > dtype.itemsize:
        shifts = range(0, 8 * x.dtype.itemsize, 8 * dtype.itemsize)
        parts = [words.apply("shift_right_logical", shift).convert(unsigned) for shift in shifts]
        return stack(parts, -1).bitcast(dtype)
    shifts = range(0, 8 * dtype.itemsize, 8 * x.dtype.itemsize)
    parts = [words[..., i].convert(unsigned) << shift for i, shift in enumerate(shifts)]
    return functools.reduce(operator.or_, parts).bitcast(dtype)


_SAME_NAME = "subtract multiply maximum minimum and or xor sqrt floor ceil"
_IN_THE_LIBRARY = {
    "atan2": "atan2",
    "cbrt": "cbrt",
    "cosine": "cos",
    "cpu_lgamma_ffi": "lgamma",  # newer JAX's own call
    "exp2": "exp2",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log": "log",
    "log2": "log2",
    "log_plus_one": "log1p",
    "sine": "sin",
    "tan": "tan",
    "tanh": "tanh",
}

# The operations that have no attributes.
RULES: dict[str, Callable[..., Tensor]] = {
    **{op: _plain(op) for op in (*_SAME_NAME.split(), "popcnt", "count_leading_zeros")},
    **{op: functools.partial(elementary.function, name) for op, name in _IN_THE_LIBRARY.items()},
    **{op: _shift(op) for op in ("shift_left", "shift_right_logical", "shift_right_arithmetic")},
    ANY_LANE: _plain("any_lane"),
    "abs": _abs,
    "add": _add,
    "clamp": lambda low, x, high: x.clip(low, high),
    "divide": _divide,
    "is_finite": lambda x: x.apply("abs") < np.inf,
    "logistic": lambda x: 1 / (elementary.function("exp", -x) + 1),
    "negate": Tensor.__neg__,
    "not": Tensor.__invert__,
    "power": _power,
    "remainder": _remainder,
    "round_nearest_afz": _round_away_from_zero,
    "round_nearest_even": _plain("round"),
    "rsqrt": lambda x: 1 / x.apply("sqrt"),
    "select": Tensor.where,
    "sign": _sign,
}
