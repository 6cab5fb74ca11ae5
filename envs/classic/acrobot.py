"""Acrobot-v1."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._angles import sin_cos, wrap
from jvec.envs._canvas import BLUE, GREEN, INK, ORANGE, SKY, Canvas


class World(NamedTuple):
    theta1: Array  # rad from hanging down
    theta2: Array  # rad from the line of the first link
    theta1_dot: Array  # rad/s
    theta2_dot: Array  # rad/s


class Acrobot(jvec.Env, kw_only=True):
    """Swing two links above a line with a torque of -1, 0 or 1 at the elbow. Steps cost 1."""

    render_fps = 15
    fully_observed = True

    max_steps: int | None = 500
    gravity: float = 9.8  # m/s^2
    dt: float = jvec.parameter(0.2, above=0)  # s per step
    link_length_1: float = jvec.parameter(1.0, above=0)  # m
    link_mass_1: float = jvec.parameter(1.0, above=0)  # kg
    link_mass_2: float = jvec.parameter(1.0, above=0)  # kg
    link_com_pos_1: float = 0.5  # m, from the joint to the centre of mass
    link_com_pos_2: float = 0.5  # m
    link_moi: float = jvec.parameter(1.0, above=0)  # kg m^2, of each link
    max_vel_1: float = jvec.parameter(4 * math.pi, above=0)  # rad/s
    max_vel_2: float = jvec.parameter(9 * math.pi, above=0)  # rad/s

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(3)

    @property
    def observation_space(self) -> jvec.Box:
        high = [1, 1, 1, 1, self.max_vel_1, self.max_vel_2]
        return jvec.Box([-bound for bound in high], high, dtype=float)

    def reset(self, key: Array) -> World:
        return World(*jvec.random.uniform(key, 4, minval=-0.1, maxval=0.1))

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        torque = action - 1

        def slope_at(slope: World, fraction: float) -> World:
            ahead = jax.tree.map(lambda y, k: y + fraction * self.dt * k, world, slope)
            return self._derivative(ahead, torque)

        # One step of fourth-order Runge-Kutta.
        k1 = self._derivative(world, torque)
        k2 = slope_at(k1, 0.5)
        k3 = slope_at(k2, 0.5)
        k4 = slope_at(k3, 1.0)
        moved = jax.tree.map(
            lambda y, a, b, c, d: y + self.dt / 6 * (a + 2 * b + 2 * c + d), world, k1, k2, k3, k4
        )
        world = World(
            wrap(moved.theta1),
            wrap(moved.theta2),
            jnp.clip(moved.theta1_dot, -self.max_vel_1, self.max_vel_1),
            jnp.clip(moved.theta2_dot, -self.max_vel_2, self.max_vel_2),
        )
        is_up = -sin_cos(world.theta1)[1] - sin_cos(world.theta1 + world.theta2)[1] > 1
        return world, jnp.where(is_up, 0.0, -1.0), is_up

    def observe(self, world: World) -> Array:
        theta1, theta2, *speeds = world
        (sin1, cos1), (sin2, cos2) = sin_cos(theta1), sin_cos(theta2)
        return jnp.stack([cos1, sin1, cos2, sin2, *speeds])

    def render(self, world: World) -> np.ndarray:
        angles = np.cumsum([float(world.theta1), float(world.theta2)])
        links = np.column_stack([np.sin(angles), -np.cos(angles)])  # as the goal measures them
        elbow, tip = np.cumsum(links, axis=0)
        canvas = Canvas((-2.3, 2.3), (-2.3, 2.3))
        canvas.box((-2.3, 1), (2.3, 2.3), (*GREEN, 28))
        canvas.line([(-2.3, 1), (2.3, 1)], GREEN, 1.5)
        canvas.line([(0, 0), elbow], BLUE, 9)
        canvas.line([elbow, tip], SKY, 9)
        canvas.disc((0, 0), 0.11, INK)
        canvas.disc(elbow, 0.11, ORANGE)
        return canvas.pixels()

    def _derivative(self, world: World, torque: Array) -> World:
        """Solve the equations of motion: inertia @ acceleration = (load1, load2)."""
        theta1, theta2, speed1, speed2 = world
        mass1, mass2, length1 = self.link_mass_1, self.link_mass_2, self.link_length_1
        centre1, centre2 = self.link_com_pos_1, self.link_com_pos_2

        (sin1, _), (sin2, cos2), (sin12, _) = map(sin_cos, (theta1, theta2, theta1 + theta2))

        coupling = mass2 * length1 * centre2
        aligned, crossed = coupling * cos2, coupling * sin2
        inertia22 = mass2 * centre2**2 + self.link_moi
        inertia12 = inertia22 + aligned
        inertia11 = mass1 * centre1**2 + mass2 * length1**2 + self.link_moi + inertia12 + aligned

        weight2 = self.gravity * mass2 * centre2 * sin12
        weight1 = self.gravity * (mass1 * centre1 + mass2 * length1) * sin1 + weight2
        load1 = crossed * speed2 * (speed2 + 2 * speed1) - weight1
        load2 = torque - crossed * speed1**2 - weight2

        determinant = inertia11 * inertia22 - inertia12**2
        acceleration1 = (inertia22 * load1 - inertia12 * load2) / determinant
        acceleration2 = (inertia11 * load2 - inertia12 * load1) / determinant
        return World(speed1, speed2, acceleration1, acceleration2)
