"""StableHLO's operations on whole arrays: their attributes, in terms of tensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from jax.extend.mlir.dialects import stablehlo

from jvec._kernel import elementwise, indexing, reductions
from jvec._kernel.blocks import Block, Operation
from jvec._kernel.errors import Unsupported
from jvec._kernel.graph import Graph
from jvec._kernel.ops import ASSOCIATIVE, Negated, Op
from jvec._kernel.stablehlo import MAX_ELEMENTS
from jvec._kernel.tensor import Tensor, concatenate, multiply_add

_MAX_TERMS = MAX_ELEMENTS  # of one product, windowed reduction or scatter
_LARGE_PRODUCT = 4096  # terms; XLA's tiled matrix products are then faster


class Context(Protocol):
    graph: Graph

    def elementwise(self, block: Block) -> Callable[..., list[Tensor]]:
        """A block of scalar operations, as a function of tensors.

        Its keyword `where` may say which elements of the results will be read.
        """

    def note_slow(self, reason: str) -> None:
        """Say that XLA does the current operation with far less work."""


RULES: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {}


def _rule(function: Any) -> Any:
    """Rules take `(context, op, *operands)`."""
    RULES[function.__name__.removeprefix("_")] = function
    return function


def _check_terms(op: Operation, count: int) -> None:
    if count > _MAX_TERMS:
        raise Unsupported(f"`{op.name}` is too large: it has {count:,} terms")


@_rule
def _constant(context: Context, op: Operation) -> Tensor:
    shape, dtype = op.types[0]
    values = np.asarray(op.attributes["value"]).astype(dtype.numpy)
    return Tensor.constant(context.graph, values.reshape(shape))


@_rule
def _iota(context: Context, op: Operation) -> Tensor:
    shape, dtype = op.types[0]
    counts = np.indices(shape, sparse=True)[op.attributes["iota_dimension"]].astype(dtype.numpy)
    return Tensor.constant(context.graph, counts).moved(np.broadcast_to, shape)


@_rule
def _convert(_: Context, op: Operation, x: Tensor) -> Tensor:
    return elementwise.convert(x, op.types[0].dtype)


@_rule
def _bitcast_convert(_: Context, op: Operation, x: Tensor) -> Tensor:
    return elementwise.bitcast(x, op.types[0].dtype)


@_rule
def _compare(_: Context, op: Operation, x: Tensor, y: Tensor) -> Tensor:
    direction = stablehlo.ComparisonDirectionAttr(op.attributes["comparison_direction"]).value
    is_total = "TOTALORDER" in str(op.attributes.get("compare_type"))
    return elementwise.compare(direction, is_total, x, y)


@_rule
def _fma(context: Context, op: Operation, x: Tensor, y: Tensor, addend: Tensor) -> Tensor:
    negated = op.attributes.get("negated")  # newer JAX also writes this operation itself
    if negated is not Negated.PRODUCT and elementwise.is_zero(addend):
        return x * y
    if negated and op.attributes["has_two_products"] and not context.graph.is_sparse:
        # Both products are rounded, so that equal ones cancel.
        return addend - x * y if negated is Negated.PRODUCT else x * y - addend
    return multiply_add(negated, x, y, addend)


@_rule
def _optimization_barrier(_: Context, __: Operation, *operands: Tensor) -> Sequence[Tensor]:
    return operands


RULES["sharding_constraint"] = _optimization_barrier  # one world is never split


@_rule
def _reshape(_: Context, op: Operation, x: Tensor) -> Tensor:
    return x.reshape(op.types[0].shape)


@_rule
def _broadcast_in_dim(_: Context, op: Operation, x: Tensor) -> Tensor:
    shape, axes = op.types[0].shape, op.attributes["broadcast_dimensions"]
    if axes:
        new = tuple(axis for axis in range(len(shape)) if axis not in axes)
        x = x.moved(np.transpose, np.argsort(axes)).moved(np.expand_dims, new)
    return x.moved(np.broadcast_to, shape) if shape else x


@_rule
def _transpose(_: Context, op: Operation, x: Tensor) -> Tensor:
    return x.moved(np.transpose, op.attributes["permutation"])


@_rule
def _reverse(_: Context, op: Operation, x: Tensor) -> Tensor:
    return x.moved(np.flip, op.attributes["dimensions"])


@_rule
def _slice(_: Context, op: Operation, x: Tensor) -> Tensor:
    bounds = (op.attributes[name] for name in ("start_indices", "limit_indices", "strides"))
    return x[tuple(map(slice, *bounds))]


@_rule
def _concatenate(_: Context, op: Operation, *parts: Tensor) -> Tensor:
    return concatenate(parts, op.attributes["dimension"])


@_rule
def _pad(_: Context, op: Operation, x: Tensor, filler: Tensor) -> Tensor:
    names = "edge_padding_low", "edge_padding_high", "interior_padding"
    return _padded(x, filler, *(op.attributes[name] for name in names))


def _padded(x: Tensor, filler: Tensor, lows: Any, highs: Any, gaps: Any) -> Tensor:
    """Negative padding crops."""
    for axis, (low, high, gap) in enumerate(zip(lows, highs, gaps, strict=True)):
        length = x.shape[axis]
        padded = low + length + gap * max(length - 1, 0) + high
        source, rest = np.divmod(np.arange(padded) - low, gap + 1)
        source = np.where((rest == 0) & (source >= 0) & (source < length), source, length)
        edge = filler.moved(np.broadcast_to, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        x = concatenate([x, edge], axis).moved(np.take, source, axis)
    return x


def _box(x: Tensor, sizes: Sequence[int], starts: Sequence[Tensor]) -> indexing.Windows:
    return indexing.windows(x, sizes, {a: start[None] for a, start in enumerate(starts)}, 1)


@_rule
def _dynamic_slice(_: Context, op: Operation, x: Tensor, *starts: Tensor) -> Tensor:
    shape = op.types[0].shape
    return indexing.read(x, _box(x, shape, starts)).reshape(shape)


@_rule
def _dynamic_update_slice(
    context: Context, op: Operation, x: Tensor, update: Tensor, *starts: Tensor
) -> Sequence[Tensor]:
    box = _box(x, update.shape, starts)
    box = box._replace(fits=box.fits.like([True]))  # unlike a scatter, this clamps
    update = update.reshape((1, -1))
    if indexing.pays_to_put(x, box):
        return [indexing.put(x, box, update, None)]
    return _write(context, op, [x], box, [update], lambda _, new, where: [new])


@_rule
def _gather(_: Context, op: Operation, x: Tensor, indices: Tensor) -> Tensor:
    numbers = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    batching = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    boxes = indexing.index_windows(
        x,
        op.attributes["slice_sizes"],
        indices,
        numbers.index_vector_dim,
        numbers.start_index_map,
        dict(batching),
    )
    shape = op.types[0].shape
    order = _windows_last(len(shape), numbers.offset_dims)
    result = indexing.read(x, boxes).reshape([shape[axis] for axis in order])
    return result.moved(np.transpose, np.argsort(order))


@_rule
def _scatter(context: Context, op: Operation, *operands: Tensor) -> Sequence[Tensor]:
    count = len(op.results)
    arrays, indices, updates = list(operands[:count]), operands[count], operands[count + 1 :]
    numbers = stablehlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
    batching = zip(numbers.input_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    lengths = iter(updates[0].shape[axis] for axis in numbers.update_window_dims)
    single = [*numbers.inserted_window_dims, *numbers.input_batching_dims]
    sizes = [1 if axis in single else next(lengths) for axis in range(len(arrays[0].shape))]
    axes = numbers.scattered_dims_to_operand_dims
    if not updates[0].size:
        return arrays
    boxes = indexing.index_windows(
        arrays[0], sizes, indices, numbers.index_vector_dim, axes, dict(batching)
    )
    order = _windows_last(len(updates[0].shape), numbers.update_window_dims)
    rows = [u.moved(np.transpose, order).reshape((len(boxes.anchors), -1)) for u in updates]
    is_set = count == 1 and op.regions[0].results == op.regions[0].arguments[1:]
    if (is_set or _monoid(op)) and indexing.pays_to_put(arrays[0], boxes):
        return [indexing.put(arrays[0], boxes, rows[0], _monoid(op))]
    return _write(context, op, arrays, boxes, rows, context.elementwise(op.regions[0]))


def _windows_last(rank: int, window_axes: Sequence[int]) -> list[int]:
    return [*(axis for axis in range(rank) if axis not in window_axes), *window_axes]


def _write(
    context: Context,
    op: Operation,
    arrays: list[Tensor],
    boxes: indexing.Windows,
    updates: list[Tensor],
    combine: indexing.Combine,
) -> list[Tensor]:
    selects = updates[0].size * len(boxes.places)
    _check_terms(op, selects)
    if selects > max(4096, 16 * (arrays[0].size + updates[0].size)):
        context.note_slow(f"`{op.name}` would try {selects:,} places")
    return indexing.write(arrays, boxes, updates, combine) if selects else arrays


@_rule
def _reduce(context: Context, op: Operation, *operands: Tensor) -> Sequence[Tensor]:
    return _reduce_axes(context, op, operands, op.attributes["dimensions"])


def _reduce_axes(
    context: Context, op: Operation, operands: Sequence[Tensor], axes: Sequence[int]
) -> list[Tensor]:
    count, combine = len(op.results), context.elementwise(op.regions[0])
    arrays, initial = list(operands[:count]), list(operands[count:])
    return reductions.reduce(arrays, initial, axes, combine, _monoid(op))


def _monoid(op: Operation) -> Op | None:
    """The graph operation that a reduction's function is, if it is just one."""
    block = op.regions[0]
    if not len(op.results) == len(block.ops) == 1:
        return None
    only = block.ops[0]
    is_whole = only.results == block.results and sorted(only.operands) == block.arguments
    if is_whole and (plain := elementwise.PLAIN.get(only.name)) in ASSOCIATIVE:
        return elementwise.for_dtype(plain, op.types[0].dtype)
    return None


