"""dm_control's ball_in_cup."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec import physics
from jvec.envs._simulated import between
from jvec.envs.dm_control._task import XZ, Task, World

_ROOM = 0.025  # m that the ball's centre can be from the cup's, along each axis


class DMCBallInCup(Task, kw_only=True):
    """Move a cup in a vertical plane, to swing a ball on a string into it."""

    _name = "ball_in_cup"
    _camera: ClassVar[dict[str, Any]] = {"distance": 1.5, "lookat": (0, 0, 0.5)}
    _starts_clear = True

    frame_skip: int = 10

    def _start(self, key: Array, world: World) -> World:
        ball = between(key, np.array([-0.2, 0.2]), np.array([0.2, 0.5]))
        return world._replace(qpos=jnp.pad(ball, (2, 0)))

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        model = self._nominal
        miss = data.site_xpos[model.site_id("target")] - data.xpos[model.body_id("ball")]
        return (abs(miss[XZ]) < _ROOM).all()
