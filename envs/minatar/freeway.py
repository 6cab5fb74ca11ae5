"""MinAtar/Freeway."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, GREEN, ORANGE, PAPER, PURPLE, RED, YELLOW
from jvec.envs.minatar._game import DOWN, NOOP, SIZE, UP, Game, dot, screen

_KERB, _CROSSING = SIZE - 1, 4  # the chicken's first row, and its column
_LANES = np.arange(1, 9, dtype=np.int32)  # rows


class Road(NamedTuple):
    chicken: Array  # row
    rest: Array  # steps until the chicken can hop
    cars: Array  # [lane]: column
    pace: Array  # [lane]: the steps that a car waits between moves, 1 to 5; negative is leftwards
    wait: Array  # [lane]: what is left of that wait
    clock: Array  # steps taken


class Freeway(Game, kw_only=True):
    """Hop a chicken across eight lanes of traffic. Every crossing pays 1."""

    player_speed: int = jvec.parameter(3, at_least=1)  # steps from one hop to the next
    duration: int = jvec.parameter(2501, at_least=1)  # steps until the game terminates

    _MOVES = (NOOP, UP, DOWN)
    _COLOURS = (YELLOW, PAPER, RED, ORANGE, GREEN, BLUE, PURPLE)  # chicken, car, trails by pace
    _START_DRAWS = _STEP_DRAWS = (10 ** len(_LANES),)  # a decimal digit for each lane's pace

    def _start(self, draws: Array) -> Road:
        pace = _paces(draws[0])
        rest = jnp.int32(self.player_speed)
        return Road(jnp.int32(_KERB), rest, jnp.zeros_like(pace), pace, abs(pace), jnp.int32(0))

    def _play(self, game: Road, move: Array, draws: Array) -> tuple[Road, Array, Array]:
        hops = (game.rest == 0) & ((move == UP) | (move == DOWN))
        chicken = jnp.minimum(game.chicken + (hops & (move == DOWN)) - (hops & (move == UP)), _KERB)
        rest = jnp.maximum(jnp.where(hops, jnp.int32(self.player_speed), game.rest) - 1, 0)

        crossed = chicken == 0
        pace = jnp.where(crossed, _paces(draws[0]), game.pace)
        wait = jnp.where(crossed, abs(pace), game.wait)
        cars = jnp.where(wait == 0, _along(game.cars, pace), game.cars)
        wait = jnp.where(wait == 0, abs(pace), wait - 1)

        hit = jnp.any((chicken == _LANES) & ((game.cars == _CROSSING) | (cars == _CROSSING)))
        game = Road(
            jnp.where(crossed | hit, _KERB, chicken), rest, cars, pace, wait, game.clock + 1
        )
        return game, crossed.astype(float), game.clock >= self.duration

    def _screen(self, game: Road) -> Array:
        cars, trails = jnp.pad(1 << game.cars, 1), jnp.pad(1 << _along(game.cars, -game.pace), 1)
        pace = jnp.pad(abs(game.pace), 1)
        return screen(
            dot(game.chicken, _CROSSING),
            cars,
            *(jnp.where(pace == wait, trails, 0) for wait in range(1, 6)),
        )


def _paces(draw: Array) -> Array:
    """Turn the digits 0 to 9 into -5 to -1 and 1 to 5."""
    digits = draw // 10 ** (_LANES - 1) % 10
    return digits - 5 + (digits >= 5)


def _along(columns: Array, direction: Array) -> Array:
    """One cell on, round the edges."""
    columns = columns + jnp.sign(direction)
    return jnp.where(columns < 0, SIZE - 1, jnp.where(columns == SIZE, 0, columns))
