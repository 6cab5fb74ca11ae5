"""Drawing a gridworld."""

import itertools
from typing import Any

import numpy as np

from jvec.envs import _canvas
from jvec.envs._canvas import Canvas
from jvec.envs.gridworld import _cells
from jvec.envs.gridworld._cells import EMPTY, GOAL, LAVA, WALL, heading
from jvec.typing import World

_STONE, _SEAM, _LAVA = (84, 91, 104), (176, 182, 194), (240, 110, 50)
_COLOURS = _canvas.RED, _canvas.GREEN, _canvas.SKY, _canvas.PURPLE, _canvas.ORANGE, _canvas.GREY


def draw(world: World, cells: np.ndarray, lit: np.ndarray, carried: Any) -> np.ndarray:
    """`cells` and `lit`, which marks those in view, are `[x, y]`."""
    width, height = cells.shape
    canvas = Canvas((0, width), (height, 0), _canvas.MIST)
    _fill(canvas, lit, _canvas.PAPER)
    for line in range(1, width):
        canvas.line([(line, 0), (line, height)], _SEAM, 1 / 3)
    for line in range(1, height):
        canvas.line([(0, line), (width, line)], _SEAM, 1 / 3)
    _fill(canvas, cells == WALL, _STONE)
    _fill(canvas, cells == LAVA, _LAVA)
    for corner in np.argwhere(~np.isin(cells, [EMPTY, WALL, LAVA])):
        if (cell := cells[tuple(corner)]) != carried or tuple(corner) != (world.x, world.y):
            _draw_thing(canvas, corner + 0.5, cell, 1)

    centre = np.array([world.x, world.y]) + 0.5
    dx, dy = heading(world.direction)
    axes = np.array([[dx, dy], [-dy, dx]])  # ahead, and to the right
    dart = np.array([(0.4, 0), (-0.34, 0.34), (-0.2, 0), (-0.34, -0.34)])
    canvas.polygon(centre + dart @ axes, _canvas.BLUE)
    if carried != EMPTY:
        _draw_thing(canvas, centre, carried, 0.65)
    return canvas.pixels()


def _fill(canvas: Canvas, mask: np.ndarray, colour: _canvas.Colour) -> None:
    """Paint the cells of `mask[x, y]`, with one box for each run down a column."""
    # Neighbouring columns that are alike share their boxes.
    changes = np.flatnonzero(np.diff(mask, axis=0, prepend=False, append=False).any(1))
    for left, right in itertools.pairwise(changes):
        edges = np.flatnonzero(np.diff(mask[left], prepend=False, append=False))
        for top, bottom in edges.reshape(-1, 2):
            canvas.box((left, top), (right, bottom), colour)


def _draw_thing(canvas: Canvas, centre: np.ndarray, cell: Any, scale: float) -> None:
    kind, state, own = _cells.kind_of(cell), _cells.state_of(cell), _COLOURS[_cells.colour_of(cell)]

    def box(*edges: float, colour: _canvas.Colour = own) -> None:
        corner, opposite = centre + scale * np.reshape(edges, (2, 2))
        canvas.box(corner, opposite, colour, 0.04)

    def disc(x: float, y: float, radius: float, colour: _canvas.Colour = own) -> None:
        canvas.disc(centre + scale * np.array([x, y]), scale * radius, colour)

    if cell == GOAL:
        box(-0.42, -0.42, 0.42, 0.42)
    elif kind == _cells.BALL_KIND:
        disc(0, 0, 0.33)
    elif kind == _cells.BOX_KIND:
        box(-0.35, -0.35, 0.35, 0.35)
        box(-0.35, -0.14, 0.35, -0.06, colour=_canvas.PAPER)
    elif kind == _cells.KEY_KIND:
        for stroke in [(-0.05, -0.1, 0.05, 0.38), (0, 0.1, 0.17, 0.19), (0, 0.29, 0.21, 0.38)]:
            box(*stroke)
        disc(0, -0.2, 0.19)
        disc(0, -0.2, 0.08, _canvas.PAPER)
    elif state == _cells.OPEN:
        box(-0.5, -0.5, 0.5, -0.36)
    else:
        box(-0.46, -0.46, 0.46, 0.46)
        if state == _cells.CLOSED:
            disc(0.24, 0, 0.08, _canvas.PAPER)
        else:
            disc(0, -0.1, 0.13, _canvas.INK)
            box(-0.06, -0.1, 0.06, 0.24, colour=_canvas.INK)
