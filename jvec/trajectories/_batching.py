"""Rearranging the time and batch axes. Agent axes are never touched.

Each function takes any pytree of `[time, *batch, ...]` arrays. The batch shape comes from a `Step`
in it, or else from `batch_shape`.
"""

import functools
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jvec import random
from jvec.extend import as_count, as_keys
from jvec.trajectories._axes import frame_shape
from jvec.typing import PyTree, Shape


def flatten(tree: PyTree, *, batch_shape: int | Shape | None = None) -> Any:
    """Reshape `[time, *batch, ...]` arrays to `[frame, ...]`.

    Without a `Step` in `tree`, give `batch_shape`.
    """
    return _flatten(tree, frame_shape(tree, batch_shape))


def batch_major(tree: PyTree, *, batch_shape: int | Shape | None = None) -> Any:
    """Transpose `[time, *batch, ...]` arrays to `[*batch, time, ...]`.

    This is for export: the other functions here need time first. Without a `Step` in `tree`, give
    `batch_shape`.
    """
    last = len(frame_shape(tree, batch_shape)) - 1
    return jax.tree.map(lambda x: jnp.moveaxis(x, 0, last), tree)


def minibatches(
    key: Any, tree: PyTree, num_minibatches: int, *, batch_shape: int | Shape | None = None
) -> Any:
    """Shuffle the frames into `[num_minibatches, frame, agent, ...]`, each frame exactly once.

    Without a `Step` in `tree`, give `batch_shape`.
    """
    shape = frame_shape(tree, batch_shape)
    count = _as_divisor("num_minibatches", num_minibatches, math.prod(shape), "frames")
    return _shuffle(_as_key(key), tree, shape, count, None)


def sequence_minibatches(
    key: Any,
    tree: PyTree,
    num_minibatches: int,
    *,
    length: int | None = None,
    batch_shape: int | Shape | None = None,
) -> Any:
    """Shuffle runs of steps into `[num_minibatches, length, sequence, agent, ...]`.

    A sequence is `length` consecutive steps of one world, by default the whole rollout, and may
    cross the end of an episode. Without a `Step` in `tree`, give `batch_shape`.
    """
    shape = frame_shape(tree, batch_shape)
    length = shape[0] if length is None else _as_divisor("length", length, shape[0], "time steps")
    count = _as_divisor("num_minibatches", num_minibatches, math.prod(shape) // length, "sequences")
    return _shuffle(_as_key(key), tree, shape, count, length)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _shuffle(key: Array, tree: PyTree, shape: Shape, count: int, length: int | None) -> Any:
    frames, worlds = math.prod(shape), math.prod(shape[1:])
    if length is None:
        chosen = _permutation(key, frames).reshape(count, -1)
    else:
        sequence = _permutation(key, frames // length).reshape(count, 1, -1)
        time = sequence // worlds * length + jnp.arange(length)[:, None]
        chosen = time * worlds + sequence % worlds
    return jax.tree.map(lambda x: x[chosen], _flatten(tree, shape))


def _permutation(key: Array, size: int) -> Array:
    """A uniform shuffle. On CPU, sorting one array is five times as fast as sorting it by another.

    So each word holds random bits above its own position. As in `jax.random.permutation`, rounds
    of this stable sort go on until ties are rare: fewer than one shuffle in 2,000 has two items
    that tie in every round, and so keep their order.
    """
    width = (size - 1).bit_length()
    if width > 20:  # few bits would be left for each round
        return jax.random.permutation(key, size)
    positions = jnp.arange(size, dtype=jnp.uint32)

    def shuffle(key: Array) -> Array:
        return jax.lax.sort(random.bits(key, size) << width | positions) % 2**width

    rounds = math.ceil((2 * width + 10) / (32 - width))
    orders = jax.vmap(shuffle)(random.split(key, rounds)).astype(jnp.int32)
    return functools.reduce(operator.getitem, jnp.unstack(orders))


def _flatten(tree: PyTree, shape: Shape) -> Any:
    return jax.tree.map(lambda x: x.reshape(math.prod(shape), *x.shape[len(shape) :]), tree)


def _as_key(key: Any) -> Array:
    key = as_keys(key)
    if key.shape != ():
        raise ValueError(f"a shuffle needs one key, got keys of shape {key.shape}")
    return key


def _as_divisor(name: str, value: Any, total: int, what: str) -> int:
    count = as_count(name, value)
    if total % count:
        small = [n for n in range(1, math.isqrt(total) + 1) if total % n == 0]
        divisors = {*small, *(total // n for n in small)}
        nearest = sorted(sorted(divisors, key=lambda n: (abs(n - count), n))[:2])
        raise ValueError(
            f"{name}={count} does not divide the {total:,} {what}, so some would be left out; "
            f"try {' or '.join(map(str, nearest))}"
        )
    return count
