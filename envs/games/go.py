"""Go9x9-v0.

Every stone holds the rim of its chain: the points beside any stone of it. A chain's liberties are
the empty points of its rim, and it touches a new stone if that is in its rim. So no step searches.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs import _canvas
from jvec.envs.games._bitboard import Bitboard, count, union
from jvec.envs.games._game import SEATS, BoardGame, by_seat, of_mover
from jvec.extend import worth_running

_BOARD = Bitboard(9, 9)
_SIDES = (-1, 0), (1, 0), (0, -1), (0, 1)
_PASS, _MAX_MOVES = 81, 162
_WOOD = (226, 186, 120)


class World(NamedTuple):
    stones: Array  # a bitboard for each seat; row 0 is the bottom
    rims: tuple[Array, ...]  # for each word of a bitboard, [cell]; stale where there is no stone
    moves: Array  # a bitboard of where the player may place
    history: tuple[Array, Array]  # two words [move]: a hash of the board after each move
    has_passed: Array  # the last move was a pass
    t: Array
    player: Array


class Go(BoardGame):
    """Surround more of a 9 x 9 board than the other, by area. Action 81 passes."""

    shape, num_actions = (9, 9), 82

    komi: float = 7.5  # points given to seat 1, who plays white

    def reset(self, key: Array) -> World:
        history = jnp.zeros(_MAX_MOVES, jnp.uint32)
        return World(
            stones=jnp.zeros((2, 3), jnp.uint32),
            rims=(jnp.zeros(81, jnp.uint32),) * 3,
            moves=jnp.array(_BOARD.full),
            history=(history, history),
            has_passed=jnp.array(False),
            t=jnp.int32(0),
            player=jnp.int32(0),
        )

    def _legal(self, world: World) -> Array:
        return jnp.append(_BOARD.unpack(world.moves), True)

    def _move(self, key: Array, world: World, move: Array) -> tuple[World, Array, Array]:
        own, other = of_mover(world, world.stones), of_mover(world, world.stones[::-1])
        placed, passes = _BOARD.only(move), move == _PASS
        is_own, is_other, beside = _BOARD.unpack(own), _BOARD.unpack(other), _beside(placed)

        joins = is_own & _meets(world.rims, placed)
        rim = beside | _union_of(world.rims, joins)
        joins |= np.arange(81) == move
        rims = tuple(jnp.where(joins, new, old) for new, old in zip(rim, world.rims, strict=True))
        is_taken = is_other & ~_meets(rims, _BOARD.full & ~(own | other | placed))
        taken = _BOARD.pack(is_taken)
        is_ko = ~(beside & ~other).any() & (count(taken) == 1)
        own, other = own | placed, other & ~taken
        moves = _moves(rims, is_other & ~is_taken, is_own | joins, _BOARD.full & ~(own | other))
        moves &= ~jnp.where(is_ko, taken, 0)

        stones, t = by_seat(world, own, other), world.t + 1
        words = _hash(stones)
        repeats = ~passes & ((world.history[0] == words[0]) & (world.history[1] == words[1])).any()
        is_now = np.arange(_MAX_MOVES) == world.t
        high, low = (jnp.where(is_now, *pair) for pair in zip(words, world.history, strict=True))
        is_over = repeats | (passes & world.has_passed) | (t >= _MAX_MOVES)
        lead = jax.lax.cond(worth_running(is_over), _area_lead, lambda _: jnp.int32(0), stones)
        after = World(stones, rims, moves, (high, low), passes, t, 1 - world.player)
        return after, is_over, jnp.where(repeats, 0, jnp.sign(lead - self.komi))

    def _stones(self, world: World) -> Any:
        return _BOARD.unpack(world.stones)

    def _flags(self, world: World) -> list[Array]:
        return [self.acting(world), jnp.asarray(SEATS == 0), jnp.stack([world.has_passed] * 2)]

    def render(self, world: World) -> np.ndarray:
        canvas = self._canvas(_WOOD)
        for place in range(9):
            canvas.line([(place, 0), (place, 8)], _canvas.INK, 0.7)
            canvas.line([(0, place), (8, place)], _canvas.INK, 0.7)
        for star in [(2, 2), (2, 6), (4, 4), (6, 2), (6, 6)]:
            canvas.disc(star, 0.09, _canvas.INK)
        return self._draw_stones(canvas, world, 0.46)[::-1].copy()


def _beside(board: Array) -> Array:
    return union(_BOARD.shift(board[..., None, :], _SIDES))


def _meets(rims: tuple[Array, ...], board: Array) -> Array:
    """`[cell]`: its rim holds a point of `board`."""
    return rims[0] & board[0] | rims[1] & board[1] | rims[2] & board[2] != 0


def _union_of(rims: tuple[Array, ...], cells: Array) -> Array:
    return jnp.stack([union(jnp.where(cells, word, 0), 0) for word in rims])


def _moves(rims: tuple[Array, ...], is_own: Array, is_other: Array, empty: Array) -> Array:
    """Where a stone would have a liberty: beside an empty point, by joining, or by capturing."""
    a, b, c = (rim & word for rim, word in zip(rims, empty, strict=True))
    merged = a | b | c
    has_several = (merged & (merged - 1) | a & b | a & c | b & c) != 0
    helps = jnp.where(has_several, is_own, is_other)
    return empty & (_beside(empty) | _union_of(rims, helps))


def _hash(stones: Array) -> tuple[Array, Array]:
    (a, b, c), (d, e, f) = stones
    return jvec.random.threefry(*jvec.random.threefry(a, b, d, e), c, f)


def _area_lead(stones: Array) -> Array:
    """Black's area less white's. Points that both colours reach cancel out."""
    empty = _BOARD.full & ~(stones[0] | stones[1])
    reached = jax.lax.fori_loop(0, 80, lambda _, area: area | _beside(area) & empty, stones)
    return count(reached[0]) - count(reached[1])
