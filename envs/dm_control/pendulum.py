"""dm_control's pendulum."""

from typing import Any, ClassVar

import numpy as np
from jax import Array

from jvec import physics
from jvec.envs.dm_control._task import XZ, Obs, Task

_UPRIGHT = np.cos(np.radians(8))


class DMCPendulum(Task, kw_only=True):
    """Swing a pendulum up with a weak motor. It is paid only within 8 degrees of the top."""

    _name = "pendulum"
    _camera: ClassVar[dict[str, Any]] = {"distance": 2, "lookat": (0, 0, 0.6)}

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        return {"orientation": data.xmat[1, XZ, 2][::-1], "velocity": data.qvel}

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        return data.xmat[1, 2, 2] >= _UPRIGHT
