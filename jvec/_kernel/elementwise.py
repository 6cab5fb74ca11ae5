"""StableHLO's elementwise operations, with XLA's results where machine instructions have none."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from jvec._kernel import elementary, halves
from jvec._kernel.dtypes import BOOL, INTEGERS, DType
from jvec._kernel.errors import Unsupported
from jvec._kernel.ops import CFunction, Op
from jvec._kernel.stablehlo import ANY_LANE
from jvec._kernel.tensor import Tensor, stack

_ON_BOOLS = {Op.ADD: Op.OR, Op.MAXIMUM: Op.OR, Op.MULTIPLY: Op.AND, Op.MINIMUM: Op.AND}


def for_dtype(op: Op, dtype: DType) -> Op:
    """StableHLO's arithmetic on booleans is logic."""
    return _ON_BOOLS.get(op, op) if dtype is BOOL else op


def _plain(op: Op) -> Callable[..., Tensor]:
    return lambda x, *others: x.apply(for_dtype(op, x.dtype), *others)


def is_zero(x: Tensor) -> bool:
    """Whether it is a constant of zeros alone. XLA never adds one, so -0 stays -0."""
    return (values := x.values()) is not None and not values.any()


def _add(x: Tensor, y: Tensor) -> Tensor:
    x, y = (y, x) if is_zero(x) else (x, y)
    return x if is_zero(y) and x.shape == y.shape else _plain(Op.ADD)(x, y)


def _is_undefined(x: Tensor, y: Tensor) -> Tensor:
    """Whether `x / y` would trap: by zero, or the lowest integer by -1."""
    if x.dtype.is_unsigned:
        return y.equals(0)
    return y.equals(0) | (y.equals(-1) & x.equals(np.iinfo(x.dtype.numpy).min))


