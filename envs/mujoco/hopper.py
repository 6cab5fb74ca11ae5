"""Hopper-v5."""

import math

import jax.numpy as jnp
from jax import Array

from jvec.envs._simulated import Range
from jvec.envs.mujoco._task import World, is_within
from jvec.envs.mujoco.walker2d import Walker2d


class Hopper(Walker2d, kw_only=True):
    """Hop on one leg in a vertical plane, without falling."""

    _name = "hopper"
    _gymnasium_file = "hopper.xml"

    healthy_z_range: Range = (0.7, math.inf)
    healthy_angle_range: Range = (-0.2, 0.2)
    healthy_state_range: Range = (-100.0, 100.0)  # of the angles and all speeds

    def _is_healthy(self, world: World) -> Array:
        state = jnp.concatenate([world.qpos[2:], world.qvel])
        return super()._is_healthy(world) & is_within(state, self.healthy_state_range)