@_rule
def _reduce_window(context: Context, op: Operation, *operands: Tensor) -> Sequence[Tensor]:
    count, shape = len(op.results), operands[0].shape
    rank, window = len(shape), op.attributes["window_dimensions"]
    names = "window_strides", "base_dilations", "window_dilations"
    strides, spacings, dilations = (op.attributes.get(name, (1,) * rank) for name in names)
    padding = np.array(op.attributes.get("padding", np.zeros((rank, 2), int)))

    long = [axis for axis in range(rank) if window[axis] > 1 or padding[axis].any()]
    if count == len(long) == 1 and {*strides, *spacings, *dilations} == {1}:
        axis, length = long[0], shape[long[0]]
        if window[axis] == length and sorted(padding[axis]) == [0, length - 1]:  # as in cumsum
            flipped = () if padding[axis, 0] else (axis,)
            terms, combine = operands[0].moved(np.flip, flipped), context.elementwise(op.regions[0])
            totals = reductions.accumulate(terms, operands[1], axis, combine, _monoid(op))
            return [totals.moved(np.flip, flipped)]

    _check_terms(op, math.prod(op.types[0].shape) * math.prod(window))
    at = _sliding(op.types[0].shape, window, strides, dilations)
    boxes = [
        _padded(x, filler, padding[:, 0], padding[:, 1], np.subtract(spacings, 1))[at]
        for x, filler in zip(operands[:count], operands[count:], strict=True)
    ]
    return _reduce_axes(context, op, (*boxes, *operands[count:]), range(rank, 2 * rank))


