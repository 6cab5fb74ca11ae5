"""MPE/simple_spread_v4."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.mpe._physics import ParticleEnv, norm, of_others

_CAPTURE_RADIUS = 0.1


class World(NamedTuple):
    position: Array  # [agent, 2]
    velocity: Array  # [agent, 2]
    landmarks: Array  # [landmark, 2]


class SimpleSpread(ParticleEnv, kw_only=True):
    """`N` agents cover `N` landmarks without bumping into one another."""

    N: int = jvec.parameter(3, at_least=1, static=True)
    local_ratio: float = jvec.parameter(0.5, at_least=0, at_most=1)  # weight of an agent's bumps
    terminate_on_success: bool = jvec.parameter(False, static=True)
    agent_size: float = jvec.parameter(0.15, at_least=0)  # radius
    agent_accel: float = 5.0

    @property
    def action_space(self) -> jvec.Discrete | jvec.Box:
        return self._move_space(self.N)

    def reset(self, key: Array) -> World:
        position, landmarks = jvec.random.uniform(key, (2, self.N, 2), minval=-1, maxval=1)
        return World(position, jnp.zeros_like(position), landmarks)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        reach = 2 * self.agent_size
        force = self.agent_accel * self._direction(action)
        force += self._contact_forces(world.position, reach)
        position, velocity = self._integrate(world.position, world.velocity, force)

        gaps = norm(world.landmarks[:, None] - position).min(1)  # [landmark], to the nearest agent
        touching = (norm(position[:, None] - position) < reach) & ~np.eye(self.N, dtype=bool)
        reward = -(1 - self.local_ratio) * gaps.sum() - self.local_ratio * touching.sum(1)
        covered = jnp.all(gaps < _CAPTURE_RADIUS) & self.terminate_on_success
        return World(position, velocity, world.landmarks), reward, covered

    def observe(self, world: World) -> Array:
        """`[agent, 6 N]`: own motion, offsets to landmarks and to others, the others' silence."""
        here = world.position[:, None]
        parts = [
            world.velocity,
            world.position,
            (world.landmarks - here).reshape(self.N, -1),
            of_others(world.position - here).reshape(self.N, -1),
            jnp.zeros((self.N, 2 * (self.N - 1))),
        ]
        return jnp.concatenate(parts, axis=1)
