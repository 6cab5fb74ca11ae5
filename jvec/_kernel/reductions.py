"""Operations along axes: reductions, running totals, matrix products and sorts."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jvec._kernel.dtypes import BOOL, INDEX
from jvec._kernel.graph import UNROLL
from jvec._kernel.ops import Op
from jvec._kernel.tensor import Tensor, concatenate, stack

Combine = Callable[..., list[Tensor]]  # (*totals, *terms) -> totals

_SHORT = 4  # terms; so few are added one by one, for any number of totals
_IN_A_ROW = 16  # terms that a general function combines in order; more go in pairs
_BLOCK = 16  # terms of a partial sum of floats; one long sum would gather errors of rounding


def reduce(
    arrays: list[Tensor],
    initial: list[Tensor],
    axes: Sequence[int],
    combine: Combine,
    op: Op | None,
) -> list[Tensor]:
    """`op` is the graph operation that `combine` is, if it is just one."""
    if op is not None and _is_long(arrays[0], axes):
        return [_fold(op, arrays, initial[0], axes)]
    terms = [_terms_first(array, axes) for array in arrays]
    while (count := terms[0].shape[0]) > _IN_A_ROW and op is None:
        even = count - count % 2
        sums = combine(*(t[0:even:2] for t in terms), *(t[1:even:2] for t in terms))
        terms = [concatenate([pairs, t[even:]]) for pairs, t in zip(sums, terms, strict=True)]
    totals = [start.moved(np.broadcast_to, terms[0].shape[1:]) for start in initial]
    for i in range(count):
        if op is Op.ADD and count > 1:  # `combine` would skip an initial zero, and keep -0
            totals = [totals[0] + terms[0][i]]
        else:
            totals = combine(*totals, *(t[i] for t in terms))
    return totals


def accumulate(
    array: Tensor, initial: Tensor, axis: int, combine: Combine, op: Op | None
) -> Tensor:
    """Running totals."""
    terms = array.moved(np.moveaxis, axis, -1)
    if op is Op.ADD and array.dtype.is_float:
        return _running_sums(terms, initial).moved(np.moveaxis, -1, axis)
    if op is not None:
        return _running(op, terms, initial).moved(np.moveaxis, -1, axis)
    totals = [initial.moved(np.broadcast_to, terms.shape[:-1])]
    for i in range(terms.shape[-1]):
        totals += combine(totals[-1], terms[..., i])
    return stack(totals[1:], axis)


def _running(op: Op, terms: Tensor, initial: Tensor) -> Tensor:
    """Along the last axis, one term after another."""
    graph, count = terms.graph, terms.shape[-1]
    if _is_long(terms, (-1,)):
        args = initial.operand(), graph.constant(np.arange(terms.size) % count == 0), terms.row()
        node = graph.node(Op.RUNNING, terms.dtype, terms.size, args, op)
        return Tensor.of(graph, node, terms.shape)
    columns = (terms[..., i] for i in range(count))
    totals = itertools.accumulate(columns, lambda a, b: a.apply(op, b), initial=initial)
    return stack([*totals][1:], -1)


def _running_sums(terms: Tensor, initial: Tensor) -> Tensor:
    """As in XLA, each block's sums are added to the total before it."""
    *rest, count = terms.shape
    if count <= _BLOCK:
        return _running(Op.ADD, terms, initial)
    padded = concatenate([terms, terms.like(np.zeros((*rest, -count % _BLOCK)))], -1)
    within = _running(Op.ADD, padded.reshape((*rest, -1, _BLOCK)), terms.like(0))
    first = initial.moved(np.broadcast_to, (*rest, 1))
    before = concatenate([first, _running_sums(within[..., :-1, -1], initial)], -1)
    return (within + before[..., None]).reshape(padded.shape)[..., :count]