def _sliding(shape: Any, window: Any, strides: Any, dilations: Any) -> tuple[np.ndarray, ...]:
    """The index `[*shape, *window]` of a window at each of `shape` places."""
    grid, rank = np.indices((*shape, *window), sparse=True), len(shape)
    return tuple(grid[a] * strides[a] + grid[rank + a] * dilations[a] for a in range(rank))


@_rule
def _convolution(context: Context, op: Operation, x: Tensor, weights: Tensor) -> Tensor:
    numbers, (shape, dtype) = (
        stablehlo.ConvDimensionNumbers(op.attributes["dimension_numbers"]),
        op.types[0],
    )
    if op.attributes["feature_group_count"] * op.attributes["batch_group_count"] > 1:
        raise Unsupported("`convolution` in groups is not supported")
    # Both become [batch or output feature, input feature, *space].
    axes = numbers.input_batch_dimension, numbers.input_feature_dimension
    x = elementwise.convert(x, dtype).moved(
        np.transpose, [*axes, *numbers.input_spatial_dimensions]
    )
    axes = numbers.kernel_output_feature_dimension, numbers.kernel_input_feature_dimension
    weights = weights.moved(np.transpose, [*axes, *numbers.kernel_spatial_dimensions])
    space, window = numbers.output_spatial_dimensions, weights.shape[2:]
    _check_product(context, op, math.prod(shape) * math.prod(weights.shape[1:]))

    names, rank = ("window_strides", "lhs_dilation", "rhs_dilation"), len(space)
    strides, spacings, dilations = (op.attributes.get(name, (1,) * rank) for name in names)
    padding = np.pad(
        np.array(op.attributes.get("padding", np.zeros((rank, 2), int))), [(2, 0), (0, 0)]
    )
    x = _padded(x, x.like(0), padding[:, 0], padding[:, 1], np.subtract((1, 1, *spacings), 1))
    places = [shape[axis] for axis in space]
    boxes = x[:, :, *_sliding(places, window, strides, dilations)].moved(np.moveaxis, 1, 1 + rank)
    columns = elementwise.convert(weights, dtype).reshape((1, weights.shape[0], -1))
    sums = reductions.dot(
        boxes.reshape((1, -1, columns.shape[2])), columns.moved(np.swapaxes, 1, 2)
    )
    order = [numbers.output_batch_dimension, *space, numbers.output_feature_dimension]
    return sums.reshape([shape[axis] for axis in order]).moved(np.transpose, np.argsort(order))


