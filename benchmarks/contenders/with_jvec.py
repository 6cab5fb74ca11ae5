"""jvec, and the floor."""

from typing import Any

import jax
import jax.numpy as jnp

import jvec

from contenders import Work
from contenders.compiled import compiled_work


def _keep(step: jvec.Step) -> Any:
    return step.obs, step.action, step.reward, step.terminated, step.truncated


def rollout(id: str, worlds: int, length: int, **options: Any) -> Work:
    def run(env: jvec.Env, state: jvec.State) -> Any:
        return jvec.rollout(env, jvec.random_policy(env), state, length, record=_keep)

    env = jvec.make(id, **options)
    return compiled_work(run, env, jvec.reset(env, 0, worlds))


def floor(id: str, worlds: int, length: int) -> Work:
    """A scan that computes nothing, and writes the bytes that `rollout` keeps."""
    env = jvec.make(id)
    _, kept = jvec.rollout(
        env, jvec.random_policy(env), jvec.reset(env, 0, worlds), 1, record=_keep
    )

    def run(rows: Any, count: jax.Array) -> Any:
        def write(count: jax.Array, _: None) -> Any:
            return count + 1, jax.tree.map(lambda row: row + count.astype(row.dtype), rows)

        return jax.lax.scan(write, count, length=length)

    return compiled_work(run, jax.tree.map(lambda x: x[0], kept), jnp.zeros((), jnp.int32))


def scaled(id: str, worlds: int, devices: int, chunk_size: int | None, rewards_only: bool) -> Work:
    """`rollout` as called from plain Python, on CPU devices."""
    options: dict[str, Any] = {
        "devices": jvec.use_cpu_cores(devices) if devices > 1 else None,
        "chunk_size": chunk_size,
        "record": (lambda step: step.reward) if rewards_only else _keep,
    }
    env = jvec.make(id)
    state, policy = jvec.reset(env, 0, worlds), jvec.random_policy(env)

    def run() -> list[jax.Array]:
        nonlocal state
        state, kept = jax.block_until_ready(jvec.rollout(env, policy, state, 128, **options))
        return jax.tree.leaves(kept)

    return Work(run)
