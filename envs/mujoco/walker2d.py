"""Walker2d-v5."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jvec.envs._simulated import Range
from jvec.envs.mujoco._locomotion import UprightRunner
from jvec.envs.mujoco._task import World, is_within


class Walker2d(UprightRunner, kw_only=True):
    """Walk on two legs in a vertical plane, without falling."""

    _name = "walker2d"
    _gymnasium_file = "walker2d_v5.xml"
    _camera: ClassVar[dict[str, Any]] = {"distance": 3.2, "height": 0.8}

    frame_skip: int = 4
    ctrl_cost_weight: float = 1e-3
    reset_noise_scale: float = 5e-3
    healthy_z_range: Range = (0.8, 2.0)  # m
    healthy_angle_range: Range = (-1.0, 1.0)  # rad

    def observe(self, world: World) -> Array:
        return super().observe(world._replace(qvel=jnp.clip(world.qvel, -10, 10)))

    def _whereabouts(self, world: World) -> dict[str, Array]:
        rise = world.qpos[1] - self._nominal.qpos0[1]
        return super()._whereabouts(world) | {"z_distance_from_origin": rise}

    def _is_healthy(self, world: World) -> Array:
        height, angle = world.qpos[1:3]
        return is_within(height, self.healthy_z_range) & is_within(angle, self.healthy_angle_range)