def _check_product(context: Context, op: Operation, terms: int) -> None:
    _check_terms(op, terms)
    if terms > _LARGE_PRODUCT and not context.graph.is_sparse:
        context.note_slow(f"`{op.name}` has {terms:,} multiply-adds")


@_rule
def _dot_general(context: Context, op: Operation, left: Tensor, right: Tensor) -> Tensor:
    numbers = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    shape, dtype = op.types[0]

    def as_matrices(x: Tensor, batch: list[int], summed: list[int]) -> Tensor:
        """`[batch, free, summed]`."""
        free = [axis for axis in range(len(x.shape)) if axis not in batch + summed]
        sizes = [math.prod(x.shape[axis] for axis in axes) for axes in (batch, free, summed)]
        x = elementwise.convert(x, dtype)
        return x.moved(np.transpose, batch + free + summed).reshape(sizes)

    left = as_matrices(left, numbers.lhs_batching_dimensions, numbers.lhs_contracting_dimensions)
    right = as_matrices(right, numbers.rhs_batching_dimensions, numbers.rhs_contracting_dimensions)
    _check_product(context, op, math.prod(shape) * left.shape[2])
    return reductions.dot(left, right.moved(np.swapaxes, 1, 2)).reshape(shape)


@_rule
def _sort(context: Context, op: Operation, *arrays: Tensor) -> Sequence[Tensor]:
    is_before = context.elementwise(op.regions[0])
    return reductions.sort(list(arrays), op.attributes["dimension"], is_before)
