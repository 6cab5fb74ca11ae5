"""TicTacToe-v0 and ConnectFour-v0."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.envs import _canvas
from jvec.envs.games._bitboard import Bitboard
from jvec.envs.games._game import BoardGame, by_seat, of_mover

_LINES = (0, 1), (1, 0), (1, 1), (1, -1)


class World(NamedTuple):
    stones: Array  # a bitboard for each seat; row 0 is the top
    player: Array


class _InARow(BoardGame):
    line: ClassVar[int]  # stones in a row that win

    @property
    def _board(self) -> Bitboard:
        return Bitboard(*self.shape)

    def reset(self, key: Array) -> World:
        return World(jnp.zeros((2, len(self._board.full)), jnp.uint32), jnp.int32(0))

    def _move(self, key: Array, world: World, move: Array) -> tuple[World, Array, Array]:
        own = of_mover(world, world.stones) | self._landing(world, move)
        other, run = of_mover(world, world.stones[::-1]), own[None]
        for _ in range(self.line - 1):
            run = own & self._board.shift(run, _LINES)
        wins, is_full = run.any(), ((own | other) == self._board.full).all()
        after = World(by_seat(world, own, other), 1 - world.player)
        return after, wins | is_full, wins * (1 - 2 * world.player)

    def _legal(self, world: World) -> Array:
        return ~self._board.unpack(world.stones[0] | world.stones[1])[: self.num_actions]

    def _stones(self, world: World) -> Any:
        return self._board.unpack(world.stones)

    def _landing(self, world: World, move: Array) -> Array:
        raise NotImplementedError


class TicTacToe(_InARow):
    """Make three in a row on a board of 3 x 3. An action is a cell, counted along the rows."""

    shape, line, num_actions = (3, 3), 3, 9

    def _landing(self, world: World, move: Array) -> Array:
        return self._board.only(move)

    def render(self, world: World) -> np.ndarray:
        canvas, (crosses, noughts) = self._canvas(_canvas.PAPER), self._centres(world)
        for place in (0.5, 1.5):
            canvas.line([(place, -0.45), (place, 2.45)], _canvas.GREY, 3)
            canvas.line([(-0.45, place), (2.45, place)], _canvas.GREY, 3)
        for centre in crosses:
            for arm in np.array([(0.24, 0.24), (0.24, -0.24)]):
                canvas.line([centre - arm, centre + arm], _canvas.BLUE, 8)
        for centre in noughts:
            canvas.disc(centre, 0.32, _canvas.RED)
            canvas.disc(centre, 0.22, _canvas.PAPER)
        return canvas.pixels()


class ConnectFour(_InARow):
    """Drop discs into 7 columns of 6 to make four in a row. An action is a column."""

    shape, line, num_actions = (6, 7), 4, 7

    def _landing(self, world: World, move: Array) -> Array:
        board = self._board
        empty = ~(world.stones[0] | world.stones[1]) & board.full
        lowest = empty & ~board.shift(empty[None], ((-1, 0),))[0]
        columns = board.pack(np.arange(board.cells) % 7 == np.arange(7)[:, None])
        return lowest & jnp.asarray(columns)[move]

    def render(self, world: World) -> np.ndarray:
        canvas = self._canvas(_canvas.BLUE)
        holes = np.argwhere(np.ones((7, 6)))
        colours = _canvas.PAPER, _canvas.RED, _canvas.YELLOW
        for centres, colour in zip([holes, *self._centres(world)], colours, strict=True):
            for centre in centres:
                canvas.disc(centre, 0.4, colour)
        return canvas.pixels()
