"""CartPole-v1."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._angles import sin_cos
from jvec.envs._canvas import BLUE, GREY, INK, MIST, ORANGE, PAPER, Canvas


class World(NamedTuple):
    x: Array  # m
    x_dot: Array  # m/s
    theta: Array  # rad from upright
    theta_dot: Array  # rad/s


class CartPole(jvec.Env, kw_only=True):
    """Balance a pole by pushing its cart left (0) or right (1). Every step pays 1."""

    render_fps = 50
    fully_observed = True

    max_steps: int | None = 500
    gravity: float = 9.8  # m/s^2
    masscart: float = jvec.parameter(1.0, above=0)  # kg
    masspole: float = jvec.parameter(0.1, at_least=0)  # kg
    length: float = jvec.parameter(0.5, above=0)  # m, from the pivot to the pole's centre
    force_mag: float = 10.0  # N
    tau: float = jvec.parameter(0.02, above=0)  # s per step
    x_threshold: float = jvec.parameter(2.4, above=0)  # m
    theta_threshold_radians: float = jvec.parameter(math.radians(12), above=0)
    sutton_barto_reward: bool = jvec.parameter(False, static=True)  # pay 0, and -1 for falling

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(2)

    @property
    def observation_space(self) -> jvec.Box:
        high = [2 * self.x_threshold, math.inf, 2 * self.theta_threshold_radians, math.inf]
        return jvec.Box([-bound for bound in high], high, dtype=float)

    def reset(self, key: Array) -> World:
        return World(*jvec.random.uniform(key, 4, minval=-0.05, maxval=0.05))

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        x, x_dot, theta, theta_dot = world
        sin, cos = sin_cos(theta)
        mass = self.masscart + self.masspole
        pole_share = self.masspole / mass

        force = jnp.where(action == 1, self.force_mag, -self.force_mag)
        push = force / mass + pole_share * self.length * theta_dot**2 * sin
        theta_acc = (self.gravity * sin - cos * push) / (
            self.length * (4 / 3 - pole_share * cos**2)
        )
        x_acc = push - pole_share * self.length * theta_acc * cos

        world = World(
            x + self.tau * x_dot,
            x_dot + self.tau * x_acc,
            theta + self.tau * theta_dot,
            theta_dot + self.tau * theta_acc,
        )
        fell = (abs(world.x) > self.x_threshold) | (abs(world.theta) > self.theta_threshold_radians)
        reward = jnp.where(fell, -1.0, 0.0) if self.sutton_barto_reward else jnp.ones(())
        return world, reward, fell

    def observe(self, world: World) -> Array:
        return jnp.stack(world)

    def render(self, world: World) -> np.ndarray:
        x, theta, edge = float(world.x), float(world.theta), float(self.x_threshold)
        canvas = Canvas((-1.2 * edge, 1.2 * edge), (-0.45 * edge, 0.9 * edge))
        canvas.box((-1.2 * edge, -0.45 * edge), (1.2 * edge, -0.3), MIST)
        canvas.line([(-1.2 * edge, -0.3), (1.2 * edge, -0.3)], GREY, 1.5)
        for side in (-1, 1):
            canvas.line([(side * edge, -0.3), (side * edge, -0.55)], GREY, 1.5)
        canvas.box((x - 0.4, -0.2), (x + 0.4, 0.12), BLUE, rounding=0.06)
        for side in (-1, 1):
            canvas.disc((x + side * 0.24, -0.2), 0.1, INK)
        pole = 2 * float(self.length) * np.array([math.sin(theta), math.cos(theta)])
        canvas.line([(x, 0.05), pole + np.array([x, 0.05])], ORANGE, 5)
        canvas.disc((x, 0.05), 0.035, PAPER)
        return canvas.pixels()
