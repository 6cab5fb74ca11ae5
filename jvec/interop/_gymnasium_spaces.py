"""jvec's spaces as Gymnasium's, and back."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jvec import Box, Discrete
from jvec.extend import require


def to_gymnasium_space(space: Any) -> Any:
    """Dicts become `Dict`, and any other container a `Tuple` of its children."""
    spaces = require("gymnasium.spaces", "gymnasium")
    if isinstance(space, Discrete):
        if space.shape:
            return spaces.MultiDiscrete(np.full(space.shape, space.n))
        return spaces.Discrete(space.n)
    if isinstance(space, Box):
        return spaces.Box(np.array(space.low), np.array(space.high), space.shape, space.dtype)
    if jax.tree_util.all_leaves([space]):
        raise TypeError(f"expected a jvec.Discrete, a jvec.Box or a pytree of them, got {space!r}")
    parts = children_of(space)
    if isinstance(parts, dict):
        return spaces.Dict([(name, to_gymnasium_space(part)) for name, part in parts.items()])
    return spaces.Tuple(map(to_gymnasium_space, parts))


def children_of(node: Any) -> dict[Any, Any] | tuple[Any, ...]:
    """One level of a pytree as a plain dict or tuple, in the order of its leaves."""
    pairs, _ = jax.tree_util.tree_flatten_with_path(node, is_leaf=lambda x: x is not node)
    if isinstance(node, Mapping) and all(hasattr(path[0], "key") for path, _ in pairs):
        return {path[0].key: child for path, child in pairs}
    return tuple(child for _, child in pairs)


def from_gymnasium_space(space: Any) -> Any:
    """A pytree of jvec's spaces with the same members, in JAX's dtypes.

    jvec's `Discrete` counts from 0 and has one `n`. Choices that start elsewhere, or whose counts
    differ, therefore become a `Box` of int32 with the same bounds: no value is ever shifted.
    """
    spaces = require("gymnasium.spaces", "gymnasium")
    if isinstance(space, spaces.Dict):
        return {name: from_gymnasium_space(part) for name, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(from_gymnasium_space, space.spaces))
    if isinstance(space, spaces.Box):
        return _from_box(space)
    if isinstance(space, spaces.MultiBinary):
        return Discrete(2, space.shape)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec, np.int64)
        start = np.asarray(space.start, np.int64)
        if not start.any() and np.unique(counts).size == 1:
            return Discrete(int(counts.flat[0]), space.shape)
        return Box(start, start + counts - 1, space.shape, np.int32)
    raise TypeError(
        f"jvec has no counterpart of {space!r}. Values must be arrays of a fixed shape: use "
        "Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
    )


def _from_box(space: Any) -> Box:
    """With x64 off, 64-bit bounds beyond the range of 32 bits are no bounds at all."""
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(space.dtype))
    low, high = space.low, space.high
    if dtype != space.dtype:
        limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        low = np.where(low < limits.min, -np.inf, low)
        high = np.where(high > limits.max, np.inf, high)
    return Box(low, high, space.shape, dtype)