def _divide(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.is_float:
        # XLA multiplies by a constant's reciprocal, and `floor(x / 0.1)` can tell.
        return x / y if y.values() is None or x.values() is not None else x * (1 / y)
    return y.equals(0).where(~x.like(0), x / _is_undefined(x, y).where(1, y))


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.is_float:
        return elementary.function(CFunction.FMOD, x, y)
    return y.equals(0).where(x, x.apply(Op.REMAINDER, _is_undefined(x, y).where(1, y)))


def _shift(op: Op) -> Callable[[Tensor, Tensor], Tensor]:
    def shift(x: Tensor, distance: Tensor) -> Tensor:
        last, unsigned = 8 * x.dtype.itemsize - 1, distance.bitcast(x.dtype.unsigned)
        if op is Op.SHIFT_RIGHT_ARITHMETIC:
            return x.apply(op, unsigned.apply(Op.MINIMUM, last).bitcast(x.dtype))
        return (unsigned <= last).where(x.apply(op, distance), 0)

    return shift


def _abs(x: Tensor) -> Tensor:
    return x.apply(Op.ABS) if x.dtype.is_float else (x < 0).where(-x, x)


def _sign(x: Tensor) -> Tensor:
    if x.dtype.is_float:
        return (x.apply(Op.ABS) > 0).where(x.like(1).apply(Op.COPYSIGN, x), x * 0)
    return x.clip(-1 if x.dtype.is_signed else 0, 1)


def _round_away_from_zero(x: Tensor) -> Tensor:
    size = x.apply(Op.ABS)
    whole = size.apply(Op.FLOOR)
    return (size - whole >= 0.5).where(whole + 1, whole).apply(Op.COPYSIGN, x)


def _power(x: Tensor, y: Tensor) -> Tensor:
    if not x.dtype.is_float:
        raise Unsupported("`power` of integers is not supported")
    exponents = y.values()
    if exponents is not None and (exponents == 2).all():
        return x * x
    return elementary.function(CFunction.POW, x, y)


def compare(direction: str, is_total: bool, x: Tensor, y: Tensor) -> Tensor:
    if is_total and x.dtype.is_float:
        x, y = _in_total_order(x), _in_total_order(y)
    methods = {"EQ": x.equals, "NE": x.differs, "LT": x.__lt__, "LE": x.__le__}
    return (methods | {"GT": x.__gt__, "GE": x.__ge__})[direction](y)


def _in_total_order(x: Tensor) -> Tensor:
    """Integers that order floats from -NaN to NaN, with -0 below 0."""
    bits = x.bitcast(x.dtype.signed)
    return (bits < 0).where(bits ^ np.iinfo(bits.dtype.numpy).max, bits)


def convert(x: Tensor, dtype: DType) -> Tensor:
    """Floats saturate at an integer type's limits, and NaN becomes 0."""
    if not x.dtype.is_float or dtype not in INTEGERS:
        return x.convert(dtype)
    limits = np.iinfo(dtype.numpy)
    result = (x > float(limits.min)).where(x.convert(dtype), limits.min)
    return x.equals(x).where((x >= float(limits.max + 1)).where(limits.max, result), 0)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    """Between widths, the narrow side has a last axis of parts, the lowest first."""
    if BOOL in (x.dtype, dtype) and x.dtype is not dtype:
        raise Unsupported("`bitcast_convert` of booleans is not supported")
    words, unsigned = x.bitcast(x.dtype.unsigned), dtype.unsigned
    if x.dtype.itemsize == dtype.itemsize:
        return x.bitcast(dtype)
    if x.dtype.itemsize > dtype.itemsize:
        shifts = range(0, 8 * x.dtype.itemsize, 8 * dtype.itemsize)
        parts = [words.apply(Op.SHIFT_RIGHT_LOGICAL, shift).convert(unsigned) for shift in shifts]
        return stack(parts, -1).bitcast(dtype)
    shifts = range(0, 8 * dtype.itemsize, 8 * x.dtype.itemsize)
    parts = [words[..., i].convert(unsigned) << shift for i, shift in enumerate(shifts)]
    return functools.reduce(operator.or_, parts).bitcast(dtype)


# These tables are by StableHLO's names. The first has those that are one operation of the graph.
PLAIN = {
    "add": Op.ADD,
    "and": Op.AND,
    "ceil": Op.CEIL,
    "count_leading_zeros": Op.COUNT_LEADING_ZEROS,
    "floor": Op.FLOOR,
    "maximum": Op.MAXIMUM,
    "minimum": Op.MINIMUM,
    "multiply": Op.MULTIPLY,
    "or": Op.OR,
    "popcnt": Op.POPCOUNT,
    "round_nearest_even": Op.ROUND,
    "sqrt": Op.SQRT,
    "subtract": Op.SUBTRACT,
    "xor": Op.XOR,
    ANY_LANE: Op.ANY_LANE,
}
_IN_THE_LIBRARY = {
    "atan2": CFunction.ATAN2,
    "cbrt": CFunction.CBRT,
    "cosine": CFunction.COS,
    "cpu_lgamma_ffi": CFunction.LGAMMA,  # newer JAX's own call
    "exp2": CFunction.EXP2,
    "exponential": CFunction.EXP,
    "exponential_minus_one": CFunction.EXPM1,
    "log": CFunction.LOG,
    "log2": CFunction.LOG2,
    "log_plus_one": CFunction.LOG1P,
    "sine": CFunction.SIN,
    "tan": CFunction.TAN,
    "tanh": CFunction.TANH,
}

# The operations that have no attributes.
RULES: dict[str, Callable[..., Tensor]] = {
    **{name: _plain(op) for name, op in PLAIN.items()},
    **{name: functools.partial(elementary.function, f) for name, f in _IN_THE_LIBRARY.items()},
    **halves.RULES,
    "abs": _abs,
    "add": _add,  # in place of the plain rule
    "clamp": lambda low, x, high: x.clip(low, high),
    "divide": _divide,
    "is_finite": lambda x: x.apply(Op.ABS) < np.inf,
    "logistic": lambda x: 1 / (elementary.function(CFunction.EXP, -x) + 1),
    "negate": Tensor.__neg__,
    "not": Tensor.__invert__,
    "power": _power,
    "remainder": _remainder,
    "round_nearest_afz": _round_away_from_zero,
    "rsqrt": lambda x: 1 / x.apply(Op.SQRT),
    "select": Tensor.where,
    "shift_left": _shift(Op.SHIFT_LEFT),
    "shift_right_arithmetic": _shift(Op.SHIFT_RIGHT_ARITHMETIC),
    "shift_right_logical": _shift(Op.SHIFT_RIGHT_LOGICAL),
    "sign": _sign,
}
