"""MountainCar-v0."""

from jax import Array

import jvec
from jvec.envs.classic._valley import Valley, World


class MountainCar(Valley, kw_only=True):
    """Rock a weak car out of a valley: push left (0), coast (1) or push right (2). Steps cost 1."""

    max_steps: int | None = 200
    force: float = 0.001

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(3)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, float, Array]:
        world, arrived = self._drive(world, (action - 1) * self.force)
        return world, -1.0, arrived
