"""dm_control's finger."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import parameter, physics
from jvec.envs._simulated import between
from jvec.envs.dm_control._task import XZ, Obs, Task, World

_SPINNER = np.array([0.2, 0.4])  # m: x and z of its hinge
_REACH = 0.13  # m, from there to its tip


class _Finger(Task, kw_only=True):
    _name = "finger"
    _camera: ClassVar[dict[str, Any]] = {"distance": 1.3, "lookat": (0, 0, 0.35)}
    _touch_sensors = "touchtop", "touchbottom"
    _starts_clear = True

    frame_skip: int = 2

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        return {"position": jnp.append(data.qpos[:2], self._tip(data)), "velocity": data.qvel}

    def _tip(self, data: physics.Data) -> Array:
        return data.site_xpos[self._nominal.site_id("tip"), XZ] - _SPINNER


class DMCFingerSpin(_Finger, kw_only=True):
    """Keep a body spinning on its hinge, with a finger of two joints."""

    def _with_options(self, model: physics.Model) -> physics.Model:
        damping = np.append(model.dof_damping[:2], 0.03)
        return super()._with_options(model.replace(dof_damping=damping))

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        return data.qvel[2] <= -15  # rad/s


class DMCFingerTurn(_Finger, kw_only=True):
    """Turn a body on its hinge until its tip is in a target, with a finger of two joints."""

    _usual_target = 0, _REACH  # x and z, from the hinge

    target_radius: float = parameter(0.07, above=0)  # m

    def _start(self, key: Array, world: World) -> World:
        keys = jvec.random.split(key)
        angle = between(keys[0], -np.pi, np.pi)
        target = _REACH * jnp.stack([jnp.sin(angle), jnp.cos(angle)])
        return world._replace(qpos=self._random_joints(keys[1]), target=target)

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        aim = {"target_position": target, "dist_to_target": self._miss(data, target)}
        return super()._observe(data, target) | aim

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        return self._miss(data, target) <= 0

    def _miss(self, data: physics.Data, target: Array) -> Array:
        return jnp.hypot(*target - self._tip(data)) - self.target_radius

    def _markers(self, world: World) -> list[tuple[Any, ...]]:
        x, z = _SPINNER + world.target
        return [(x, 0.1, z, self.target_radius)]
