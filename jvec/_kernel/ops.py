"""The graph's operations, and groups of them. `verify.py` has the dtypes that each one takes."""

import enum
from enum import auto


class Op(enum.Enum):
    """In an elementwise operation, an argument of size 1 serves every element.

    Shifts past the width, integer division by zero and conversions out of range give unspecified
    values, so `elementwise.py` guards them.
    """

    CONSTANT = auto()  # the payload, a NumPy vector
    INPUT = auto()  # an argument of the program
    VARIABLE = auto()  # a value that a `Loop` carries; its argument is the first value
    JOIN = auto()  # its arguments, end to end
    TAKE = auto()  # (source, index): `source[index]`
    FOLD = auto()  # (initial, index, *terms): `x[index[i]] = payload(*terms[i], x[index[i]])`
    RUNNING = auto()  # (initial, restarts, terms): totals by `payload`, from `initial` at a restart
    # (base, index, value, mask): `base`, but `x[index[i]] = value[i]` in turn where `mask[i]`.
    # With a payload, it is `payload(x[index[i]], value[i])`.
    PUT = auto()
    BLEND = auto()  # (base, flag, value): `value if flag else base`; free if no lane has the flag

    # The rest are elementwise.
    LIBRARY = auto()  # (mask, fallback, *arguments): `payload(*arguments) if mask else fallback`
    SELECT = auto()  # (mask, if_true, if_false)
    ANY_LANE = auto()  # a flag that may be true if it is in any other lane
    CONVERT = auto()  # never to bool
    BITCAST = auto()  # between numbers of one width

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()  # integers round towards zero
    REMAINDER = auto()
    MAXIMUM = auto()
    MINIMUM = auto()

    FMA = auto()  # (x, y, addend): `x * y + addend`, rounded once
    NEGATE = auto()
    ABS = auto()
    SQRT = auto()
    FLOOR = auto()
    CEIL = auto()
    ROUND = auto()  # ties go to the even number
    COPYSIGN = auto()

    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT_LOGICAL = auto()
    SHIFT_RIGHT_ARITHMETIC = auto()
    POPCOUNT = auto()
    COUNT_LEADING_ZEROS = auto()

    EQUAL = auto()
    NOT_EQUAL = auto()
    LESS = auto()
    LESS_EQUAL = auto()

    __hash__ = object.__hash__  # Enum's own runs in Python, and every node is looked up by its op


ASSIGNED = frozenset({Op.INPUT, Op.VARIABLE})  # they change from step to step, or trip to trip
SOURCES = ASSIGNED | {Op.CONSTANT}  # no instruction computes them
WRITES = frozenset({Op.PUT, Op.BLEND})
OVERWRITES = WRITES | {Op.VARIABLE}  # they may take the memory of their first argument
IN_MEMORY = SOURCES | WRITES | {Op.JOIN, Op.FOLD}  # whole, and never in a register
ELEMENTWISE = frozenset(Op) - IN_MEMORY - {Op.TAKE, Op.RUNNING}

COMPARISONS = frozenset({Op.EQUAL, Op.NOT_EQUAL, Op.LESS, Op.LESS_EQUAL})
SHIFTS = frozenset({Op.SHIFT_LEFT, Op.SHIFT_RIGHT_LOGICAL, Op.SHIFT_RIGHT_ARITHMETIC})
BITWISE = frozenset({Op.AND, Op.OR, Op.XOR})
DIVISIONS = frozenset({Op.DIVIDE, Op.REMAINDER})

IDEMPOTENT = frozenset({Op.AND, Op.OR, Op.MAXIMUM, Op.MINIMUM})  # `op(x, x)` is `x`
ASSOCIATIVE = IDEMPOTENT | {Op.ADD, Op.MULTIPLY, Op.XOR}  # for floats, to rounding
COMMUTATIVE = ASSOCIATIVE | {Op.EQUAL, Op.NOT_EQUAL}


class CFunction(enum.Enum):
    """What `Op.LIBRARY` calls. The value is the C library's name for it in float64."""

    ATAN2 = "atan2"
    CBRT = "cbrt"
    COS = "cos"
    EXP = "exp"
    EXP2 = "exp2"
    EXPM1 = "expm1"
    FMOD = "fmod"
    LGAMMA = "lgamma"
    LOG = "log"
    LOG1P = "log1p"
    LOG2 = "log2"
    POW = "pow"
    SIN = "sin"
    TAN = "tan"
    TANH = "tanh"


class Negated(enum.Enum):
    """Which term of `x * y + addend` is subtracted, before it becomes an `Op.FMA`."""

    PRODUCT = auto()
    ADDEND = auto()
