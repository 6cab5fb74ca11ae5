"""Catch-v0."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, INK, MIST, ORANGE, Canvas
from jvec.envs._sizes import check_size

_BYTES_PER_CELL = 30  # at the peak of a step


class World(NamedTuple):
    ball_row: Array  # from the top
    ball_col: Array
    paddle_col: Array


class Catch(jvec.Env, kw_only=True):
    """Move a paddle left (0), nowhere (1) or right (2) to catch a falling ball.

    A catch pays 1 and a miss -1.
    """

    fully_observed = True

    rows: int = jvec.parameter(10, at_least=2, static=True)
    columns: int = jvec.parameter(5, at_least=1, static=True)

    def __post_init__(self) -> None:
        check_size(self, lambda: _BYTES_PER_CELL * self.rows * self.columns)

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(3)

    @property
    def observation_space(self) -> jvec.Box:
        return jvec.Box(False, True, (self.rows, self.columns), bool)

    def reset(self, key: Array) -> World:
        ball_col = jvec.random.randint(key, (), 0, self.columns)
        return World(jnp.int32(0), ball_col, jnp.int32(self.columns // 2))

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        paddle_col = jnp.clip(world.paddle_col + action - 1, 0, self.columns - 1)
        world = World(world.ball_row + 1, world.ball_col, paddle_col)
        landed = world.ball_row >= self.rows - 1
        payout = jnp.where(paddle_col == world.ball_col, 1.0, -1.0)
        return world, jnp.where(landed, payout, 0.0), landed

    def observe(self, world: World) -> Array:
        cells = np.arange(self.rows * self.columns, dtype=np.int32).reshape(self.rows, -1)
        ball = world.ball_row * self.columns + world.ball_col
        paddle = (self.rows - 1) * self.columns + world.paddle_col
        return (ball == cells) | (paddle == cells)

    def render(self, world: World) -> np.ndarray:
        ball_row, ball_col, paddle_col = map(int, world)
        canvas = Canvas((0, self.columns), (self.rows, 0))
        for col in range(0, self.columns, 2):
            canvas.box((col, 0), (col + 1, self.rows), (*MIST, 130))
        canvas.box((paddle_col, self.rows - 0.3), (paddle_col + 1, self.rows - 0.03), BLUE, 0.1)
        canvas.disc((ball_col + 0.5, ball_row + 0.37), 0.33, ORANGE, INK)
        return canvas.pixels()
