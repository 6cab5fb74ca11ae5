"""Jumanji 1.1."""

from typing import Any

import jax
import numpy as np
from jumanji import wrappers
from jumanji.environments.routing import lbf, robot_warehouse
from jumanji.environments.routing.lbf.generator import RandomGenerator as Foods
from jumanji.environments.routing.robot_warehouse.generator import RandomGenerator as Shelves

from contenders import Work
from contenders.compiled import scanned_work, world_keys

_TASKS = {
    "8x8-2p-2f-coop": lambda: lbf.LevelBasedForaging(Foods(8, 2, 2, 8, 2, True), time_limit=50),
    "15x15-4p-5f": lambda: lbf.LevelBasedForaging(Foods(15, 4, 5, 15), time_limit=50),
    "tiny-2ag": lambda: robot_warehouse.RobotWarehouse(Shelves(1, 3, 8, 2, 1, 2)),
    "small-4ag": lambda: robot_warehouse.RobotWarehouse(Shelves(2, 3, 8, 4, 1, 4)),
}


def rollout(id: str, worlds: int, **options: Any) -> Work:
    env = wrappers.AutoResetWrapper(_TASKS[id]())
    counts = np.asarray(env.action_spec.num_values)

    def draw(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return jax.random.randint(key, shape + counts.shape, 0, int(counts[0]))

    def step(_: None, key: jax.Array, state: Any, action: jax.Array) -> Any:
        state, seen = env.step(state, action)
        return state, (seen.observation.agents_view, action, seen.reward, seen.last())

    batch = jax.jit(jax.vmap(env.reset))(jax.random.key_data(world_keys(worlds)))[0]
    return scanned_work(step, draw, None, batch, worlds=worlds, **options)
