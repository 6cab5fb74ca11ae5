"""Reading and writing at computed indices. As in XLA, reads clamp and writes out of range drop."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jvec._kernel.dtypes import INDEX
from jvec._kernel.graph import UNROLL
from jvec._kernel.ops import Op
from jvec._kernel.tensor import Tensor
from jvec._kernel.writes import LARGE

Combine = Callable[..., list[Tensor]]  # (*old, *new, where) -> the values to keep where it is true

_FEW_PLACES = 16  # up to this many, selects are faster than a gather from memory
_MAX_SELECTS = 256


class Windows(NamedTuple):
    """Equal boxes in an array, by flat position: `anchors + start + offsets`."""

    anchors: np.ndarray  # [window]; the part of each start that is known
    start: Tensor  # int32 [window]; the computed part, clamped
    fits: Tensor  # bool [window]; it needed no clamping
    places: np.ndarray  # every value that `start` can have
    offsets: np.ndarray  # [element of a window]


def windows(array: Tensor, sizes: Sequence[int], starts: dict[int, Tensor], count: int) -> Windows:
    """`count` boxes of shape `sizes`. `starts` has a `[count]` index for some of the axes."""
    graph, shape = array.graph, array.shape
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    anchors, places = np.zeros(count, np.int64), np.zeros(1, np.int64)
    start = Tensor.constant(graph, np.zeros(count, INDEX.numpy))
    fits = Tensor.constant(graph, np.full(count, True))
    for axis, index in starts.items():
        last = min(shape[axis] - sizes[axis], np.iinfo(index.dtype.numpy).max)
        clamped = index.clip(0, last) if last else index.like(np.zeros(count))
        fits &= clamped.equals(index)
        if (known := clamped.values()) is not None:
            anchors += known.astype(np.int64) * strides[axis]
        else:
            start += clamped.convert(INDEX) * strides[axis]
            places = np.add.outer(places, np.arange(last + 1) * strides[axis]).ravel()
    offsets = np.arange(array.size).reshape(shape)[tuple(slice(size) for size in sizes)].ravel()
    return Windows(anchors, start, fits, places, offsets)


def read(array: Tensor, boxes: Windows) -> Tensor:
    """`[window, element]`."""
    flat, known = array.reshape(-1), boxes.anchors[:, None] + boxes.offsets
    code = len(boxes.places) * (known.size if known.size <= UNROLL else 2)
    if len(boxes.places) <= _FEW_PLACES and code <= _MAX_SELECTS:
        result = flat[known]
        for place in boxes.places[1:]:
            result = boxes.start.equals(place)[:, None].where(flat[known + place], result)
        return result
    return flat.take(boxes.start[:, None] + known)


def pays_to_put(array: Tensor, boxes: Windows) -> bool:
    """Whether `put` is faster than `write`."""
    places, count = len(boxes.places), len(boxes.anchors) * len(boxes.offsets)
    return places > _FEW_PLACES and places * count > LARGE and not array.graph.is_sparse


def put(array: Tensor, boxes: Windows, updates: Tensor, op: Op | None) -> Tensor:
    """Store `updates`, `[window, element]`, or combine them by `op`. It touches nothing else."""
    index = boxes.start[:, None] + (boxes.anchors[:, None] + boxes.offsets)
    fits = boxes.fits[:, None].moved(np.broadcast_to, index.shape)
    return array.put(index.reshape(-1), updates.reshape(-1), fits.reshape(-1), op)


def write(
    arrays: list[Tensor], boxes: Windows, updates: list[Tensor], combine: Combine
) -> list[Tensor]:
    """Combine `updates`, `[window, element]`, into `arrays`, one window after another.

    Every element that a window may reach is selected, so no index can write out of bounds.
    """
    flats = [array.reshape(-1) for array in arrays]
    hits = boxes.fits[:, None] & boxes.start[:, None].equals(boxes.places)
    targets = boxes.anchors[:, None, None] + boxes.places[:, None] + boxes.offsets
    for window, place, element in _rounds(targets):
        at, hit = targets[window, place, element], hits[window, place]
        old = [flat[at] for flat in flats]
        new = combine(*old, *(update[window, element] for update in updates), where=hit)
        flats = [
            flat.updated(at, hit.where(after, before))
            for flat, after, before in zip(flats, new, old, strict=True)
        ]
    return [flat.reshape(array.shape) for flat, array in zip(flats, arrays, strict=True)]


def _rounds(targets: np.ndarray) -> Any:
    """Indices into `targets`, in groups with no target twice. Repeats keep their order."""
    flat = targets.ravel()
    order = np.argsort(flat, kind="stable")
    repeat = np.arange(flat.size) - np.searchsorted(flat[order], flat[order])
    order = order[np.argsort(repeat, kind="stable")]
    for group in np.split(order, np.cumsum(np.bincount(repeat))[:-1]):
        yield np.unravel_index(group, targets.shape)


def index_windows(
    array: Tensor,
    sizes: Sequence[int],
    indices: Tensor,
    vector_axis: int,
    axes: Sequence[int],
    batching: dict[int, int],
) -> Windows:
    """The windows of a gather or scatter, in the order of the other axes of `indices`.

    `indices` has a start for each of `axes` along `vector_axis`. `batching` maps an axis of the
    array to the axis of `indices` that counts through it.
    """
    if vector_axis == len(indices.shape):
        indices = indices[..., None]
    indices = indices.moved(np.moveaxis, vector_axis, 0)
    batch = indices.shape[1:]
    starts = {axis: indices[i].reshape(-1) for i, axis in enumerate(axes)}
    for axis, counter in batching.items():
        position = np.indices(batch, INDEX.numpy)[counter - (counter > vector_axis)]
        starts[axis] = Tensor.constant(array.graph, position.ravel())
    return windows(array, sizes, starts, math.prod(batch))
