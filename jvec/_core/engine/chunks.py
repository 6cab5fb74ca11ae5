"""Running a batch a chunk at a time."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jvec._core.engine.devices import vary_like
from jvec._core.world.state import State


def in_chunks(
    function: Callable[[State], tuple[State, Any]], state: State, size: int | None
) -> tuple[State, Any]:
    """`function(state) -> state, [time, *batch, ...]`, on at most `size` worlds at a time."""
    batch_shape = state.batch_shape
    count = math.prod(batch_shape)
    if size is None or not batch_shape or size > count:
        return function(state)
    chunks = -(-count // size)
    size = -(-count // chunks)  # as even as they can be
    flat = jax.tree.map(lambda x: x.reshape(count, *x.shape[len(batch_shape) :]), state)

    def take(start: Array | int) -> State:
        if size == 1:  # no batch axis and so no vmap: with jit disabled, values are concrete
            return jax.tree.map(lambda x: x[start], flat)
        return jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, start, size), flat)

    def run_chunk(index: Array, results: tuple[State, Any]) -> tuple[State, Any]:
        # The last chunk overlaps the one before it, so that one program serves any remainder.
        start = jnp.minimum(index * size, count - size)
        last, series = function(take(start))

        def write(whole: Any, part: Any, axis: int) -> Any:
            return jax.tree.map(
                lambda w, p: lax.dynamic_update_index_in_dim(w, p, start, axis), whole, part
            )

        return write(results[0], last, 0), write(results[1], series, 1)

    def allocate(part: Any) -> Array:
        return jnp.zeros((len(part), count, *part.shape[1 + (size > 1) :]), part.dtype)

    with jax.disable_jit(False):  # only shapes are wanted, so do not unroll the scan
        series = jax.tree.map(allocate, jax.eval_shape(function, take(0))[1])
    last, series = lax.fori_loop(0, chunks, run_chunk, vary_like((flat, series)))
    return (
        jax.tree.map(lambda x: x.reshape(batch_shape + x.shape[1:]), last),
        jax.tree.map(lambda x: x.reshape(len(x), *batch_shape, *x.shape[2:]), series),
    )
