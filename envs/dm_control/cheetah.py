"""dm_control's cheetah."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jvec import parameter, physics
from jvec.envs.dm_control._task import Obs, Task, World, share_of

_SETTLING_STEPS = 200


class DMCCheetah(Task, kw_only=True):
    """Run on two legs in a vertical plane."""

    _name = "cheetah"
    _camera: ClassVar[dict[str, Any]] = {"distance": 3, "height": 0.6}

    move_speed: float = parameter(10.0, above=0)  # m/s, for the full reward

    def _start(self, key: Array, world: World) -> World:
        qpos = jnp.pad(self._random_joints(key, 3), (3, 0))
        data = physics.step(self.model, qpos, world.qvel, substeps=_SETTLING_STEPS)
        return world._replace(qpos=data.qpos, qvel=data.qvel)

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        return {"position": data.qpos[1:], "velocity": data.qvel}

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        return share_of(self._velocity(data)[0], self.move_speed)
