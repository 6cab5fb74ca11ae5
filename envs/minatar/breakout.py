"""MinAtar/Breakout."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.envs._canvas import GREY, ORANGE, PAPER, SKY
from jvec.envs.minatar._game import LEFT, NOOP, RIGHT, SIZE, Game, dot, screen

_LAST = SIZE - 1
_WALL = 2 ** (3 * SIZE) - 1  # rows 1 to 3, full
_FIRST_BITS = np.array([30, 0, 10, 20, *[30] * 6], np.int32)  # of each row; none is set from 30 up


class Board(NamedTuple):
    paddle: Array  # column
    x: Array  # the ball's column
    y: Array  # the ball's row, from the top
    dx: Array  # -1 or 1
    dy: Array
    trail_x: Array
    trail_y: Array
    bricks: Array  # bit 10 * (row - 1) + column
    touching: Array  # the ball met a brick on the last step, so it passes through the next


class Breakout(Game, kw_only=True):
    """Keep a ball in play with a paddle. Every brick that it breaks pays 1."""

    _MOVES = (NOOP, LEFT, RIGHT)
    _COLOURS = (SKY, PAPER, GREY, ORANGE)  # paddle, ball, trail, brick
    _START_DRAWS = (2,)  # the side that the ball comes from

    def _start(self, draws: Array) -> Board:
        x, y, dx = _LAST * draws[0], jnp.int32(3), 1 - 2 * draws[0]
        return Board(jnp.int32(4), x, y, dx, jnp.int32(1), x, y, jnp.int32(_WALL), jnp.bool(False))

    def _play(self, game: Board, move: Array, draws: Array) -> tuple[Board, Array, Array]:
        paddle = jnp.clip(game.paddle + (move == RIGHT) - (move == LEFT), 0, _LAST)
        x, y = jnp.clip(game.x + game.dx, 0, _LAST), game.y + game.dy

        brick = game.bricks & jnp.where((y >= 1) & (y <= 3), 1 << (SIZE * (y - 1) + x), 0)
        broke = (brick != 0) & ~game.touching
        bricks = jnp.where(broke, game.bricks ^ brick, game.bricks)

        low = y == _LAST
        on_top = low & (paddle == game.x)
        on_corner = low & (paddle == x) & ~on_top  # sends the ball back the way it came
        bounced = (y < 0) | broke | on_top | on_corner
        game = Board(
            paddle=paddle,
            x=x,
            y=jnp.where(bounced, game.y, y),
            dx=jnp.where((x == game.x) | on_corner, -game.dx, game.dx),
            dy=jnp.where(bounced, -game.dy, game.dy),
            trail_x=game.x,
            trail_y=game.y,
            bricks=jnp.where(low & (bricks == 0), _WALL, bricks),
            touching=brick != 0,
        )
        return game, broke.astype(float), low & ~bounced

    def _screen(self, game: Board) -> Array:
        ball, trail = dot(game.y, game.x), dot(game.trail_y, game.trail_x)
        return screen(dot(_LAST, game.paddle), ball, trail, game.bricks >> _FIRST_BITS)
