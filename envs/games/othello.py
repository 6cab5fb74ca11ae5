"""Othello-v0."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.envs import _canvas
from jvec.envs.games._bitboard import Bitboard, count, union
from jvec.envs.games._game import BoardGame, by_seat, of_mover

_BOARD = Bitboard(8, 8)
_RAYS = tuple((down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right)


class World(NamedTuple):
    stones: Array  # a bitboard for each seat
    moves: Array  # a bitboard of where the player may place
    player: Array


class Othello(BoardGame):
    """Trap lines of the other's discs to turn them. Action 64 passes, if nothing else is legal."""

    shape, num_actions = (8, 8), 65

    def reset(self, key: Array) -> World:
        black, white, moves = (
            _BOARD.pack(np.isin(np.arange(64), cells))
            for cells in ((28, 35), (27, 36), (19, 26, 37, 44))
        )
        return World(jnp.array([black, white]), jnp.array(moves), jnp.int32(0))

    def _legal(self, world: World) -> Array:
        return jnp.append(_BOARD.unpack(world.moves), ~world.moves.any())

    def _move(self, key: Array, world: World, move: Array) -> tuple[World, Array, Array]:
        own, other = of_mover(world, world.stones), of_mover(world, world.stones[::-1])
        placed = _BOARD.only(move)
        lines, ends = _lines(placed, other)
        turned = union(jnp.where((ends & own).any(-1, keepdims=True), lines, 0))
        own, other = own | placed | turned, other & ~turned
        both = jnp.stack([other, own])
        moves = union(_lines(both, both[::-1])[1]) & ~(own | other)
        stones = by_seat(world, own, other)
        lead = jnp.sign(count(stones[0]) - count(stones[1]))
        return World(stones, moves[0], 1 - world.player), ~moves.any(), lead

    def _stones(self, world: World) -> Any:
        return _BOARD.unpack(world.stones)

    def render(self, world: World) -> np.ndarray:
        canvas = self._canvas(_canvas.GREEN)
        for place in np.arange(9) - 0.5:
            canvas.line([(place, -0.5), (place, 7.5)], _canvas.INK, 0.7)
            canvas.line([(-0.5, place), (7.5, place)], _canvas.INK, 0.7)
        return self._draw_stones(canvas, world, 0.4)


def _lines(starts: Array, through: Array) -> tuple[Array, Array]:
    """`[..., ray, word]`: the runs of `through` that adjoin `starts`, and those moved on by one."""
    through = through[..., None, :]
    lines = _BOARD.shift(starts[..., None, :], _RAYS) & through
    lines |= _BOARD.shift(lines, _RAYS) & through
    pairs = through & _BOARD.shift(through, _RAYS)
    for _ in range(2):  # two at a time, up to the six that fit between two discs
        lines |= _BOARD.shift(lines, tuple((2 * down, 2 * right) for down, right in _RAYS)) & pairs
    return lines, _BOARD.shift(lines, _RAYS)