def dot(left: Tensor, right: Tensor) -> Tensor:
    """`[batch, row, term]` by `[batch, term, column]`."""
    shape = (*left.shape, right.shape[2])
    left, right = (x.moved(np.broadcast_to, shape) for x in (left[..., None], right[:, None]))
    total = left.like(np.zeros((*shape[:2], shape[3])))
    is_float, add = left.dtype.is_float, Op.OR if left.dtype is BOOL else Op.ADD
    factors = [left, right] if is_float else [left & right if add is Op.OR else left * right]
    op = Op.FMA if is_float else add
    if _is_long(left, (2,)):
        return _fold(op, factors, left.like(0), (2,))
    if shape[2] == 1 and is_float:  # XLA adds it to no zero, so -0 stays -0
        return (left * right)[:, :, 0]
    for i in range(shape[2]):
        first, *others = (factor[:, :, i] for factor in factors)
        total = first.apply(op, *others, total)
    return total


def _is_long(terms: Tensor, axes: Sequence[int]) -> bool:
    count = math.prod(terms.shape[axis] for axis in axes)
    return terms.size > 4 * UNROLL and count > _SHORT and not terms.graph.is_sparse


def _fold(op: Op, terms: list[Tensor], initial: Tensor, axes: Sequence[int]) -> Tensor:
    """The terms stay in their own order, so that the loop that makes them can also add them."""
    graph, shape = initial.graph, terms[0].shape
    kept = [length for axis, length in enumerate(shape) if axis not in axes]
    summed = [length if axis in axes else 1 for axis, length in enumerate(shape)]
    is_float_sum = op in (Op.ADD, Op.FMA) and initial.dtype.is_float
    parts = -(-math.prod(summed) // _BLOCK) if is_float_sum else 1
    # Neighbouring terms go to different partial sums, so that none waits for the one before.
    firsts = np.expand_dims(parts * np.arange(math.prod(kept)).reshape(kept), tuple(axes))
    index = firsts + np.arange(math.prod(summed)).reshape(summed) % parts
    start = initial if parts == 1 else initial.like(-0.0)
    args = start.operand(), graph.constant(index.astype(INDEX.numpy).ravel())
    args_and_terms = (*args, *(term.operand() for term in terms))
    node = graph.node(Op.FOLD, initial.dtype, firsts.size * parts, args_and_terms, op)
    if parts == 1:
        return Tensor.of(graph, node, kept)
    partial_sums = Tensor.of(graph, node, (*kept, parts))
    return reduce([partial_sums], [initial], [len(kept)], lambda a, b: [a + b], Op.ADD)[0]


def _terms_first(array: Tensor, axes: Sequence[int]) -> Tensor:
    moved = array.moved(np.moveaxis, sorted(axes), range(len(axes)))
    return moved.reshape((math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :]))


def sort(arrays: list[Tensor], axis: int, is_before: Combine) -> list[Tensor]:
    """A stable sort. `is_before` takes a pair of elements from each array."""
    arrays = [array.moved(np.moveaxis, axis, -1) for array in arrays]
    shape = arrays[0].shape
    origins = np.broadcast_to(np.arange(shape[-1], dtype=INDEX.numpy), shape)
    arrays.append(Tensor.constant(arrays[0].graph, origins))
    for lower, upper in _sorting_network(shape[-1]):
        pairs = [(array[..., lower], array[..., upper]) for array in arrays]
        in_order = is_before(*(x for pair in pairs[:-1] for x in pair))[0]
        reversed_ = is_before(*(x for pair in pairs[:-1] for x in pair[::-1]))[0]
        swap = reversed_ | (~in_order & (pairs[-1][0] > pairs[-1][1]))
        arrays = [
            array.updated((..., lower), swap.where(b, a)).updated((..., upper), swap.where(a, b))
            for array, (a, b) in zip(arrays, pairs, strict=True)
        ]
    return [array.moved(np.moveaxis, -1, axis) for array in arrays[:-1]]


def _sorting_network(length: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The pairs that each round of a bitonic sort compares, all in ascending order."""
    positions = np.arange(length)
    for level in range((length - 1).bit_length()):
        for mask in (2 ** (level + 1) - 1, *(2**bit for bit in reversed(range(level)))):
            partners = positions ^ mask
            compared = (positions < partners) & (partners < length)
            yield positions[compared], partners[compared]
