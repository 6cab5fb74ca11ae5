"""The valley that both mountain cars drive in."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

import jvec


class World(NamedTuple):
    position: Array
    velocity: Array  # per step


class Valley(jvec.Env, kw_only=True):
    gravity: float = 0.0025
    min_position: float = jvec.parameter(-1.2, at_most=-0.6)  # cars start from -0.6 to -0.4
    max_position: float = jvec.parameter(0.6, at_least=-0.4)
    max_speed: float = jvec.parameter(0.07, above=0)
    goal_position: float = 0.5
    goal_velocity: float = 0.0

    @property
    def observation_space(self) -> jvec.Box:
        low, high = [self.min_position, -self.max_speed], [self.max_position, self.max_speed]
        return jvec.Box(low, high, dtype=float)

    def reset(self, key: Array) -> World:
        return World(jvec.random.uniform(key, minval=-0.6, maxval=-0.4), jnp.zeros(()))

    def observe(self, world: World) -> Array:
        return jnp.stack(world)

    def _drive(self, world: World, thrust: Array) -> tuple[World, Array]:
        """The next world, and whether the car has arrived."""
        velocity = world.velocity + (thrust - self.gravity * jnp.cos(3 * world.position))
        velocity = jnp.clip(velocity, -self.max_speed, self.max_speed)
        position = jnp.clip(world.position + velocity, self.min_position, self.max_position)
        velocity = jnp.where((position <= self.min_position) & (velocity < 0), 0, velocity)
        arrived = (position >= self.goal_position) & (velocity >= self.goal_velocity)
        return World(position, velocity), arrived
