"""Nodes that change a large row, in forms that can run in place.

A write runs in place if nothing reads its base afterwards. So a select between two versions of a
row becomes masked writes, and a scalar is read from the last version that must exist anyway.
"""

import numpy as np

from jvec._kernel import simplify
from jvec._kernel.dtypes import BOOL
from jvec._kernel.graph import Graph, Node
from jvec._kernel.ops import ASSIGNED, WRITES, Op

LARGE = 64  # elements; a shorter row is rewritten whole
_MOST_PENDING = 16  # writes that a read looks through


def put(
    graph: Graph, base: Node, index: Node, value: Node, mask: Node, op: Op | None = None
) -> Node:
    if mask.is_constant and not mask.values.any():
        return base
    return graph.node(Op.PUT, base.dtype, base.size, (base, index, value, mask), op)


def take(graph: Graph, source: Node, index: Node) -> Node:
    """One element."""
    pending = []
    while _is_one_store(source) and source.scope.is_open and source not in graph.read_whole:
        pending.append(source)
        source = source.args[0]
    if len(pending) > _MOST_PENDING:
        source, pending = pending[0], []
        graph.read_whole.add(source)
    if source.is_constant and index.is_constant:
        found = graph.constant(source.values[index.values])
    else:
        found = graph.node(Op.TAKE, source.dtype, 1, (source, index))
    for _, at, value, mask in (write.args for write in reversed(pending)):
        if at is not index:
            is_there = simplify.apply(graph, Op.EQUAL, BOOL, at, index)
            mask = simplify.apply(graph, Op.AND, BOOL, mask, is_there)
        found = simplify.apply(graph, Op.SELECT, source.dtype, mask, value, found)
    return found


def select(graph: Graph, mask: Node, if_true: Node, if_false: Node) -> Node:
    """Between two rows, by one flag."""
    histories = _history(if_true), _history(if_false)
    common = next(filter(set(histories[0]).__contains__, histories[1]), None)
    if common is not None:
        result = common
        for side, history in zip((True, False), histories, strict=True):
            for write in reversed(history[: history.index(common)]):
                result = _repeat(graph, write, result, mask, side)
        return result
    graph.read_whole.add(if_true)
    if if_false.op in ASSIGNED | WRITES and if_false.size > 1 and not _is_in_branch(if_false):
        return graph.node(Op.BLEND, if_false.dtype, if_false.size, (if_false, mask, if_true))
    graph.read_whole.add(if_false)
    return simplify.apply(graph, Op.SELECT, if_true.dtype, mask, if_true, if_false)


def _is_in_branch(node: Node) -> bool:
    """Whether it comes from a branch that has ended, and may have been skipped."""
    scope = node.scope.parent if node.op is Op.VARIABLE else node.scope
    return scope is not None and not scope.is_open


def _is_one_store(node: Node) -> bool:
    return node.op is Op.PUT and node.payload is None and node.args[1].size == 1


def _history(node: Node) -> list[Node]:
    """A row, and then each version before it."""
    versions = [node]
    while node.op is Op.PUT or (node.op is Op.BLEND and node.scope.is_open):
        versions.append(node := node.args[0])
    return versions


def _repeat(graph: Graph, write: Node, base: Node, flag: Node, side: bool) -> Node:
    """The same write on another base, in the lanes where `flag` equals `side`."""

    def on_side(value: Node) -> Node:
        zero = graph.constant(np.zeros(1, value.dtype.numpy))
        pair = (value, zero) if side else (zero, value)
        return simplify.apply(graph, Op.SELECT, value.dtype, flag, *pair)

    if write.op is Op.BLEND:
        _, mask, value = write.args
        mask = mask if side and mask is flag else on_side(mask)
        return graph.node(Op.BLEND, base.dtype, base.size, (base, mask, value))
    # Values leave a branch only through selects.
    index, value = (on_side(x) if _is_in_branch(x) else x for x in write.args[1:3])
    assert not isinstance(write.payload, np.ndarray)
    args = base, index, value, on_side(write.args[3])
    return graph.node(Op.PUT, base.dtype, base.size, args, write.payload)
