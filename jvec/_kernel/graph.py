"""The scalar program of one world: a graph of pure operations.

A node is one scalar, or a *row* of `size` scalars that a loop computes. Rows keep the code for
large arrays short. `ops.py` lists the operations.
"""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from jvec._kernel.dtypes import DType
from jvec._kernel.errors import Unsupported
from jvec._kernel.ops import WRITES, CFunction, Op

MAX_NODES = 150_000  # they set the time to compile
MAX_SPARSE_NODES = 250_000  # besides; many of them are never read
UNROLL = 24  # an operation on more elements than this becomes a loop
MAX_ROW = 2**17  # elements that one operation computes
MAX_ELEMENTS = 2**25  # that all rows compute together

_CONSTANT = Op.CONSTANT  # every node asks, and Python 3.11 is slow to look up an enum's member

Payload = np.ndarray | Op | CFunction | None
"""A constant's values, the operation that combines terms, or the C function to call."""


class Scope:
    """Nodes that run together. `items` holds them and the inner scopes, each after all it reads."""

    def __init__(self, parent: "Scope | None") -> None:
        self.parent = parent
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.items: list[Node | Scope] = []
        self.is_open = True


class Branch(Scope):
    """May be skipped if `mask` is false in every lane. Its values leave only through selects."""

    mask: "Node"


class Loop(Scope):
    """Repeats while the first variable is true in any lane. `updates` are their next values."""

    variables: list["Node"]
    updates: list["Node"]


class Node:
    __slots__ = ("args", "dtype", "is_constant", "number", "op", "payload", "scope", "size")

    def __init__(
        self,
        op: Op,
        dtype: DType,
        size: int,
        args: tuple["Node", ...],
        payload: Payload,
        scope: Scope,
    ) -> None:
        self.op, self.dtype, self.size, self.args, self.payload = op, dtype, size, args, payload
        self.scope, self.number = scope, -1
        self.is_constant = op is _CONSTANT

    @property
    def values(self) -> np.ndarray:
        """The elements of a constant."""
        assert isinstance(self.payload, np.ndarray)
        return self.payload


_Scope = TypeVar("_Scope", bound=Scope)


class Graph:
    """Builds nodes. Asking twice for the same operation gives the same node."""

    def __init__(self) -> None:
        self.root = self.scope = Scope(None)
        self.nodes: list[Node] = []
        self.elements = 0
        self.is_sparse = False
        self.sparse_nodes = 0
        self.read_whole: set[Node] = set()  # rows that must exist, whatever is written to them next
        self._known: dict[Hashable, Node] = {}

    @contextlib.contextmanager
    def sparse(self) -> Iterator[None]:
        """Inside, arrays and their sums stay scalars, loops stay loops, and `0 * x` is 0."""
        before, self.is_sparse = self.is_sparse, True
        yield
        self.is_sparse = before

    def unrolls(self, size: int) -> bool:
        return size <= UNROLL or self.is_sparse

    def constant(self, value: np.ndarray) -> Node:
        key = value.dtype, value.tobytes()
        if key not in self._known:
            node = Node(
                Op.CONSTANT, DType.of(value.dtype), value.size, (), value.ravel(), self.root
            )
            self._known[key] = self._add(node)
        return self._known[key]

    def fresh(self, op: Op, dtype: DType, size: int, *args: Node) -> Node:
        """An input or a variable, which equals no other node."""
        return self._add(Node(op, dtype, size, args, None, self.scope))

    def node(
        self,
        op: Op,
        dtype: DType,
        size: int,
        args: Sequence[Node],
        payload: Op | CFunction | None = None,
    ) -> Node:
        key = op, dtype, size, payload, *args
        node = self._known.get(key)
        if node is None or not node.scope.is_open:
            node = Node(op, dtype, size, tuple(args), payload, self._outside_loops(args))
            self._known[key] = self._add(node)
        return node

    def find(self, op: Op, dtype: DType, size: int, args: Sequence[Node]) -> Node | None:
        """The node for this operation, if one was made."""
        return self._known.get((op, dtype, size, None, *args))

    @contextlib.contextmanager
    def inside(self, kind: type[_Scope]) -> Iterator[_Scope]:
        outer = self.scope
        self.scope = inner = kind(outer)
        yield inner
        self.scope, inner.is_open = outer, False
        outer.items.append(inner)

    def _outside_loops(self, args: Sequence[Node]) -> Scope:
        """The current scope, less the loops that change none of `args`."""
        scope = self.scope
        while isinstance(scope, Loop) and all(_open(a.scope) is not scope for a in args):
            assert scope.parent is not None
            scope = scope.parent
        return scope

    def _add(self, node: Node) -> Node:
        if node.size > MAX_ROW and not node.is_constant:
            raise Unsupported(f"an array of {node.size:,} is too large: the limit is {MAX_ROW:,}")
        node.number = len(self.nodes)
        self.nodes.append(node)
        node.scope.items.append(node)
        self.elements += 1 if node.op in WRITES else node.size
        self.sparse_nodes += self.is_sparse
        count = self.sparse_nodes if self.is_sparse else len(self.nodes) - self.sparse_nodes
        if count > (limit := MAX_SPARSE_NODES if self.is_sparse else MAX_NODES):
            raise Unsupported(f"the program is too large: it has over {limit:,} operations")
        if self.elements > MAX_ELEMENTS:
            raise Unsupported(f"the program is too large: it has over {MAX_ELEMENTS:,} values")
        return node


def _open(scope: Scope) -> Scope:
    while not scope.is_open and scope.parent is not None:
        scope = scope.parent
    return scope
