"""JaxMARL 0.2."""

import contextlib
import io
from typing import Any

import jax

from contenders import Work
from contenders.compiled import scanned_work, world_keys

with contextlib.redirect_stdout(io.StringIO()):  # it reports on optional modules
    import jaxmarl


def rollout(id: str, worlds: int, length: int) -> Work:
    env = jaxmarl.make(id)

    def step(_: None, action_key: jax.Array, step_key: jax.Array, world: Any) -> Any:
        obs, state = world
        keys = zip(env.agents, jax.random.split(action_key, len(env.agents)), strict=True)
        action = {agent: env.action_space(agent).sample(key) for agent, key in keys}
        next_obs, state, reward, done, _ = env.step(step_key, state, action)
        return (next_obs, state), (obs, action, reward, done)

    return scanned_work(step, None, jax.vmap(env.reset)(world_keys(worlds)), worlds, length)
