"""JaxMARL 0.2."""

import contextlib
import io
from typing import Any

import jax
import numpy as np

from contenders import Work
from contenders.compiled import scanned_work, world_keys

with contextlib.redirect_stdout(io.StringIO()):  # it reports on optional modules
    import jaxmarl


def rollout(id: str, worlds: int, **options: Any) -> Work:
    """Actions are discrete, as ours are. simple_world_comm's are continuous by default."""
    env = jaxmarl.make(id, action_type="Discrete")

    def draw(key: jax.Array, shape: tuple[int, ...]) -> dict[str, jax.Array]:
        counts = np.array([env.action_space(agent).n for agent in env.agents])
        actions = jax.random.randint(key, (*shape, len(counts)), 0, counts)
        return {agent: actions[..., i] for i, agent in enumerate(env.agents)}

    def step(_: None, key: jax.Array, world: Any, action: Any) -> Any:
        obs, state = world
        next_obs, state, reward, done, _ = env.step(key, state, action)
        return (next_obs, state), (obs, action, reward, done)

    batch = jax.vmap(env.reset)(world_keys(worlds))
    return scanned_work(step, draw, None, batch, worlds=worlds, **options)
