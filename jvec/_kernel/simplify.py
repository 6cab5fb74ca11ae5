"""Elementwise nodes, with constants folded and identities dropped.

Outside `Graph.sparse`, nothing here hides a NaN or changes the sign of a zero: `0 * x` and `x + 0`
stay as they are for floats.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jvec._kernel.graph import DType, Graph, Node


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Integers round towards zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _shift_as(kind: str) -> Callable[..., np.ndarray]:
    def shift(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        dtype = f"{kind}{a.itemsize}"
        return a.view(dtype) >> b.view(dtype)

    return shift


def _count(function: Callable[[int, int], int]) -> Callable[..., np.ndarray]:
    """Apply `function(word, width)` to each element's bits."""
    return lambda a: np.array([function(int(x), 8 * a.itemsize) for x in a.view(f"u{a.itemsize}")])


# Each elementwise operation, and NumPy's equal of it. None where NumPy may differ in the last bit.
FOLDS: dict[str, Callable[..., np.ndarray] | None] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": _divide,
    "remainder": np.fmod,  # of integers
    "fma": None,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "negate": np.negative,  # of floats, like the next five
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "copysign": np.copysign,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right_logical": _shift_as("u"),
    "shift_right_arithmetic": _shift_as("i"),
    "popcnt": _count(lambda word, _: word.bit_count()),
    "count_leading_zeros": _count(lambda word, width: width - word.bit_length()),
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "select": np.where,
    "any_lane": lambda a: a,  # a flag that may be true if it is in any other lane
    "convert": lambda a: a,  # never to bool
    "bitcast": lambda a: a,  # between types of one width
}

_COMMUTATIVE = {"add", "multiply", "and", "or", "xor", "equal", "not_equal", "maximum", "minimum"}
_ZERO_CHANGES_NOTHING = {"add", "subtract", "or", "xor", *(op for op in FOLDS if "shift" in op)}


def fold(op: str, dtype: DType, *values: np.ndarray) -> np.ndarray | None:
    if (function := FOLDS.get(op)) is None:
        return None
    with np.errstate(all="ignore"):
        result = function(*values)
        return result.view(dtype) if op == "bitcast" else result.astype(dtype)


def apply(graph: Graph, op: str, dtype: DType, *args: Node, value: Any = None) -> Node:
    """The node for `op` of `args`."""
    if op == "multiply_add":
        return _multiply_add(graph, dtype, value, *args)
    if all(arg.op == "constant" for arg in args):
        result = fold(op, dtype, *(arg.value for arg in args))
        if result is not None:
            return constant(graph, result)
    if op in _COMMUTATIVE and _rank(args[0]) > _rank(args[1]):
        args = args[::-1]
    same = _shortcut(graph, op, dtype, args)
    if same is None and graph.is_sparse and dtype.kind == "f":
        same = _sparse_shortcut(graph, op, dtype, args)
    return same or graph.node(op, dtype, max(arg.size for arg in args), args, value)


def _multiply_add(
    graph: Graph, dtype: DType, negated: str | None, x: Node, y: Node, addend: Node
) -> Node:
    """`x * y + addend`, with one of the two `negated`, and rounded once where that is safe.

    It is not if the addend was computed from the same product, as in `x * y - floor(x * y)`. What
    should cancel would leave the error of rounding.
    """
    product = graph.find("multiply", dtype, max(x.size, y.size), sorted((x, y), key=_rank))
    if product and not graph.is_sparse and _reads(addend, product):
        terms = [apply(graph, "multiply", dtype, x, y), addend][
            :: -1 if negated == "product" else 1
        ]
        return apply(graph, "subtract" if negated else "add", dtype, *terms)
    x = apply(graph, "negate", dtype, x) if negated == "product" else x
    addend = apply(graph, "negate", dtype, addend) if negated == "addend" else addend
    return apply(graph, "fma", dtype, x, y, addend)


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
    return graph.constant(value + 0 if graph.is_sparse and value.dtype.kind == "f" else value)


def _rank(node: Node) -> tuple[bool, int]:
    """Constants go last."""
    return node.op == "constant", node.number


def _scalar(node: Node) -> Any:
    return node.value[0] if node.op == "constant" and node.size == 1 else None


def _shortcut(graph: Graph, op: str, dtype: DType, args: tuple[Node, ...]) -> Node | None:
    """A simpler node with the same value, if there is one. It may be a scalar for a row."""
    first, last = args[0], _scalar(args[-1])
    if op == "select":
        if _scalar(first) is not None:
            return args[1] if _scalar(first) else args[2]
        return args[1] if args[1] is args[2] else None
    if op == "library":
        return args[1] if _scalar(first) == 0 else None
    if op == "fma":
        if last == 0 and _is_neutral(graph, "add", last):
            return apply(graph, "multiply", dtype, *args[:2])
        for factor, other in (args[:2], args[1::-1]):
            if _scalar(factor) in (1, -1):
                return apply(
                    graph, "add" if factor.value > 0 else "subtract", dtype, args[2], other
                )
    if op in ("and", "or", "maximum", "minimum") and first is args[1]:
        return first
    if len(args) != 2 or last is None:
        return None
    if last == 0 and op in _ZERO_CHANGES_NOTHING and _is_neutral(graph, op, last):
        return first
    if last == 1 and op in ("multiply", "divide"):
        return first
    if dtype.kind != "f" and op in ("multiply", "and") and last == 0:
        return args[1]
    if op in ("and", "or") and ~last == 0:
        return first if op == "and" else args[1]
    return None


def _is_neutral(graph: Graph, op: str, zero: Any) -> bool:
    """Among floats, `-0 + 0` is 0. So only adding -0, or subtracting 0, changes nothing."""
    return zero.dtype.kind != "f" or graph.is_sparse or np.signbit(zero) == (op == "add")


def _sparse_shortcut(graph: Graph, op: str, dtype: DType, args: tuple[Node, ...]) -> Node | None:
    """A simpler node with the same value, to rounding, if every value is finite."""
    first, last = args[0], args[-1]
    if op == "multiply" and _scalar(last) == 0:
        return last
    if op == "divide" and _scalar(first) == 0:
        return first
    if op == "fma" and 0 in map(_scalar, args[:2]):
        return last
    if op == "fma" and first.op == args[1].op == "constant":
        return apply(graph, "add", dtype, apply(graph, "multiply", dtype, *args[:2]), last)
    if op == "multiply" and _scalar(last) == -1:
        return apply(graph, "negate", dtype, first)
    if op == "subtract" and _scalar(first) == 0:
        return apply(graph, "negate", dtype, last)
    if op == "negate" and first.op == "negate":
        return first.args[0]
    if op == "add":  # the terms of a sum
        for product, total in ((last, first), (first, last)):
            if product.op == "multiply" and product.scope is graph.scope:
                return apply(graph, "fma", dtype, *product.args, total)
    return None
