"""gymnax 1.1."""

from typing import Any

import gymnax
import jax

from contenders import Work
from contenders.compiled import scanned_work, world_keys


def rollout(id: str, worlds: int, length: int) -> Work:
    env, parameters = gymnax.make(id)

    def step(parameters: Any, action_key: jax.Array, step_key: jax.Array, world: Any) -> Any:
        obs, state = world
        action = env.action_space(parameters).sample(action_key)
        next_obs, state, reward, terminated, truncated, _ = env.step(
            step_key, state, action, parameters
        )
        return (next_obs, state), (obs, action, reward, terminated, truncated)

    batch = jax.vmap(env.reset, (0, None))(world_keys(worlds), parameters)
    return scanned_work(step, parameters, batch, worlds, length)
