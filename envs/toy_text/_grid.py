"""Moving on a grid, and drawing one. Rows count downwards."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jvec.envs._canvas import INK, ORANGE, PAPER, RED, Canvas, Colour

NORTH, EAST, SOUTH, WEST = range(4)  # headings


class Cell(NamedTuple):
    row: Array
    col: Array


def slip(draw: Array, heading: Array, hold: ArrayLike) -> Array:
    """Keep the heading with probability `hold`, else turn either way. `draw` is in [0, 1)."""
    turn = jnp.where(draw < (1 + hold) / 2, 1, 3)
    return jnp.where(draw < hold, heading, (heading + turn) & 3)


def walk(cell: Cell, heading: Array, shape: tuple[int, ...]) -> Cell:
    """The next cell, or the same one at the edge."""
    row = cell.row + (heading == SOUTH) - (heading == NORTH)
    col = cell.col + (heading == EAST) - (heading == WEST)
    return Cell(jnp.clip(row, 0, shape[0] - 1), jnp.clip(col, 0, shape[1] - 1))


def draw_board(shape: tuple[int, ...], ground: Colour) -> Canvas:
    """An empty board on which a cell's centre is `(col, row)`."""
    bottom, right = shape[0] - 0.5, shape[1] - 0.5
    canvas = Canvas((-0.5, right), (bottom, -0.5), ground)
    for row in range(1, shape[0]):
        canvas.line([(-0.5, row - 0.5), (right, row - 0.5)], PAPER, 1.3)
    for col in range(1, shape[1]):
        canvas.line([(col - 0.5, -0.5), (col - 0.5, bottom)], PAPER, 1.3)
    return canvas


def draw_tile(canvas: Canvas, row: int, col: int, colour: Colour) -> None:
    canvas.box((col - 0.42, row - 0.42), (col + 0.42, row + 0.42), colour, 0.1)


def draw_flag(canvas: Canvas, row: int, col: int, colour: Colour = RED) -> None:
    canvas.polygon(
        [(col - 0.16, row - 0.3), (col + 0.3, row - 0.12), (col - 0.16, row + 0.06)], colour
    )
    canvas.box((col - 0.21, row - 0.32), (col - 0.16, row + 0.32), INK)


def draw_walker(canvas: Canvas, cell: Cell) -> None:
    canvas.disc((int(cell.col), int(cell.row)), 0.3, ORANGE, INK)
