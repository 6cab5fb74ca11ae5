"""pgx 2.6. Its MinAtar games default to the minimal action sets and sticky actions of 0.1."""

from typing import Any

import jax
import pgx
from pgx.experimental import auto_reset

from contenders import Work
from contenders.compiled import scanned_work, world_keys


def rollout(id: str, worlds: int, length: int) -> Work:
    env = pgx.make(id)
    step_and_reset = auto_reset(env.step, env.init)

    def step(_: None, action_key: jax.Array, step_key: jax.Array, state: Any) -> Any:
        action = jax.random.randint(action_key, (), 0, env.num_actions)
        after = step_and_reset(state, action, step_key)
        return after, (state.observation, action, after.rewards, after.terminated, after.truncated)

    return scanned_work(step, None, jax.vmap(env.init)(world_keys(worlds)), worlds, length)
