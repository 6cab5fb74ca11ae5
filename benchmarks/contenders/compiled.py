"""What the JAX contenders share."""

from collections.abc import Callable
from typing import Any

import jax

from contenders import Work


def compiled_work(
    function: Callable[[Any, Any], tuple[Any, Any]], parameters: Any, carry: Any
) -> Work:
    """Time `function(parameters, carry) -> carry, kept`. Each run goes on from the last."""
    executable: Any = None

    def compile() -> None:
        nonlocal executable
        jax.clear_caches()
        executable = jax.jit(function).lower(parameters, carry).compile()

    def run() -> list[jax.Array]:
        nonlocal carry
        carry, kept = jax.block_until_ready(executable(parameters, carry))
        return jax.tree.leaves(kept)

    return Work(run, compile)


def scanned_work(
    step: Callable[[Any, jax.Array, jax.Array, Any], tuple[Any, Any]],
    parameters: Any,
    batch: Any,
    worlds: int,
    length: int,
) -> Work:
    """The usual hand-written loop around `step(parameters, action_key, step_key, world)`."""

    def rollout(parameters: Any, carry: Any) -> tuple[Any, Any]:
        def advance(carry: Any, _: None) -> tuple[Any, Any]:
            key, batch = carry
            key, *keys = jax.random.split(key, 3)
            action_keys, step_keys = (jax.random.split(k, worlds) for k in keys)
            batch, kept = jax.vmap(step, (None, 0, 0, 0))(parameters, action_keys, step_keys, batch)
            return (key, batch), kept

        return jax.lax.scan(advance, carry, length=length)

    # As after a first rollout: a weak type from reset would not match the compiled signature.
    carry = jax.tree.map(lambda x: x.astype(x.dtype), batch)
    return compiled_work(rollout, parameters, (jax.random.key(1), carry))


def world_keys(worlds: int) -> jax.Array:
    return jax.random.split(jax.random.key(0), worlds)
