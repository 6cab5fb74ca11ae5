"""What the JAX contenders share."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from contenders import Work


def compiled_work(
    function: Callable[[Any, Any], tuple[Any, Any]],
    parameters: Any,
    carry: Any,
    reuses_memory: bool = True,
) -> Work:
    """Time `function(parameters, carry) -> carry, kept`. Each run goes on from the last.

    If it `reuses_memory`, a run writes over what the last one kept. Fresh memory costs page faults,
    whose time is erratic and can outweigh the work.
    """
    executable: Any = None
    parameters, spare = jax.device_put(parameters), None  # or every call would send them

    def compile() -> None:
        nonlocal executable, spare
        traced = jax.jit(function)  # which both of the following share
        if reuses_memory:
            kept = traced.eval_shape(parameters, carry)[1]
            spare = jax.tree.map(lambda x: jax.device_put(np.empty(x.shape, x.dtype)), kept)
        reusing = jax.jit(lambda *given: traced(*given[:2]), donate_argnums=2, keep_unused=True)
        executable = reusing.lower(parameters, carry, spare).compile()

    def run() -> list[jax.Array]:
        nonlocal carry, spare
        carry, kept = jax.block_until_ready(executable(parameters, carry, spare))
        spare = kept if reuses_memory else None
        return jax.tree.leaves(kept)

    return Work(run, compile, program=(function, parameters, carry))


def scanned_work(
    step: Callable[[Any, jax.Array, Any, Any], tuple[Any, Any]],
    draw: Callable[[jax.Array, tuple[int, ...]], Any],
    parameters: Any,
    batch: Any,
    *,
    worlds: int,
    length: int,
    draws_ahead: bool,
) -> Work:
    """The usual hand-written loop around one world's `step(parameters, key, world, action)`.

    `draw(key, shape)` gives a batch of actions in one call. With `draws_ahead`, the actions and
    keys of all the steps are drawn before the loop. Neither form is always the faster.
    """

    def inputs(key: jax.Array, shape: tuple[int, ...]) -> tuple[jax.Array, Any]:
        step_key, action_key = jax.random.split(key)
        return jax.random.split(step_key, shape), draw(action_key, shape)

    def rollout(parameters: Any, carry: Any) -> tuple[Any, Any]:
        def advance(batch: Any, drawn: Any) -> tuple[Any, Any]:
            keys, actions = drawn if draws_ahead else inputs(drawn, (worlds,))
            return jax.vmap(step, (None, 0, 0, 0))(parameters, keys, batch, actions)

        next_key, key = jax.random.split(carry[0])
        drawn = inputs(key, (length, worlds)) if draws_ahead else jax.random.split(key, length)
        batch, kept = jax.lax.scan(advance, carry[1], drawn)
        return (next_key, batch), kept

    # As after a first rollout: a weak type from reset would not match the compiled signature.
    carry = jax.tree.map(lambda x: x.astype(x.dtype), batch)
    return compiled_work(rollout, parameters, (jax.random.key(1), carry))


def sample(space: Any, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """A batch of actions from another library's `Discrete` or `Box`."""
    if hasattr(space, "n"):
        return jax.random.randint(key, shape, 0, space.n)
    return jax.random.uniform(key, shape + space.shape, minval=space.low, maxval=space.high)


def world_keys(worlds: int) -> jax.Array:
    return jax.random.split(jax.random.key(0), worlds)
