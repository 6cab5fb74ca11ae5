"""dm_control's cartpole."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import parameter, physics
from jvec.envs._simulated import noise
from jvec.envs.dm_control._task import XZ, Obs, Task, World, falloff, thrift


class DMCCartpole(Task, kw_only=True):
    """Balance a pole on a cart, perhaps after swinging it up."""

    _name = "cartpole"
    _camera: ClassVar[dict[str, Any]] = {"distance": 5.5, "elevation": 5, "lookat": (0, 0, 1)}

    swing_up: bool = parameter(True, static=True)
    sparse: bool = parameter(False, static=True)

    def _start(self, key: Array, world: World) -> World:
        keys = jvec.random.split(key)
        if self.swing_up:
            qpos = np.array([0, np.pi]) + 0.01 * jvec.random.normal(keys[0], 2)
        else:
            qpos = np.array([0.1, 0.034]) * noise(keys[0], 2)
        return world._replace(qpos=qpos, qvel=0.01 * jvec.random.normal(keys[1], 2))

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        sine, cosine = data.xmat[2, XZ, 2]
        return {"position": jnp.stack([data.qpos[0], cosine, sine]), "velocity": data.qvel}

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        offset, cosine, spin = abs(data.qpos[0]), data.xmat[2, 2, 2], abs(data.qvel[1])
        if self.sparse:
            return (offset <= 0.25) & (cosine >= 0.995)
        return (1 + cosine) * (1 + falloff(offset, 2)) * (1 + falloff(spin, 5)) / 8 * thrift(action)
