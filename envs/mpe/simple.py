"""MPE/simple_v3."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.envs._canvas import BLUE, GREEN
from jvec.envs.mpe._arrays import join, scatter
from jvec.envs.mpe._physics import Names, ParticleEnv, World, numbered
from jvec.envs.mpe._scene import Scene


class Simple(ParticleEnv, kw_only=True):
    """One agent goes to one landmark."""

    fully_observed = True

    agent_accel: float = 5.0

    @property
    def agent_names(self) -> Names:
        return numbered("agent", 1)

    def reset(self, key: Array) -> World:
        position, landmarks = scatter(key, 1, 1)
        return World(position, jnp.zeros_like(position), landmarks)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, bool]:
        world = self._integrate(world, self.agent_accel * self._direction(action))
        x, y = (world.landmarks - world.position).T
        return world, -(x**2 + y**2), False

    def observe(self, world: World) -> Array:
        """`[1, 4]`: velocity, and the offset to the landmark."""
        return join(world.velocity, world.landmarks - world.position)

    def render(self, world: World) -> np.ndarray:
        scene = Scene(world)
        scene.discs(world.landmarks, 0.05, GREEN)
        scene.agents(0, 0.05, BLUE)
        return scene.pixels()
