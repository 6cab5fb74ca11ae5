"""Navix 0.7."""

from typing import Any

import jax
import navix

from contenders import Work
from contenders.compiled import scanned_work, world_keys


def rollout(id: str, worlds: int, length: int) -> Work:
    """The view is MiniGrid's 7 x 7 x 3, though Navix hides nothing behind walls in it.

    `step` resets by itself, on the call after an episode ends, from a key that it keeps.
    """
    env = navix.make(id, observation_fn=navix.observations.symbolic_first_person)

    def step(_: None, action_key: jax.Array, step_key: jax.Array, before: Any) -> Any:
        action = env.action_space.sample(action_key)
        after = env.step(before, action)
        ends = after.is_termination(), after.is_truncation()
        obs = before.observation, before.state.get_player().direction
        return after, (obs, action, after.reward, *ends)

    keys = jax.random.key_data(world_keys(worlds))  # Navix is written for legacy keys
    return scanned_work(step, None, jax.jit(jax.vmap(env.reset))(keys), worlds, length)
