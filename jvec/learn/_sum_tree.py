"""Drawing an index in proportion to its weight, in time that grows with the log of their number."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec

_FAN = 16  # children of a node. They are read together, from one cache line

Tree = list[Array]
"""Levels of `[node, child]`. The first has the weights; each entry of the next is a row's sum."""


def zeros(size: int) -> Tree:
    nodes = -(-size // _FAN)
    return [jnp.zeros((nodes, _FAN), jnp.float32), *(zeros(nodes) if nodes > 1 else [])]


def get(tree: Tree, index: Array) -> Array:
    return tree[0][index // _FAN, index % _FAN]


def update(tree: Tree, index: Array, weight: Array) -> Tree:
    """A repeated index takes its largest weight. Sums are made anew, so they never drift."""
    index, child = index // _FAN, index % _FAN
    levels = [tree[0].at[index, child].set(0).at[index, child].max(weight)]
    for level in tree[1:]:
        total, index, child = levels[-1][index].sum(-1), index // _FAN, index % _FAN
        levels.append(level.at[index, child].set(total))
    return levels


def sample(tree: Tree, key: Array, count: int) -> Array:
    """Each level has a draw of its own, as one float32 cannot tell millions of indices apart."""
    index, up_to = jnp.zeros(count, jnp.int32), np.tri(_FAN, dtype=bool)
    draws = jvec.random.uniform(key, (len(tree), count, 1), jnp.float32)
    for level, draw in zip(reversed(tree), draws, strict=True):
        weights = level[index]
        cumulative = jnp.where(up_to, weights[:, None], 0).sum(-1)
        # The last child that starts at or below the draw. Rounding cannot choose an empty one.
        is_candidate = (weights > 0) & (cumulative - weights <= draw * cumulative[:, -1:])
        is_candidate |= (weights > 0) & (cumulative == weights)
        child = jnp.where(is_candidate, np.arange(_FAN, dtype=np.int32), 0).max(-1)
        index = index * _FAN + child
    return index
