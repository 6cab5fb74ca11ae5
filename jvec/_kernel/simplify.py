"""Elementwise nodes, with constants folded and identities dropped.

Outside `Graph.sparse`, nothing here hides a NaN or changes the sign of a zero: `0 * x` and `x + 0`
stay as they are for floats.
"""

from collections.abc import Callable

import numpy as np

from jvec._kernel import ops
from jvec._kernel.dtypes import DType
from jvec._kernel.graph import Graph, Node
from jvec._kernel.ops import CFunction, Negated, Op


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / b if DType.of(a.dtype).is_float else (a - np.fmod(a, b)) // b


def _signed(a: np.ndarray) -> np.ndarray:
    return a.view(DType.of(a.dtype).signed.numpy)


def _unsigned(a: np.ndarray) -> np.ndarray:
    return a.view(DType.of(a.dtype).unsigned.numpy)


def _count(function: Callable[[int, int], int]) -> Callable[..., np.ndarray]:
    """Apply `function(word, width)` to each element's bits."""
    return lambda a: np.array([function(int(x), 8 * a.itemsize) for x in _unsigned(a)])


# NumPy's equal of each elementwise operation, except where it may differ in the last bit.
_IN_NUMPY: dict[Op, Callable[..., np.ndarray]] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: _divide,
    Op.REMAINDER: np.fmod,
    Op.MAXIMUM: np.maximum,
    Op.MINIMUM: np.minimum,
    Op.NEGATE: np.negative,
    Op.ABS: np.abs,
    Op.SQRT: np.sqrt,
    Op.FLOOR: np.floor,
    Op.CEIL: np.ceil,
    Op.ROUND: np.rint,
    Op.COPYSIGN: np.copysign,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.SHIFT_LEFT: np.left_shift,
    Op.SHIFT_RIGHT_LOGICAL: lambda a, b: _unsigned(a) >> _unsigned(b),
    Op.SHIFT_RIGHT_ARITHMETIC: lambda a, b: _signed(a) >> _signed(b),
    Op.POPCOUNT: _count(lambda word, _: word.bit_count()),
    Op.COUNT_LEADING_ZEROS: _count(lambda word, width: width - word.bit_length()),
    Op.EQUAL: np.equal,
    Op.NOT_EQUAL: np.not_equal,
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.SELECT: np.where,
    Op.ANY_LANE: lambda a: a,
    Op.CONVERT: lambda a: a,
    Op.BITCAST: lambda a: a,
}

_ZERO_CHANGES_NOTHING = ops.SHIFTS | {Op.ADD, Op.SUBTRACT, Op.OR, Op.XOR}
_AND_OR = frozenset({Op.AND, Op.OR})


def apply(
    graph: Graph, op: Op, dtype: DType, *args: Node, payload: CFunction | None = None
) -> Node:
    """The node for `op` of `args`."""
    if args[0].is_constant and op in _IN_NUMPY and all(a.is_constant for a in args):
        with np.errstate(all="ignore"):
            result = _IN_NUMPY[op](*(arg.values for arg in args))
            result = result.view(dtype.numpy) if op is Op.BITCAST else result.astype(dtype.numpy)
        return constant(graph, result)
    if op in ops.COMMUTATIVE and _rank(args[0]) > _rank(args[1]):
        args = args[::-1]
    same = _shortcut(graph, op, dtype, args)
    if same is None and graph.is_sparse and dtype.is_float and op in _SPARSE_SHORTCUTS:
        same = _SPARSE_SHORTCUTS[op](graph, *args)
    return same or graph.node(op, dtype, max([arg.size for arg in args]), args, payload)


def multiply_add(graph: Graph, negated: Negated | None, x: Node, y: Node, addend: Node) -> Node:
    """`x * y + addend`, with one of the two `negated`, and rounded once where that is safe.

    It is not if the addend was computed from the same product, as in `x * y - floor(x * y)`. What
    should cancel would leave the error of rounding.
    """
    dtype = x.dtype
    product = graph.find(Op.MULTIPLY, dtype, max(x.size, y.size), sorted((x, y), key=_rank))
    if product and not graph.is_sparse and _reads(addend, product):
        terms = [apply(graph, Op.MULTIPLY, dtype, x, y), addend]
        terms = terms[::-1] if negated is Negated.PRODUCT else terms
        return apply(graph, Op.SUBTRACT if negated else Op.ADD, dtype, *terms)
    x = apply(graph, Op.NEGATE, dtype, x) if negated is Negated.PRODUCT else x
    addend = apply(graph, Op.NEGATE, dtype, addend) if negated is Negated.ADDEND else addend
    return apply(graph, Op.FMA, dtype, x, y, addend)


