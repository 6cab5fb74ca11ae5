"""jvec, and the floor."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil

import jvec

from contenders import Work
from contenders.compiled import compiled_work


def keep(step: jvec.Step) -> Any:
    if step.acting is not None:  # the mover's observation and action, as pgx has them
        moved = (_of_mover(step.acting, x) for x in (step.obs, step.action))
        return *moved, step.reward, step.done, step.truncated
    return step.obs, step.action, step.reward, step.terminated, step.truncated


def _of_mover(acting: jax.Array, rows: jax.Array) -> jax.Array:
    return (
        rows[0]
        if len(rows) == 1
        else jnp.where(acting[0], rows[0], _of_mover(acting[1:], rows[1:]))
    )


def rollout(id: str, worlds: int, length: int, backend: Any = "auto", **options: Any) -> Work:
    return _rollout(jvec.make(id, **options), worlds, length, backend)


def fresh_rollout(id: str, worlds: int, length: int) -> Work:
    """Each run's results take new memory."""
    return _rollout(jvec.make(id), worlds, length, "auto", reuses_memory=False)


def adapted_rollout(id: str, worlds: int, length: int) -> Work:
    """One of gymnax's own environments."""
    return _rollout(jvec.interop.from_gymnax(id), worlds, length, "auto")


def _rollout(env: jvec.Env, worlds: int, length: int, backend: Any, **options: bool) -> Work:
    def run(env: jvec.Env, state: jvec.State) -> Any:
        policy = jvec.random_policy(env)
        return jvec.rollout(env, policy, state, length, record=keep, backend=backend)

    return compiled_work(run, env, jvec.reset(env, 0, worlds), **options)


def floor(id: str, worlds: int, length: int) -> Work:
    """No computing: every core fills its share of arrays like those that `rollout` keeps."""
    env, cores = jvec.make(id), psutil.cpu_count() or 1
    state, policy = jvec.reset(env, 0, worlds), jvec.random_policy(env)
    shapes = jax.eval_shape(lambda: jvec.rollout(env, policy, state, length, record=keep)[1])
    pool = ThreadPoolExecutor(cores)
    arrays = [np.empty(x.shape, x.dtype) for x in jax.tree.leaves(shapes)]

    def run() -> list[np.ndarray]:
        def fill(core: int) -> None:
            for array in arrays:
                array[core * length // cores : (core + 1) * length // cores].view(np.uint8).fill(1)

        helpers = pool.map(fill, range(1, cores))
        fill(0)
        list(helpers)
        return arrays

    return Work(run, close=pool.shutdown)


def scaled(id: str, worlds: int, devices: int, chunk_size: int | None, rewards_only: bool) -> Work:
    """`rollout` as called from plain Python, on CPU devices."""
    options: dict[str, Any] = {
        "devices": jvec.use_cpu_cores(devices) if devices > 1 else None,
        "chunk_size": chunk_size,
        "record": (lambda step: step.reward) if rewards_only else keep,
    }
    env = jvec.make(id)
    state, policy = jvec.reset(env, 0, worlds), jvec.random_policy(env)

    def run() -> list[jax.Array]:
        nonlocal state
        state, kept = jax.block_until_ready(jvec.rollout(env, policy, state, 128, **options))
        return jax.tree.leaves(kept)

    return Work(run)
