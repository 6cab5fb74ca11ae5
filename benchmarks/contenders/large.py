"""Steps with large states or long loops. Episodes never end, and each keeps one number."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

import jvec

from contenders import Work
from contenders.compiled import compiled_work


def paint(key: jax.Array, cells: jax.Array) -> jax.Array:
    first = jvec.random.randint(key, (), 0, cells.size)
    return lax.fori_loop(0, 500, lambda i, x: x.at[(first + 37 * i) % x.size].add(1), cells)


def integrate(key: jax.Array, cells: jax.Array) -> jax.Array:
    def substep(x: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        return 0.99 * x + 0.01, x

    return lax.scan(substep, cells[-1] + jvec.random.uniform(key), length=cells.size)[1]


def accumulate(key: jax.Array, cells: jax.Array) -> jax.Array:
    return jnp.cumsum(cells + jvec.random.uniform(key)) / cells.size


def diffuse(key: jax.Array, cells: jax.Array) -> jax.Array:
    around = sum(jnp.roll(cells, shift, axis) for shift in (-1, 1) for axis in (0, 1))
    return jnp.divide(around, 4).at[*jvec.random.randint(key, 2, 0, len(cells))].add(1)


def dig(key: jax.Array, cells: jax.Array) -> jax.Array:
    here, there, elsewhere = jvec.random.randint(key, 3, 0, cells.size)
    moved = cells.at[here].set(0).at[there].add(cells[here])
    return jnp.where(cells[elsewhere] < 3, moved.at[elsewhere].add(1), cells)


class Large(jvec.Env):
    change: Any = jvec.parameter(static=True)
    shape: tuple[int, ...] = jvec.parameter(static=True)
    action_space = jvec.Discrete(2)

    def reset(self, key: jax.Array) -> jax.Array:
        return jnp.zeros(self.shape)

    def observe(self, world: jax.Array) -> jax.Array:
        return world.ravel()[7]

    def step(self, key: jax.Array, world: jax.Array, action: jax.Array) -> Any:
        return self.change(key, world), 0.0, False


def rollout(change: str, shape: list[int], worlds: int, length: int, backend: Any) -> Work:
    def run(env: jvec.Env, state: jvec.State) -> Any:
        policy = jvec.random_policy(env)
        return jvec.rollout(env, policy, state, length, record=lambda x: x.obs, backend=backend)

    env = Large(globals()[change], tuple(shape), max_steps=10**9)
    return compiled_work(run, env, jvec.reset(env, 0, worlds))
