"""MPE/simple_spread_v4."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import INK, SKY
from jvec.envs.mpe._arrays import distances, join, of_others, offsets, scatter
from jvec.envs.mpe._physics import Names, SolidParticleEnv, World, numbered
from jvec.envs.mpe._scene import Scene

_CAPTURE_RADIUS = 0.1


class SimpleSpread(SolidParticleEnv, kw_only=True):
    """`N` agents cover `N` landmarks without bumping into one another."""

    N: int = jvec.parameter(3, at_least=1, static=True)
    local_ratio: float = jvec.parameter(0.5, at_least=0, at_most=1)  # weight of an agent's bumps
    terminate_on_success: bool = jvec.parameter(False, static=True)
    agent_size: float = jvec.parameter(0.15, at_least=0)  # radius
    agent_accel: float = 5.0

    @property
    def _num_pairs(self) -> int:
        return 2 * self.N**2

    @property
    def agent_names(self) -> Names:
        return numbered("agent", self.N)

    def reset(self, key: Array) -> World:
        position, landmarks = scatter(key, self.N, self.N)
        return World(position, jnp.zeros_like(position), landmarks)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array | bool]:
        push = self._contact_forces(world.position, self.agent_size)
        world = self._integrate(world, self.agent_accel * self._direction(action) + push)

        gaps = distances(world.position, world.landmarks).min(0)  # [landmark]
        touching = distances(world.position, world.position) < 2 * self.agent_size
        bumps = (touching & ~np.eye(self.N, dtype=bool)).astype(float).sum(0)
        reward = -(1 - self.local_ratio) * gaps.sum(0) - self.local_ratio * bumps
        return world, reward, self.terminate_on_success and jnp.all(gaps < _CAPTURE_RADIUS)

    def observe(self, world: World) -> Array:
        """`[agent, 6 N]`: own motion, offsets to landmarks and to others, the others' silence."""
        position, velocity, landmarks = world
        others = of_others(offsets(position, position))
        silence = jnp.zeros_like(others)
        return join(velocity, position, offsets(position, landmarks), others, silence)

    def render(self, world: World) -> np.ndarray:
        scene = Scene(world)
        scene.discs(world.landmarks, 0.05, INK)
        scene.agents(np.s_[:], self.agent_size, SKY)
        return scene.pixels()
