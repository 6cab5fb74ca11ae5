"""Pendulum-v1."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._angles import sin_cos, wrap
from jvec.envs._canvas import BLUE, INK, MIST, ORANGE, PAPER, Canvas


class World(NamedTuple):
    theta: Array  # rad from upright, not wrapped
    theta_dot: Array  # rad/s


class Pendulum(jvec.Env, kw_only=True):
    """Swing a rod upright with a weak motor. Angle, speed and torque all cost."""

    render_fps = 30
    fully_observed = True

    max_steps: int | None = 200
    g: float = 10.0  # m/s^2
    m: float = jvec.parameter(1.0, above=0)  # kg
    l: float = jvec.parameter(1.0, above=0)  # m  # noqa: E741 (Gymnasium's name)
    dt: float = jvec.parameter(0.05, above=0)  # s per step
    max_speed: float = jvec.parameter(8.0, above=0)  # rad/s
    max_torque: float = jvec.parameter(2.0, at_least=0)  # N m

    @property
    def action_space(self) -> jvec.Box:
        return jvec.Box(-self.max_torque, self.max_torque, (1,), float)

    @property
    def observation_space(self) -> jvec.Box:
        return jvec.Box([-1, -1, -self.max_speed], [1, 1, self.max_speed], dtype=float)

    def reset(self, key: Array) -> World:
        angle, speed = jvec.random.uniform(key, 2, minval=-1, maxval=1)
        return World(math.pi * angle, speed)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, bool]:
        theta, theta_dot = world
        torque = jnp.clip(action[0], -self.max_torque, self.max_torque)
        cost = wrap(theta) ** 2 + 0.1 * theta_dot**2 + 0.001 * torque**2
        sin, _ = sin_cos(theta)
        theta_acc = 1.5 * self.g / self.l * sin + 3 / (self.m * self.l**2) * torque
        theta_dot = jnp.clip(theta_dot + self.dt * theta_acc, -self.max_speed, self.max_speed)
        return World(theta + self.dt * theta_dot, theta_dot), -cost, False

    def observe(self, world: World) -> Array:
        sin, cos = sin_cos(world.theta)
        return jnp.stack([cos, sin, world.theta_dot])

    def render(self, world: World) -> np.ndarray:
        canvas, theta = Canvas((-1.3, 1.3), (-1.3, 1.3)), float(world.theta)
        tip = -math.sin(theta), math.cos(theta)
        canvas.disc((0, 0), 1, PAPER, outline=MIST)
        canvas.line([(0, 0), (0, 1.15)], MIST, 1.5)
        canvas.line([(0, 0), tip], BLUE, 12)
        canvas.disc(tip, 0.11, ORANGE)
        canvas.disc((0, 0), 0.09, INK)
        canvas.disc((0, 0), 0.03, PAPER)
        return canvas.pixels()
