"""dm_control's walker."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jvec import parameter, physics
from jvec.envs.dm_control._task import XZ, Obs, Task, World, falloff, share_of

_TORSO_HEIGHT = 1.2  # m, when standing


class DMCWalker(Task, kw_only=True):
    """Get up on two legs in a vertical plane, and stand, walk or run."""

    _name = "walker"
    _camera: ClassVar[dict[str, Any]] = {"distance": 3.3, "height": 0.9}

    frame_skip: int = 10
    move_speed: float = parameter(1.0, at_least=0, static=True)  # m/s; 0 is standing

    def _start(self, key: Array, world: World) -> World:
        return world._replace(qpos=jnp.pad(self._random_joints(key, 2), (2, 0)))

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        orientations = data.xmat[1:, 0, XZ].ravel()
        return {"orientations": orientations, "height": data.xpos[1, 2], "velocity": data.qvel}

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        tall = falloff(_TORSO_HEIGHT - data.xpos[1, 2], _TORSO_HEIGHT / 2)
        standing = (3 * tall + (1 + data.xmat[1, 2, 2]) / 2) / 4
        if not self.move_speed:
            return standing
        speed = self._velocity(data)[0]
        return standing * (1 + 5 * share_of(speed, self.move_speed)) / 6
