"""Arrays of graph elements.

A tensor is a NumPy array of references, each to one element of one node. Reshapes, slices and
stacks only rearrange references, so they cost nothing in the kernel.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jvec._kernel import simplify, writes
from jvec._kernel.dtypes import BOOL, INDEX, DType
from jvec._kernel.graph import UNROLL, Graph, Node
from jvec._kernel.ops import CFunction, Negated, Op

_JOIN_SCALARS = 128  # up to this many are stored one by one
_FEW_STORES = 8  # up to this many elements are written one by one
_FEW_SOURCES = 3  # a read of a few elements tries each, and spares joining them
_BITS = 24  # a reference is `node.number << _BITS | position`
_POSITION = 2**_BITS - 1
_SETTLED_BY_ZEROS = frozenset({Op.ADD, Op.MULTIPLY, Op.FMA})


def _binary(op: Op, dtype: DType | None = None, *, swap: bool = False) -> Callable[..., "Tensor"]:
    def method(self: "Tensor", other: Any) -> "Tensor":
        pair = self, self.like(other)
        return apply(op, dtype or self.dtype, *(pair[::-1] if swap else pair))

    return method


class Tensor:
    """Its operators are the graph's own, which take numbers as constants of the tensor's dtype."""

    __array_ufunc__ = None

    def __init__(self, graph: Graph, dtype: DType, references: Any) -> None:
        self.graph, self.dtype, self.references = graph, dtype, np.asarray(references, np.int64)

    @classmethod
    def of(cls, graph: Graph, node: Node, shape: Sequence[int]) -> "Tensor":
        """The elements of `node` in order, or its one element everywhere."""
        first = node.number << _BITS
        if node.size == 1:
            return cls(graph, node.dtype, np.full(shape, first))
        return cls(graph, node.dtype, np.arange(first, first + node.size).reshape(shape))

    @classmethod
    def constant(cls, graph: Graph, values: np.ndarray) -> "Tensor":
        if values.size == 1:
            return cls.of(graph, graph.constant(values), values.shape)
        # Equal values get equal references, which shows the axes that do not vary.
        dtype = DType.of(values.dtype)
        words, where = np.unique(values.ravel().view(dtype.unsigned.numpy), return_inverse=True)
        if graph.is_sparse:  # a node for each value, so that a zero is known by its reference
            nodes = [simplify.constant(graph, word) for word in words.view(values.dtype)[:, None]]
            references = np.array([node.number << _BITS for node in nodes], np.int64)
            return cls(graph, dtype, references[where].reshape(values.shape))
        first = graph.constant(words.view(values.dtype)).number << _BITS
        return cls(graph, dtype, first + where.reshape(values.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.references.shape

    @property
    def size(self) -> int:
        return self.references.size

    def like(self, value: Any) -> "Tensor":
        """`value` as a tensor: a constant of this dtype, unless it is a tensor already."""
        if isinstance(value, Tensor):
            return value
        return Tensor.constant(self.graph, np.asarray(value, self.dtype.numpy))

    def moved(self, function: Callable[..., Any], *arguments: Any) -> "Tensor":
        """Rearrange the elements with a NumPy function."""
        return Tensor(self.graph, self.dtype, function(self.references, *arguments))

    def reshape(self, shape: int | Sequence[int]) -> "Tensor":
        return self.moved(np.reshape, shape)

    def __getitem__(self, index: Any) -> "Tensor":
        return Tensor(self.graph, self.dtype, self.references[index])

    def updated(self, index: Any, values: "Tensor") -> "Tensor":
        references = self.references.copy()
        references[index] = values.references
        return Tensor(self.graph, self.dtype, references)

    def values(self) -> np.ndarray | None:
        """The values, if they are all constant."""
        nodes, flat = self.graph.nodes, self.references.ravel()
        if flat.size and not nodes[flat[0] >> _BITS].is_constant:
            return None
        sources, positions = self._sources()
        if not all(node.is_constant for node in sources):
            return None
        pool = np.concatenate([np.empty(0, self.dtype.numpy), *(node.values for node in sources)])
        return pool[positions].reshape(self.shape)

    def elements(self) -> list[Node]:
        return [_element(self.graph, reference) for reference in self.references.ravel().tolist()]

    def operand(self) -> Node:
        """`row`, or one scalar if the elements are all the same."""
        return self._scalar() or self.row()

    def row(self) -> Node:
        """One node that holds all the elements, in order."""
        self.graph.read_whole.add(node := self._version())
        return node

    def gathered(self) -> "Tensor":
        """If it is large, the same values in one node. Any copying happens in the current scope."""
        if self.size <= writes.LARGE or self.graph.is_sparse or self.values() is not None:
            return self
        return Tensor.of(self.graph, self._scalar() or self._version(), self.shape)

    def take(self, index: "Tensor") -> "Tensor":
        """The elements at these flat positions, which must be in range."""
        graph, is_few = self.graph, self.size > max(4 * index.size, writes.LARGE)
        if is_few and self._patched() is None and self.values() is None:
            sources, positions = self._sources()
            if len(sources) <= _FEW_SOURCES:
                places = Tensor.constant(graph, positions.astype(INDEX.numpy)).take(index)
                return _take_from_join(graph, sources, places)
        if index.size > UNROLL:
            node = graph.node(Op.TAKE, self.dtype, index.size, (self.row(), index.row()))
            return Tensor.of(graph, node, index.shape)
        source = self._version()
        numbers = [writes.take(graph, source, each).number for each in index.elements()]
        return Tensor(graph, self.dtype, np.array(numbers, np.int64) << _BITS).reshape(index.shape)

    def put(self, index: "Tensor", values: "Tensor", mask: "Tensor", op: Op | None) -> "Tensor":
        """`Op.PUT` at flat positions. The three arguments are vectors of one length."""
        graph, node = self.graph, self._version()
        if index.size > _FEW_STORES:
            node = writes.put(graph, node, index.row(), values.operand(), mask.operand(), op)
            return Tensor.of(graph, node, self.shape)
        for at, value, flag in zip(*(x.elements() for x in (index, values, mask)), strict=True):
            if op is not None:
                value = simplify.apply(graph, op, self.dtype, writes.take(graph, node, at), value)
            node = writes.put(graph, node, at, value, flag)
        return Tensor.of(graph, node, self.shape)

    def _scalar(self) -> Node | None:
        flat = self.references.ravel()
        return _element(self.graph, int(flat[0])) if (flat == flat[0]).all() else None

    def _patched(self) -> Node | None:
        """A large row, or a write to it if a few of its elements have been replaced."""
        graph, flat = self.graph, self.references.ravel()
        if flat.size <= writes.LARGE or graph.is_sparse:
            return None
        firsts = flat - np.arange(flat.size)
        first = int(np.partition(firsts, flat.size // 2)[flat.size // 2])
        node, changed = graph.nodes[first >> _BITS], np.flatnonzero(firsts != first)
        if first & _POSITION or node.size != flat.size or 8 * changed.size > flat.size:
            return None
        if not changed.size:
            return node
        index, mask = (Tensor.constant(graph, x) for x in (changed.astype(np.int32), changed >= 0))
        base, values = Tensor.of(graph, node, flat.shape), self.reshape(-1)[changed]
        return base.put(index, values, mask, None)._version()

    def _version(self) -> Node:
        """`row`, for a reader that may not need it to exist."""
        graph, size = self.graph, self.size
        if (values := self.values()) is not None:
            return graph.constant(values)
        if size == 1:
            return self.elements()[0]
        if (node := self._patched()) is not None:
            return node
        sources, positions = self._sources()
        graph.read_whole.update(sources)
        if sum(node.size for node in sources) == size and (positions == np.arange(size)).all():
            return join(graph, sources)
        if size <= (_JOIN_SCALARS if all(node.size == 1 for node in sources) else UNROLL):
            return join(graph, self.elements())
        index = graph.constant(positions.astype(INDEX.numpy))
        return graph.node(Op.TAKE, self.dtype, size, (join(graph, sources), index))

    def _sources(self) -> tuple[list[Node], np.ndarray]:
        """The nodes referred to, in order of first use, and each element's place in their join."""
        flat = self.references.ravel()
        numbers, firsts, which = np.unique(flat >> _BITS, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        sources = [self.graph.nodes[number] for number in numbers[order]]
        starts = np.empty(len(sources), np.int64)
        starts[order] = np.cumsum([0, *(node.size for node in sources)])[:-1]
        return sources, starts[which] + (flat & _POSITION)

    def apply(self, op: Op, *others: Any) -> "Tensor":
        return apply(op, self.dtype, self, *map(self.like, others))

    def convert(self, dtype: DType) -> "Tensor":
        if dtype is self.dtype:
            return self
        return self.differs(0) if dtype is BOOL else apply(Op.CONVERT, dtype, self)

    def bitcast(self, dtype: DType) -> "Tensor":
        return self if dtype is self.dtype else apply(Op.BITCAST, dtype, self)

    def where(self, if_true: Any, if_false: Any) -> "Tensor":
        """Select by this mask. One of the two must be a tensor."""
        model = if_true if isinstance(if_true, Tensor) else if_false
        if_true, if_false = model.like(if_true), model.like(if_false)
        if (mask := self.values()) is not None:
            return model.moved(lambda _: np.where(mask, if_true.references, if_false.references))
        is_large = model.size > writes.LARGE and if_true.shape == if_false.shape
        if is_large and self.shape in ((), model.shape) and not self.graph.is_sparse:
            sides = if_true, if_false
            if any(x._patched() for x in sides) and (flag := self._scalar()):
                node = writes.select(
                    self.graph, flag, *(x._scalar() or x._version() for x in sides)
                )
                return Tensor.of(self.graph, node, model.shape)
        return apply(Op.SELECT, model.dtype, self, if_true, if_false)

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.apply(Op.MAXIMUM, low).apply(Op.MINIMUM, high)

    def __neg__(self) -> "Tensor":
        return self.apply(Op.NEGATE) if self.dtype.is_float else 0 - self

    def __invert__(self) -> "Tensor":
        return self ^ ~np.zeros((), self.dtype.numpy)

    __add__, __radd__ = _binary(Op.ADD), _binary(Op.ADD, swap=True)
    __sub__, __rsub__ = _binary(Op.SUBTRACT), _binary(Op.SUBTRACT, swap=True)
    __mul__, __rmul__ = _binary(Op.MULTIPLY), _binary(Op.MULTIPLY, swap=True)
    __truediv__, __rtruediv__ = _binary(Op.DIVIDE), _binary(Op.DIVIDE, swap=True)
    __and__, __or__, __xor__ = _binary(Op.AND), _binary(Op.OR), _binary(Op.XOR)
    __lshift__, __rshift__ = _binary(Op.SHIFT_LEFT), _binary(Op.SHIFT_RIGHT_ARITHMETIC)
    __lt__, __gt__ = _binary(Op.LESS, BOOL), _binary(Op.LESS, BOOL, swap=True)
    __le__, __ge__ = _binary(Op.LESS_EQUAL, BOOL), _binary(Op.LESS_EQUAL, BOOL, swap=True)
    equals, differs = _binary(Op.EQUAL, BOOL), _binary(Op.NOT_EQUAL, BOOL)


def apply(op: Op, dtype: DType, *tensors: Tensor, payload: CFunction | None = None) -> Tensor:
    """An elementwise operation, with broadcasting."""
    build = functools.partial(simplify.apply, tensors[0].graph, op, dtype, payload=payload)
    return _elementwise(build, dtype, tensors, op)


def multiply_add(negated: Negated | None, x: Tensor, y: Tensor, addend: Tensor) -> Tensor:
    """`simplify.multiply_add`, with broadcasting."""
    build = functools.partial(simplify.multiply_add, x.graph, negated)
    return _elementwise(build, x.dtype, (x, y, addend))


def _elementwise(
    build: Callable[..., Node], dtype: DType, tensors: Sequence[Tensor], op: Op | None = None
) -> Tensor:
    """Call `build` on each element's nodes, or once on rows. `op` is what it builds, if known."""
    graph, arrays = tensors[0].graph, [tensor.references for tensor in tensors]
    if any(array.shape != arrays[0].shape for array in arrays):
        arrays = list(np.broadcast_arrays(*arrays))
    shape = arrays[0].shape
    if arrays[0].size > UNROLL:
        arrays = _without_repeats(arrays)
    if graph.unrolls(arrays[0].size):
        references = _settled_by_zeros(graph, op, dtype, arrays)
        rest = references < 0
        columns = ([_element(graph, r) for r in array[rest].tolist()] for array in arrays)
        references[rest] = [build(*args).number << _BITS for args in zip(*columns, strict=True)]
        result = Tensor(graph, dtype, references)
    else:
        node = build(
            *(Tensor(graph, t.dtype, a).operand() for t, a in zip(tensors, arrays, strict=True))
        )
        if node.is_constant and node.size > 1:
            result = Tensor.constant(graph, node.values.reshape(arrays[0].shape))
        else:
            result = Tensor.of(graph, node, arrays[0].shape)
    return result if result.shape == shape else result.moved(np.broadcast_to, shape)


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return tensors[0].moved(lambda _: np.stack([t.references for t in tensors], axis))


def concatenate(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return tensors[0].moved(lambda _: np.concatenate([t.references for t in tensors], axis))


def join(graph: Graph, parts: Sequence[Node]) -> Node:
    if len(parts) == 1 and parts[0].size > 1:  # a scalar may have no place in memory
        return parts[0]
    return graph.node(Op.JOIN, parts[0].dtype, sum(part.size for part in parts), parts)


def _take_from_join(graph: Graph, parts: Sequence[Node], index: Tensor) -> Tensor:
    first, *others = parts
    found = Tensor.of(graph, first, (first.size,))
    found = found.take(index.clip(0, first.size - 1)) if first.size > 1 else found[0]
    if not others:
        return found.moved(np.broadcast_to, index.shape)
    return (index < first.size).where(found, _take_from_join(graph, others, index - first.size))


def _settled_by_zeros(
    graph: Graph, op: Op | None, dtype: DType, arrays: list[np.ndarray]
) -> np.ndarray:
    """The results that need no node, and -1 for the rest. `simplify` would find them one by one."""
    if not graph.is_sparse or op not in _SETTLED_BY_ZEROS:
        return np.full(arrays[0].shape, -1)
    zero, (a, b, *addend) = graph.constant(np.zeros(1, dtype.numpy)).number << _BITS, arrays
    if op is Op.ADD:
        return np.where(a == zero, b, np.where(b == zero, a, -1))
    return np.where((a == zero) | (b == zero), addend[0] if addend else zero, -1)


def _without_repeats(arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Shorten to 1 each axis along which no array varies."""
    for axis, length in enumerate(arrays[0].shape):
        firsts = [array.take([0], axis) for array in arrays]
        if length > 1 and all((a == first).all() for a, first in zip(arrays, firsts, strict=True)):
            arrays = firsts
    return arrays


def _element(graph: Graph, reference: int) -> Node:
    node, position = graph.nodes[reference >> _BITS], reference & _POSITION
    if node.size == 1:
        return node
    if node.is_constant:
        return graph.constant(node.values[position : position + 1])
    return writes.take(graph, node, graph.constant(np.array(position, INDEX.numpy)))
