"""MountainCarContinuous-v0."""

import jax.numpy as jnp
from jax import Array

import jvec
from jvec.envs.classic._valley import Valley, World


class MountainCarContinuous(Valley, kw_only=True):
    """Rock a weak car out of a valley with a throttle. Arriving pays 100, and effort costs."""

    max_steps: int | None = 999
    goal_position: float = 0.45
    power: float = 0.0015

    @property
    def action_space(self) -> jvec.Box:
        return jvec.Box(-1, 1, (1,), float)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        throttle = action[0]
        world, arrived = self._drive(world, jnp.clip(throttle, -1, 1) * self.power)
        return world, 100.0 * arrived - 0.1 * throttle**2, arrived  # the cost is not clipped
