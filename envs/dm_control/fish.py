"""dm_control's fish."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import physics
from jvec.envs._simulated import between, in_frame, noise
from jvec.envs.dm_control._task import Obs, Task, World, falloff

_TARGET_RADIUS, _MOUTH_RADIUS = 0.04, 0.005  # m


class DMCFishUpright(Task, kw_only=True):
    """Right a fish that floats in a fluid."""

    _name = "fish"
    _camera: ClassVar[dict[str, Any]] = {"distance": 0.6, "elevation": 30, "azimuth": 30}

    frame_skip: int = 10

    def _start(self, key: Array, world: World) -> World:
        keys, model = jvec.random.split(key), self._nominal
        turn, joints = jvec.random.normal(keys[0], 4), 0.2 * noise(keys[1], model.nq - 7)
        qpos = jnp.concatenate([model.qpos0[:3], turn / jnp.linalg.norm(turn), joints])
        return world._replace(qpos=qpos)

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        return {"joint_angles": data.qpos[7:], "upright": data.xmat[1, 2, 2], "velocity": data.qvel}

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        return falloff(1 - data.xmat[1, 2, 2], 1)


class DMCFishSwim(DMCFishUpright, kw_only=True):
    """Swim a fish to a target, the right way up."""

    _camera: ClassVar[dict[str, Any]] = {"distance": 1.4, "elevation": 40, "lookat": (0, 0, 0.1)}
    _usual_target = 0, 0.4, 0.1

    def _start(self, key: Array, world: World) -> World:
        keys = jvec.random.split(key)
        target = between(keys[0], np.array([-0.4, -0.4, 0.1]), np.array([0.4, 0.4, 0.3]))
        return super()._start(keys[1], world)._replace(target=target)

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        return super()._observe(data, target) | {"target": self._from_mouth(data, target)}

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        reach, distance = (
            _TARGET_RADIUS + _MOUTH_RADIUS,
            jnp.linalg.norm(self._from_mouth(data, target)),
        )
        return (7 * falloff(distance - reach, 2 * reach) + (1 + data.xmat[1, 2, 2]) / 2) / 8

    def _from_mouth(self, data: physics.Data, point: Array) -> Array:
        mouth = self._nominal.geom_id("mouth")
        return in_frame(data.geom_xmat[mouth], point - data.geom_xpos[mouth])

    def _markers(self, world: World) -> list[tuple[Any, ...]]:
        return [(*world.target, _TARGET_RADIUS)]
