"""Drawing a gridworld."""

import itertools
from typing import Any

import numpy as np

from jvec.envs import _canvas
from jvec.envs._canvas import Canvas
from jvec.envs.gridworld._cells import CLOSED, GOAL, KEY, LOCKED, OPEN, WALL, door, heading
from jvec.typing import World

_STONE, _SEAM = (84, 91, 104), (176, 182, 194)


def draw(world: World, cells: np.ndarray, lit: np.ndarray, fixtures: list[Any]) -> np.ndarray:
    """`cells` and `lit`, which marks those in view, are `[x, y]`."""
    size = len(cells)
    canvas = Canvas((0, size), (size, 0), _canvas.MIST)
    _fill(canvas, lit, _canvas.PAPER)
    for line in range(2, size - 1):
        canvas.line([(line, 1), (line, size - 1)], _SEAM, 1 / 3)
        canvas.line([(1, line), (size - 1, line)], _SEAM, 1 / 3)
    _fill(canvas, cells == WALL, _STONE)
    for corner, cell in fixtures:
        _draw_fixture(canvas, np.array(corner), cell)

    centre = np.array([world.x, world.y]) + 0.5
    dx, dy = heading(world.direction)
    axes = np.array([[dx, dy], [-dy, dx]])  # ahead, and to the right
    dart = np.array([(0.4, 0), (-0.34, 0.34), (-0.2, 0), (-0.34, -0.34)])
    canvas.polygon(centre + dart @ axes, _canvas.BLUE)
    for key in np.argwhere(cells == KEY) + 0.5:
        _draw_key(canvas, key, 0.65 if np.array_equal(key, centre) else 1)  # small if carried
    return canvas.pixels()


def _fill(canvas: Canvas, mask: np.ndarray, colour: _canvas.Colour) -> None:
    """Paint the cells of `mask[x, y]`, with one box for each run down a column."""
    # Neighbouring columns that are alike share their boxes.
    changes = np.flatnonzero(np.diff(mask, axis=0, prepend=False, append=False).any(1))
    for left, right in itertools.pairwise(changes):
        edges = np.flatnonzero(np.diff(mask[left], prepend=False, append=False))
        for top, bottom in edges.reshape(-1, 2):
            canvas.box((left, top), (right, bottom), colour)


def _draw_fixture(canvas: Canvas, corner: np.ndarray, cell: Any) -> None:
    def box(left: float, top: float, right: float, bottom: float, colour: _canvas.Colour) -> None:
        canvas.box(np.add(corner, (left, top)), np.add(corner, (right, bottom)), colour, 0.08)

    if cell == GOAL:
        box(0.08, 0.08, 0.92, 0.92, _canvas.GREEN)
    elif cell == door(OPEN):
        box(0, 0, 1, 0.14, _canvas.ORANGE)
    elif cell == door(CLOSED):
        box(0.04, 0.04, 0.96, 0.96, _canvas.ORANGE)
        canvas.disc(np.add(corner, (0.74, 0.5)), 0.08, _canvas.PAPER)
    elif cell == door(LOCKED):
        box(0.04, 0.04, 0.96, 0.96, _canvas.ORANGE)
        canvas.disc(np.add(corner, (0.5, 0.4)), 0.13, _canvas.INK)
        canvas.polygon(np.add(corner, [(0.5, 0.35), (0.61, 0.74), (0.39, 0.74)]), _canvas.INK)


def _draw_key(canvas: Canvas, centre: np.ndarray, scale: float) -> None:
    for stroke in [(-0.05, -0.1, 0.05, 0.38), (0, 0.1, 0.17, 0.19), (0, 0.29, 0.21, 0.38)]:
        corner, opposite = centre + scale * np.reshape(stroke, (2, 2))
        canvas.box(corner, opposite, _canvas.ORANGE)
    bow = np.add(centre, (0, -0.2 * scale))
    canvas.disc(bow, 0.19 * scale, _canvas.ORANGE)
    canvas.disc(bow, 0.08 * scale, _canvas.PAPER)
