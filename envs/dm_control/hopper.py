"""dm_control's hopper."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jvec import parameter, physics
from jvec.envs.dm_control._task import Obs, Task, World, share_of, thrift


class DMCHopper(Task, kw_only=True):
    """Get up on one leg in a vertical plane, and stand or hop."""

    _name = "hopper"
    _camera: ClassVar[dict[str, Any]] = {"distance": 2.8, "height": 0.7}
    _touch_sensors = "touch_toe", "touch_heel"

    frame_skip: int = 4
    move_speed: float = parameter(2.0, at_least=0, static=True)  # m/s; 0 is standing

    def _start(self, key: Array, world: World) -> World:
        return world._replace(qpos=jnp.pad(self._random_joints(key, 2), (2, 0)))

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        return {"position": data.qpos[1:], "velocity": data.qvel}

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        torso, foot = (data.xipos[self._nominal.body_id(name), 2] for name in ("torso", "foot"))
        is_standing = (torso - foot >= 0.6) & (torso - foot <= 2)
        if not self.move_speed:
            return is_standing * thrift(action)
        return is_standing * share_of(self._velocity(data)[0], self.move_speed)
