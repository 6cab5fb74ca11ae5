"""MPE/simple_line_v2."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.envs._canvas import BLUE, GREY, INK
from jvec.envs.mpe._arrays import scatter
from jvec.envs.mpe._physics import World
from jvec.envs.mpe._scene import Scene
from jvec.envs.mpe._shape import ShapeEnv

_LENGTH = 1.25
_TURNS = np.radians(np.arange(0, 360, 5))


class SimpleLine(ShapeEnv, kw_only=True):
    """`N` agents space themselves evenly on the line between two landmarks."""

    agent_size: float = 0.03

    def reset(self, key: Array) -> World:
        position, start, spare = scatter(key, self.N, 1, 1)
        landmarks = _ends(0.25 * start[0], np.pi * spare[0, 0])
        return World(position, jnp.zeros_like(position), landmarks)

    def render(self, world: World) -> np.ndarray:
        scene = Scene(world)
        scene.line(np.asarray(world.landmarks), GREY)
        scene.discs(world.landmarks, 0.02, INK)
        scene.agents(np.s_[:], self.agent_size, BLUE)
        return scene.pixels()

    def _places(self, world: World) -> Array:
        start, end = world.landmarks
        return start + np.linspace(0, 1, self.N)[:, None] * (end - start)


def _ends(start: Array, bearing: Array) -> Array:
    """`[2, 2]`: the line turns about `start`, 5 degrees at a time, until it fits in the arena."""
    cos, sin = _LENGTH * jnp.cos(bearing), _LENGTH * jnp.sin(bearing)
    x = start[0] + cos * np.cos(_TURNS) - sin * np.sin(_TURNS)
    y = start[1] + sin * np.cos(_TURNS) + cos * np.sin(_TURNS)
    first = jnp.argmax((abs(x) < 1) & (abs(y) < 1))
    return jnp.stack([start, jnp.stack([x[first], y[first]])])
