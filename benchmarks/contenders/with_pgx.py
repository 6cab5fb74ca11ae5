"""pgx 2.6. Its MinAtar games default to the minimal action sets and sticky actions of 0.1."""

from typing import Any

import jax
import pgx
from pgx.experimental import auto_reset

from contenders import Work
from contenders.compiled import scanned_work, world_keys


def rollout(id: str, worlds: int, **options: Any) -> Work:
    env = pgx.make(id)
    step_and_reset = auto_reset(env.step, env.init)

    def draw(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return jax.random.randint(key, shape, 0, env.num_actions)

    def step(_: None, key: jax.Array, state: Any, action: jax.Array) -> Any:
        after = step_and_reset(state, action, key)
        return after, (state.observation, action, after.rewards, after.terminated, after.truncated)

    batch = jax.vmap(env.init)(world_keys(worlds))
    return scanned_work(step, draw, None, batch, worlds=worlds, **options)
