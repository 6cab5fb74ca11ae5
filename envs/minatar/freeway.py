"""MinAtar/Freeway.

A uint32 holds a hexadecimal digit for each of rows 1 to 8, lowest first, so all cars move at once.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, GREEN, ORANGE, PAPER, PURPLE, RED, YELLOW
from jvec.envs.minatar._game import DOWN, NOOP, SIZE, UP, Game, dot, screen
from jvec.extend import MAX_COUNT

_KERB, _CROSSING = SIZE - 1, 4  # the chicken's first row, and its column
_ONES = np.uint32(0x11111111)


class Road(NamedTuple):
    chicken: Array  # row
    rest: Array  # steps until the chicken can hop
    cars: Array  # digits: the column
    kinds: Array  # digits: 2 * (pace - 1), plus 1 if the car goes right
    wait: Array  # digits: steps to sit out before the next move, which sets it back to the pace
    clock: Array  # steps taken


class Freeway(Game, kw_only=True):
    """Hop a chicken across eight lanes of traffic. Every crossing pays 1."""

    # Steps from one hop to the next.
    player_speed: int = jvec.parameter(3, at_least=1, at_most=MAX_COUNT)
    # Steps until the game terminates.
    duration: int = jvec.parameter(2501, at_least=1, at_most=MAX_COUNT)

    _MOVES = (NOOP, UP, DOWN)
    _COLOURS = (YELLOW, PAPER, RED, ORANGE, GREEN, BLUE, PURPLE)  # chicken, car, trails by pace
    _START_DRAWS = _STEP_DRAWS = (10_000, 10_000)  # a decimal digit for each lane's kind

    def _start(self, draws: Array) -> Road:
        kinds, rest = _kinds(draws), jnp.int32(self.player_speed)
        return Road(jnp.int32(_KERB), rest, jnp.uint32(0), kinds, _paces(kinds), jnp.int32(0))

    def _play(self, game: Road, move: Array, draws: Array) -> tuple[Road, Array, Array]:
        up, down = (game.rest == 0) & (move == UP), (game.rest == 0) & (move == DOWN)
        chicken = jnp.minimum(game.chicken + down - up, _KERB)
        rest = jnp.maximum(jnp.where(up | down, jnp.int32(self.player_speed), game.rest) - 1, 0)

        crossed = chicken == 0
        kinds = jnp.where(crossed, _kinds(draws), game.kinds)
        wait = jnp.where(crossed, _paces(kinds), game.wait)
        due = _equal(wait, 0)
        cars = _drive(game.cars, left=due & ~kinds, right=due & kinds)
        wait = wait - (_ONES ^ due) + (_paces(kinds) & 15 * due)

        hit = _in_row(_equal(game.cars, _CROSSING) | _equal(cars, _CROSSING), chicken) == 1
        chicken = jnp.where(crossed | hit, _KERB, chicken)
        game = Road(chicken, rest, cars, kinds, wait, game.clock + 1)
        return game, crossed.astype(float), game.clock >= self.duration

    def _screen(self, game: Road) -> Array:
        rows = np.arange(SIZE)
        behind = _drive(game.cars, left=_ONES & game.kinds, right=_ONES & ~game.kinds)
        paces, trails = _in_row(_paces(game.kinds), rows), 1 << _in_row(behind, rows)
        return screen(
            dot(game.chicken, _CROSSING),
            jnp.where(paces > 0, 1 << _in_row(game.cars, rows), 0),
            *(jnp.where(paces == pace, trails, 0) for pace in range(1, 6)),
        )


def _kinds(draws: Array) -> Array:
    """Turn the draws 1234 and 5678 into 0x56781234."""

    def digits(number: Array) -> Array:
        number = number.astype(jnp.uint32)
        return number + 6 * (number // 10 + 16 * (number // 100) + 256 * (number // 1000))

    return digits(draws[0]) | digits(draws[1]) << 16


def _paces(kinds: Array) -> Array:
    """Digits from 1 to 5: the steps that each car sits out between moves."""
    return (kinds >> 1 & 7 * _ONES) + _ONES


def _equal(digits: Array, value: int) -> Array:
    """Digits that are 1 where `digits` has `value`, and otherwise 0."""
    wrong = digits ^ value * _ONES
    return ~(wrong | wrong >> 1 | wrong >> 2 | wrong >> 3) & _ONES


def _drive(cars: Array, left: Array, right: Array) -> Array:
    """Move the cars whose digit in `left` or `right` is 1, round the edges."""
    wraps = (left & _equal(cars, 0)) - (right & _equal(cars, SIZE - 1))
    return cars + right - left + SIZE * wraps


def _in_row(digits: Array, row: Array | np.ndarray) -> Array:
    """The int32 digit of the lane in `row`; 0 for the kerbs, whose shifts are out of range."""
    return (digits >> (4 * (row - 1)).astype(np.uint32) & 15).astype(jnp.int32)
