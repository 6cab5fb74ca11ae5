"""Small array operations that the particle worlds share."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec


def scatter(key: Array, *counts: int) -> list[Array]:
    """A `[count, 2]` array of points from -1 to 1 for each count, all from one draw."""
    points = jvec.random.uniform(key, (sum(counts), 2), minval=-1, maxval=1)
    ends = np.cumsum(counts)
    return [points[end - count : end] for count, end in zip(counts, ends, strict=True)]


def as_choice(coordinate: Array, n: int) -> Array:
    """Turn a coordinate from `scatter` into a uniform int32 below `n`, which saves a key split."""
    return ((coordinate + 1) * (n / 2)).astype(jnp.int32)


def one_hot(index: Array, n: int) -> Array:
    """Floats `[..., n]`; all zero where `index` is negative."""
    return (index[..., None] == np.arange(n)).astype(float)


def norm(vectors: Array) -> Array:
    """Length along the last axis, of size 2, with a gradient of zero, not NaN, at zero."""
    squared = vectors[..., 0] ** 2 + vectors[..., 1] ** 2
    return jnp.where(squared == 0, 0, jnp.sqrt(jnp.where(squared == 0, 1, squared)))


def offsets(origins: Array, points: Array) -> Array:
    """From each origin to each point: `[origin, point, 2]`."""
    return points - origins[:, None]


def distances(origins: Array, points: Array) -> Array:
    """`[origin, point]`."""
    return norm(offsets(origins, points))


def of_others(pairs: Array) -> Array:
    """Drop the diagonal of `[agent, agent, ...]`, keeping the order: `[agent, agent - 1, ...]`."""
    n = len(pairs)
    is_before = np.tri(n, n - 1, -1, bool).reshape(n, n - 1, *(1,) * (pairs.ndim - 2))
    return jnp.where(is_before, pairs[:, :-1], pairs[:, 1:])


def for_each(agents: int, shared: Any) -> Array:
    """The same array for every agent: `[agent, ...]`."""
    return jnp.broadcast_to(shared, (agents, *jnp.shape(shared)))


def join(*parts: Array) -> Array:
    """Flatten each `[agent, ...]` part, and put them side by side: `[agent, feature]`."""
    return jnp.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
