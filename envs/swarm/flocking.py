"""Flocking-v0. The rules are in docs/environments/swarm.md."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._angles import sin_cos
from jvec.envs._canvas import BLUE, GREEN, INK, ORANGE, PURPLE, Canvas


class World(NamedTuple):
    """Every leaf is `[agent]`."""

    x: Array  # m, from 0 to size
    y: Array
    heading: Array  # rad, anticlockwise from the x axis, from 0 to 2 pi
    pace: Array  # 0 at min_speed, 1 at max_speed


class _Senses(NamedTuple):
    """The columns of the observation. Vectors are in the agent's own frame: ahead, then left."""

    pace: Array
    company: Array
    centre_ahead: Array
    centre_left: Array
    heading_ahead: Array
    heading_left: Array
    pace_gap: Array
    crowding: Array
    crowd_ahead: Array
    crowd_left: Array


class Flocking(jvec.Env, kw_only=True):
    """Steer and throttle so as to fly with your neighbours, without crowding them."""

    max_steps: int | None = 200
    num_agents: int = jvec.parameter(32, at_least=4, at_most=256, static=True)
    personal_space: float = jvec.parameter(0.35, above=0)  # m
    sight: float = jvec.parameter(1.25, at_least="personal_space")  # m
    # With four agents or more, this bound keeps sight within half of the torus.
    spacing: float = jvec.parameter(1.25, at_least="sight")  # m; each agent adds its square
    min_speed: float = jvec.parameter(0.5, at_least=0)  # m/s
    max_speed: float = jvec.parameter(1.5, at_least="min_speed")  # m/s
    turn_rate: float = jvec.parameter(3.0, at_least=0)  # rad/s
    response_time: float = jvec.parameter(0.3, above=0)  # s, of pace to the throttle
    noise: float = jvec.parameter(0.05, at_least=0)  # rad, the largest random turn in a step
    dt: float = jvec.parameter(0.1, above=0)  # s per step
    crowding_cost: float = jvec.parameter(2.0, at_least=0)

    @property
    def size(self) -> float:
        """The side of the torus, which grows so that density does not depend on `num_agents`."""
        return self.spacing * math.sqrt(self.num_agents)

    @property
    def action_space(self) -> jvec.Box:
        return jvec.Box(-1, 1, (self.num_agents, 2), dtype=float)  # turn left, throttle

    @property
    def observation_space(self) -> jvec.Box:
        return jvec.Box(-1, 1, (self.num_agents, len(_Senses._fields)), dtype=float)

    def reset(self, key: Array) -> World:
        x, y, heading, pace = jvec.random.uniform(key, (4, self.num_agents))
        return World(self.size * x, self.size * y, math.tau * heading, pace)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, bool]:
        turn, throttle = jnp.clip(action, -1, 1).T
        gust = self.noise * jvec.random.uniform(key, self.num_agents, minval=-1)
        heading = _wrap(world.heading + self.dt * self.turn_rate * turn + gust, math.tau)
        response = 1 - jnp.exp(-self.dt / self.response_time)
        pace = world.pace + response * ((throttle + 1) / 2 - world.pace)
        stride = self.dt * (self.min_speed + pace * (self.max_speed - self.min_speed))
        sin, cos = sin_cos(heading)
        x, y = _wrap(world.x + stride * cos, self.size), _wrap(world.y + stride * sin, self.size)

        world = World(x, y, heading, pace)
        senses = self._sense(world)
        return world, senses.heading_ahead - self.crowding_cost * senses.crowding, False

    def observe(self, world: World) -> Array:
        return jnp.stack(self._sense(world), -1)

    def global_state(self, world: World) -> Array:
        x, y, heading, pace = world
        return jnp.concatenate(
            [x / self.size, y / self.size, jnp.cos(heading), jnp.sin(heading), pace]
        )

    def info(self, world: World) -> dict[str, Array]:
        """`order` is the length of the mean heading: 1 when all fly the same way."""
        return {"order": jnp.hypot(jnp.cos(world.heading).mean(), jnp.sin(world.heading).mean())}

    def scripted_policy(self, key: Array, obs: Array) -> Array:
        """Reynolds' three rules: match your neighbours, close on them, and keep your distance."""
        seen = _Senses(*obs.T)
        gain = 1 / (seen.company + 0.02)  # undoes the shrinking of the means in thin company
        turn = gain * (2 * seen.heading_left + 2 * seen.centre_left) - 12 * seen.crowd_left
        throttle = gain * (seen.pace_gap + 3 * seen.centre_ahead) - 24 * seen.crowd_ahead
        return jnp.tanh(jnp.stack([turn, throttle], -1))

    def render(self, world: World) -> np.ndarray:
        x, y, heading, _ = map(np.asarray, world)
        size = float(self.size)
        canvas = Canvas((0, size), (0, size))
        # Shapes are complex numbers, so that a product turns them.
        dart = np.array([1, -0.8 + 0.6j, -0.4, -0.8 - 0.6j]) * size / (24 + 3 * len(x) ** 0.5)
        darts = (x + 1j * y)[:, None] + dart * np.exp(1j * heading)[:, None]
        # Colour shows heading, so that each flock has its own.
        wheel, angles = np.array([BLUE, GREEN, ORANGE, PURPLE]).T, np.arange(4) * math.tau / 4
        colours = np.stack([np.interp(heading, angles, c, period=math.tau) for c in wheel], -1)
        colours = np.where(np.isnan(colours), INK, colours).astype(int).tolist()
        for points, colour in zip(np.stack([darts.real, darts.imag], -1), colours, strict=True):
            canvas.polygon(points, tuple(colour))
        return canvas.pixels()

    def _sense(self, world: World) -> _Senses:
        # [other, agent], the short way round the torus.
        dx, dy = (_wrap(p[:, None] - p, self.size, centred=True) for p in (world.x, world.y))
        others = 1 - jnp.eye(self.num_agents)
        sin, cos = sin_cos(world.heading)

        def means(radius: float, *values: Array) -> list[Array]:
            """The weighted means of 1 and of each value."""
            # With no square root, and a 1 in the divisor, this is smooth at every distance.
            weight = jnp.maximum(others - (dx**2 + dy**2) / radius**2, 0) ** 2
            total = weight.sum(0)
            return [s / (1 + total) for s in (total, *((weight * v).sum(0) for v in values))]

        def own_frame(x: Array, y: Array, unit: float = 1) -> tuple[Array, Array]:
            return (cos * x + sin * y) / unit, (cos * y - sin * x) / unit

        company, centre_x, centre_y, heading_x, heading_y, pace = means(
            self.sight, dx, dy, cos[:, None], sin[:, None], world.pace[:, None]
        )
        crowding, crowd_x, crowd_y = means(self.personal_space, dx, dy)
        return _Senses(
            world.pace,
            company,
            *own_frame(centre_x, centre_y, self.sight),
            *own_frame(heading_x, heading_y),
            pace - company * world.pace,
            crowding,
            *own_frame(crowd_x, crowd_y, self.personal_space),
        )


def _wrap(value: Array, period: float, centred: bool = False) -> Array:
    """Into `[0, period]`, or into half a period either side of 0."""
    return value - period * jnp.floor(value / period + (0.5 if centred else 0))
