"""dm_control's acrobot."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jvec import parameter, physics
from jvec.envs.dm_control._task import XZ, Obs, Task, World, falloff

_TARGET_RADIUS = 0.2  # m


class DMCAcrobot(Task, kw_only=True):
    """Swing a double pendulum up to a target, with a motor at the elbow alone."""

    _name = "acrobot"
    _camera: ClassVar[dict[str, Any]] = {"distance": 6.5, "elevation": 3, "lookat": (0, 0, 2)}

    sparse: bool = parameter(False, static=True)

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        return {"orientations": data.xmat[1:, XZ, 2].T.ravel(), "velocity": data.qvel}

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        tip, goal = (data.site_xpos[self._nominal.site_id(name)] for name in ("tip", "target"))
        miss = jnp.linalg.norm(goal - tip) - _TARGET_RADIUS
        return miss <= 0 if self.sparse else falloff(miss, 1)

    def _markers(self, world: World) -> list[tuple[Any, ...]]:
        return [(0, 0.3, 4, _TARGET_RADIUS)]
