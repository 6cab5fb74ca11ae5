"""MPE/simple_formation_v2."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, GREY, INK, PAPER
from jvec.envs.mpe._arrays import scatter
from jvec.envs.mpe._physics import World
from jvec.envs.mpe._scene import Scene
from jvec.envs.mpe._shape import ShapeEnv


class SimpleFormation(ShapeEnv, kw_only=True):
    """`N` agents space themselves evenly on a circle around a landmark."""

    target_radius: float = jvec.parameter(0.5, at_least=0)

    def reset(self, key: Array) -> World:
        position, landmarks = scatter(key, self.N, 1)
        return World(position, jnp.zeros_like(position), 0.5 * landmarks)

    def render(self, world: World) -> np.ndarray:
        scene, centre = Scene(world), np.asarray(world.landmarks)[0]
        scene.disc(centre, self.target_radius, (*PAPER, 0), GREY)
        scene.disc(centre, 0.03, INK)
        scene.agents(np.s_[:], self.agent_size, BLUE)
        return scene.pixels()

    def _places(self, world: World) -> Array:
        """The first place is at the least bearing of any agent, counted from 0 to 2 pi."""
        x, y = (world.position - world.landmarks).T
        x = jnp.where((x == 0) & (y == 0), 1, x)  # the same bearing, 0, but a finite gradient
        bearing = jnp.arctan2(y, x)
        first = jnp.where(bearing < 0, bearing + 2 * np.pi, bearing).min(0)
        angle = first + 2 * np.pi * np.arange(self.N) / self.N
        return world.landmarks + self.target_radius * jnp.stack([jnp.cos(angle), jnp.sin(angle)], 1)
