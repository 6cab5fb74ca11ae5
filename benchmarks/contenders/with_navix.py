"""Navix 0.7."""

import functools
from typing import Any

import jax
import navix

from contenders import Work
from contenders.compiled import sample, scanned_work, world_keys


def rollout(id: str, worlds: int, **options: Any) -> Work:
    """The view is MiniGrid's 7 x 7 x 3, though Navix hides nothing behind walls in it.

    `step` resets by itself, on the call after an episode ends, from a key that it keeps.
    """
    env = navix.make(id, observation_fn=navix.observations.symbolic_first_person)

    def step(_: None, key: jax.Array, before: Any, action: jax.Array) -> Any:
        after = env.step(before, action)
        ends = after.is_termination(), after.is_truncation()
        obs = before.observation, before.state.get_player().direction
        return after, (obs, action, after.reward, *ends)

    keys = jax.random.key_data(world_keys(worlds))  # Navix is written for legacy keys
    draw, batch = functools.partial(sample, env.action_space), jax.jit(jax.vmap(env.reset))(keys)
    return scanned_work(step, draw, None, batch, worlds=worlds, **options)