def _reads(node: Node, source: Node) -> bool:
    """Whether `node` is `source`, or is computed from it."""
    seen, pending = set(), [node]
    while pending and source not in seen:
        if (node := pending.pop()) not in seen and node.number >= source.number:
            seen.add(node)
            pending += node.args
    return source in seen


def constant(graph: Graph, value: np.ndarray) -> Node:
    """Sparse code has one zero, with no sign."""
    has_one_zero = graph.is_sparse and DType.of(value.dtype).is_float
    return graph.constant(value + 0 if has_one_zero else value)


def _rank(node: Node) -> tuple[bool, int]:
    """Constants go last."""
    return node.is_constant, node.number


def _scalar(node: Node) -> np.generic | None:
    """The value of a scalar constant."""
    return node.values[0] if node.is_constant and node.size == 1 else None


def _shortcut(graph: Graph, op: Op, dtype: DType, args: tuple[Node, ...]) -> Node | None:
    """A simpler node with the same value, if there is one. It may be a scalar for a row."""
    first = args[0]
    if op in ops.IDEMPOTENT and first is args[1]:
        return first
    if op in _SHORTCUTS:
        return _SHORTCUTS[op](graph, *args)
    if len(args) != 2 or (last := _scalar(args[1])) is None:
        return None
    if last == 0 and op in _ZERO_CHANGES_NOTHING and _is_neutral(graph, op, last):
        return first
    if last == 1 and op in (Op.MULTIPLY, Op.DIVIDE):
        return first
    if last == 0 and not dtype.is_float and op in (Op.MULTIPLY, Op.AND):
        return args[1]
    if op in _AND_OR and np.invert(last) == 0:
        return first if op is Op.AND else args[1]
    return None


def _select_shortcut(_: Graph, mask: Node, if_true: Node, if_false: Node) -> Node | None:
    if (known := _scalar(mask)) is not None:
        return if_true if known else if_false
    return if_true if if_true is if_false else None


def _library_shortcut(_: Graph, mask: Node, fallback: Node, *__: Node) -> Node | None:
    return fallback if _scalar(mask) == 0 else None


def _fma_shortcut(graph: Graph, x: Node, y: Node, addend: Node) -> Node | None:
    if (zero := _scalar(addend)) is not None and zero == 0 and _is_neutral(graph, Op.ADD, zero):
        return apply(graph, Op.MULTIPLY, x.dtype, x, y)
    for factor, other in ((x, y), (y, x)):
        if (sign := _scalar(factor)) in (1, -1):
            return apply(graph, Op.ADD if sign == 1 else Op.SUBTRACT, x.dtype, addend, other)
    return None


def _is_neutral(graph: Graph, op: Op, zero: np.generic) -> bool:
    """Among floats, `-0 + 0` is 0. So only adding -0, or subtracting 0, changes nothing."""
    is_float = isinstance(zero, np.floating)
    return not is_float or graph.is_sparse or np.signbit(zero) == (op is Op.ADD)


def _sparse_add(graph: Graph, x: Node, y: Node) -> Node | None:
    for product, total in ((y, x), (x, y)):  # the terms of a sum
        if product.scope is graph.scope and product.op is Op.MULTIPLY:
            return apply(graph, Op.FMA, x.dtype, *product.args, total)
    return None


def _sparse_subtract(graph: Graph, x: Node, y: Node) -> Node | None:
    return apply(graph, Op.NEGATE, x.dtype, y) if _scalar(x) == 0 else None


def _sparse_multiply(graph: Graph, x: Node, y: Node) -> Node | None:
    if (factor := _scalar(y)) == -1:
        return apply(graph, Op.NEGATE, x.dtype, x)
    return y if factor == 0 else None


def _sparse_fma(graph: Graph, x: Node, y: Node, addend: Node) -> Node | None:
    if _scalar(x) == 0 or _scalar(y) == 0:
        return addend
    if x.is_constant and y.is_constant:
        return apply(graph, Op.ADD, x.dtype, apply(graph, Op.MULTIPLY, x.dtype, x, y), addend)
    return None


_Shortcuts = dict[Op, Callable[..., Node | None]]
_SHORTCUTS: _Shortcuts = {
    Op.SELECT: _select_shortcut,
    Op.LIBRARY: _library_shortcut,
    Op.FMA: _fma_shortcut,
}
# These keep the value to rounding, if every value is finite.
_SPARSE_SHORTCUTS: _Shortcuts = {
    Op.ADD: _sparse_add,
    Op.SUBTRACT: _sparse_subtract,
    Op.MULTIPLY: _sparse_multiply,
    Op.DIVIDE: lambda _, x, y: x if _scalar(x) == 0 else None,
    Op.NEGATE: lambda _, x: x.args[0] if x.op is Op.NEGATE else None,
    Op.FMA: _sparse_fma,
}
