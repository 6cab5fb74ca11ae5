"""The valley that both mountain cars drive in."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._angles import sin_cos
from jvec.envs._canvas import BLUE, GREEN, GREY, INK, MIST, Canvas

_CAR = np.array([(-10, 3), (10, 3), (10, 7), (6, 8), (3, 12), (-6, 12), (-8, 8), (-10, 8)]) / 100
_WHEELS = np.array([(-0.055, 0.03), (0.055, 0.03)])


class World(NamedTuple):
    position: Array
    velocity: Array  # per step


class Valley(jvec.Env, kw_only=True):
    render_fps = 30
    fully_observed = True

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

    def render(self, world: World) -> np.ndarray:
        def ground(x: Any) -> np.ndarray:
            return np.stack([x, 0.45 * np.sin(3 * x)], -1)

        left, right = float(self.min_position) - 0.1, float(self.max_position) + 0.1
        canvas, road = Canvas((left, right), (-0.6, 0.75)), ground(np.linspace(left, right, 60))
        canvas.polygon([*road, (right, -0.6), (left, -0.6)], MIST)
        canvas.line(road, GREY, 1.5)
        goal = ground(float(self.goal_position))
        canvas.polygon(goal + np.array([(0, 0.22), (0.12, 0.175), (0, 0.13)]), GREEN)
        canvas.line(goal + np.array([(0, 0), (0, 0.22)]), INK, 1.5)

        x = float(world.position)
        slope = np.arctan(1.35 * np.cos(3 * x))
        turn = np.array([[np.cos(slope), np.sin(slope)], [-np.sin(slope), np.cos(slope)]])
        canvas.polygon(ground(x) + _CAR @ turn, BLUE)
        for wheel in ground(x) + _WHEELS @ turn:
            canvas.disc(wheel, 0.027, INK)
        return canvas.pixels()

    def _drive(self, world: World, thrust: Array) -> tuple[World, Array]:
        """The next world, and whether the car has arrived."""
        _, slope = sin_cos(3 * world.position)
        velocity = world.velocity + (thrust - self.gravity * slope)
        velocity = jnp.clip(velocity, -self.max_speed, self.max_speed)
        position = jnp.clip(world.position + velocity, self.min_position, self.max_position)
        velocity = jnp.where((position <= self.min_position) & (velocity < 0), 0, velocity)
        arrived = (position >= self.goal_position) & (velocity >= self.goal_velocity)
        return World(position, velocity), arrived
