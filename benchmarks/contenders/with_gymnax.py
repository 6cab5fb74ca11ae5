"""gymnax 1.1."""

import functools
from typing import Any

import gymnax
import jax

from contenders import Work
from contenders.compiled import sample, scanned_work, world_keys


def rollout(id: str, worlds: int, **options: Any) -> Work:
    env, parameters = gymnax.make(id)

    def step(parameters: Any, key: jax.Array, world: Any, action: jax.Array) -> Any:
        obs, state = world
        next_obs, state, reward, terminated, truncated, _ = env.step(key, state, action, parameters)
        return (next_obs, state), (obs, action, reward, terminated, truncated)

    draw = functools.partial(sample, env.action_space(parameters))
    batch = jax.vmap(env.reset, (0, None))(world_keys(worlds), parameters)
    return scanned_work(step, draw, parameters, batch, worlds=worlds, **options)
