"""dm_control's reacher."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import parameter, physics
from jvec.envs._simulated import between
from jvec.envs.dm_control._task import Obs, Task, World

_FINGER_RADIUS = 0.01  # m


class DMCReacher(Task, kw_only=True):
    """Bring the tip of a two-link arm into a target."""

    _name = "reacher"
    _camera: ClassVar[dict[str, Any]] = {"distance": 1, "elevation": 70, "lookat": (0, 0, 0)}
    _usual_target = 0, 0

    target_radius: float = parameter(0.05, above=0)  # m

    def _start(self, key: Array, world: World) -> World:
        keys = jvec.random.split(key, 3)
        angle, distance = between(keys[0], 0, 2 * np.pi), between(keys[1], 0.05, 0.2)
        target = distance * jnp.stack([jnp.sin(angle), jnp.cos(angle)])
        return world._replace(qpos=self._random_joints(keys[2]), target=target)

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        finger = data.geom_xpos[self._nominal.geom_id("finger"), :2]
        return super()._observe(data, target) | {"to_target": target - finger}

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        distance = jnp.hypot(*self._observe(data, target)["to_target"])
        return distance <= self.target_radius + _FINGER_RADIUS

    def _markers(self, world: World) -> list[tuple[Any, ...]]:
        return [(*world.target, 0.01 - self.target_radius / 2, self.target_radius)]
