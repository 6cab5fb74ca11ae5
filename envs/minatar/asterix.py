"""MinAtar's Asterix."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jvec
from jvec.envs._canvas import GREY, RED, SKY, YELLOW, Colour
from jvec.envs.minatar._game import DOWN, LEFT, NOOP, RIGHT, SIZE, UP, Game

_LEVEL_STEPS, _TOP_LEVEL = 102, 9
_LANES = np.uint32(0b0111111110)  # the rows that things cross
_ROWS = np.arange(SIZE, dtype=np.uint32)
_LANE_DRAWS = 840  # every number of free lanes, from 1 to 8, divides it


class Board(NamedTuple):
    """A lane holds at most one thing. A set of lanes is a uint32 with one bit for each row."""

    row: Array  # the player's
    column: Array
    taken: Array  # set of lanes
    rightward: Array  # set of lanes; like `gold` and `columns`, it means nothing unless taken
    gold: Array  # set of lanes
    columns: Array  # int8 [row]
    spawn_wait: Array  # steps
    move_wait: Array  # steps
    clock: Array  # steps, stopping at the top level


class Asterix(Game, kw_only=True):
    """Collect the gold that crosses the screen, for 1 a piece, and dodge the enemies.

    The channels are player, enemy, trail and gold.
    """

    difficulty_ramping: bool = jvec.parameter(True, static=True)

    _MOVES: ClassVar[tuple[int, ...]] = (NOOP, LEFT, UP, RIGHT, DOWN)
    _COLOURS: ClassVar[tuple[Colour, ...]] = (SKY, RED, (*GREY, 110), YELLOW)
    _STEP_DRAWS: ClassVar[tuple[int, ...]] = (2, 3, _LANE_DRAWS)  # side, kind, lane

    def _start(self, draws: Array) -> Board:
        middle, none, clock = jnp.int32(5), jnp.uint32(0), jnp.int32(0)
        columns = jnp.zeros(SIZE, jnp.int8)
        return Board(middle, middle, none, none, none, columns, *_periods(clock), clock)

    def _play(self, game: Board, move: Array, draws: Array) -> tuple[Board, Array, Array]:
        spawning, moving = game.spawn_wait == 0, game.move_wait == 0
        game = _spawn(game, spawning, draws)
        row = jnp.clip(game.row + (move == DOWN) - (move == UP), 1, SIZE - 2)
        column = jnp.clip(game.column + (move == RIGHT) - (move == LEFT), 0, SIZE - 1)

        # The player meets a thing where it was or where it goes, so they cannot swap places.
        lane = 1 << row.astype(jnp.uint32)
        columns = game.columns + jnp.where(moving, _headings(game), 0)
        met = game.taken & lane & _as_set((game.columns == column) | (columns == column))
        collected = met & game.gold
        gone = collected | _as_set((columns < 0) | (columns >= SIZE))
        spawn_period, move_period = _periods(game.clock)
        game = game._replace(
            row=row,
            column=column,
            taken=game.taken & ~gone,
            columns=columns,
            spawn_wait=jnp.where(spawning, spawn_period, game.spawn_wait) - 1,
            move_wait=jnp.where(moving, move_period, game.move_wait) - 1,
            clock=jnp.minimum(game.clock + self.difficulty_ramping, _TOP_LEVEL * _LEVEL_STEPS),
        )
        return game, (collected != 0).astype(float), met != collected

    def _screen(self, game: Board) -> Array:
        # Each row lights at most three of its 40 (column, channel) places. Negative is nowhere.
        columns = jnp.where(_as_flags(game.taken), game.columns, -2)
        player = jnp.where(game.row == _ROWS, 4 * game.column, -1).astype(jnp.int8)
        thing = 4 * columns + jnp.where(_as_flags(game.gold), np.int8(3), np.int8(1))
        trail = 4 * (columns - _headings(game)) + 2
        places = np.arange(4 * SIZE, dtype=np.int8)
        lit = (places == player[:, None]) | (places == thing[:, None]) | (places == trail[:, None])
        return lit.reshape(SIZE, SIZE, 4)


def _periods(clock: Array) -> tuple[Array, Array]:
    """Steps between spawns, and between moves."""
    level = clock // _LEVEL_STEPS
    return 10 - level, 5 - level // 2


def _spawn(game: Board, due: Array, draws: Array) -> Board:
    """Start a thing at the edge of a free lane, if there is one."""
    side, kind, place = draws.astype(jnp.uint32)
    free = _LANES & ~game.taken
    skipped = place * lax.population_count(free) // _LANE_DRAWS
    for rank in range(SIZE - 3):
        free = jnp.where(rank < skipped, free & (free - 1), free)  # drops the lowest bit
    lane = jnp.where(due, free & ~(free - 1), 0)
    edge = jnp.where(side == 0, np.int8(0), np.int8(SIZE - 1))
    return game._replace(
        taken=game.taken | lane,
        rightward=jnp.where(side == 0, game.rightward | lane, game.rightward & ~lane),
        gold=jnp.where(kind == 0, game.gold | lane, game.gold & ~lane),
        columns=jnp.where(_as_flags(lane), edge, game.columns),
    )


def _headings(game: Board) -> Array:
    return jnp.where(_as_flags(game.rightward), np.int8(1), np.int8(-1))


def _as_flags(lanes: Array) -> Array:
    return (lanes >> _ROWS) & 1 == 1


def _as_set(flags: Array) -> Array:
    return (flags.astype(jnp.uint32) << _ROWS).sum(dtype=jnp.uint32)
