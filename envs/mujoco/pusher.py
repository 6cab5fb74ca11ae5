"""Pusher-v5."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import physics
from jvec.envs._simulated import noise
from jvec.envs.mujoco._task import Score, Task, World, total

_BODIES = "tips_arm", "object", "goal"


class Pusher(Task, kw_only=True):
    """Push a cylinder to a goal on a table, with an arm of seven joints."""

    _name = "pusher"
    _gymnasium_file = "pusher_v5.xml"
    _camera: ClassVar[dict[str, Any]] = {
        "distance": 2.5,
        "azimuth": 205,
        "elevation": 35,
        "lookat": (0.3, -0.3, -0.2),
    }

    max_steps: int | None = 100
    reward_near_weight: float = 0.5
    reward_dist_weight: float = 1.0
    reward_control_weight: float = 0.1

    def observe(self, world: World) -> Array:
        places = (world.readings[name] for name in _BODIES)
        return jnp.concatenate([world.qpos[:7], world.qvel[:7], *places])

    def _start(self, key: Array) -> tuple[Array, Array]:
        """The cylinder is uniform in a rectangle, but over 17 cm from the goal."""

        def draw(last: tuple[Array, Any]) -> tuple[Array, Array]:
            key, now = jvec.random.split(last[0])
            return key, np.array([-0.15, 0]) + np.array([0.15, 0.2]) * noise(now, 2)

        keys, arm = jvec.random.split(key), self._nominal.qpos0[:-4]
        start = keys[0], jnp.zeros(2)
        _, place = jax.lax.while_loop(lambda last: jnp.hypot(*last[1]) <= 0.17, draw, start)
        qvel = jnp.pad(0.005 * noise(keys[1], len(arm)), (0, 4))
        return jnp.concatenate([arm, place, jnp.zeros(2)]), qvel

    def _read(self, data: physics.Data) -> dict[str, Array]:
        return {name: data.xpos[self._nominal.body_id(name)] for name in _BODIES}

    def _score(self, before: World, after: World, action: Array) -> Score:
        tip, cylinder, goal = (after.readings[name] for name in _BODIES)
        terms = {
            "reward_dist": -self.reward_dist_weight * jnp.linalg.norm(cylinder - goal),
            "reward_ctrl": -self.reward_control_weight * (action**2).sum(),
            "reward_near": -self.reward_near_weight * jnp.linalg.norm(cylinder - tip),
        }
        return total(terms)
