"""dm_control's point_mass."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jvec import physics
from jvec.envs.dm_control._task import Task, World, falloff, thrift

_TARGET_RADIUS = 0.015  # m


class DMCPointMass(Task, kw_only=True):
    """Push a point mass to the middle of a table."""

    _name = "point_mass"
    _camera: ClassVar[dict[str, Any]] = {"distance": 1, "elevation": 70, "lookat": (0, 0, 0)}

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        return falloff(jnp.linalg.norm(data.qpos) - _TARGET_RADIUS, _TARGET_RADIUS) * thrift(action)

    def _markers(self, world: World) -> list[tuple[Any, ...]]:
        return [(0, 0, 0, _TARGET_RADIUS)]
