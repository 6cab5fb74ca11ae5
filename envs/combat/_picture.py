"""Drawing a battle."""

from collections import defaultdict

import numpy as np

from jvec.envs._canvas import BLUE, GREEN, GREY, INK, MIST, PAPER, RED, Canvas
from jvec.typing import World


def draw(world: World, size: int, kinds: np.ndarray, full: np.ndarray) -> np.ndarray:
    """`kinds` and `full`, the health that each starts with, are `[unit]`."""
    x, y, health, target = map(np.asarray, world)
    canvas = Canvas((-0.5, size - 0.5), (-0.5, size - 0.5))
    for edge in np.arange(0.5, size - 1, 1 + size // 48):
        canvas.line([(edge, -1), (edge, size)], MIST)
        canvas.line([(-1, edge), (size, edge)], MIST)

    places, scales = np.stack([x, y], -1).astype(float), np.ones(x.shape)
    places[1] = size - 1 - places[1]
    sharers = defaultdict(list)
    for unit in np.ndindex(x.shape):
        if health[unit] > 0:
            sharers[tuple(places[unit])].append(unit)
        else:
            for arm in np.array([(0.14, 0.14), (0.14, -0.14)]):
                faded = (*(BLUE, RED)[unit[0]], 110)
                canvas.line([places[unit] - arm, places[unit] + arm], faded, 1.5)
    for units in sharers.values():  # units on one square shrink to stand side by side
        side = int(np.ceil(len(units) ** 0.5))
        for slot, unit in enumerate(units):
            column, row = slot % side, (slot + slot // side) % side  # the diagonal first
            places[unit] += (np.array([column, row]) + 0.5) / side - 0.5
            scales[unit] = 1 / side

    for team, i in np.argwhere(target >= 0):
        heals = kinds[i] == 2
        ends = [places[team, i], places[team if heals else 1 - team, target[team, i]]]
        canvas.line(ends, (*(GREEN if heals else (BLUE, RED)[team]), 150), 1.5)
    for team, i in np.argwhere(health > 0):
        share = health[team, i] / full[i]
        _draw_unit(canvas, places[team, i], scales[team, i], team, kinds[i], share)
    return canvas.pixels()


def _draw_unit(
    canvas: Canvas, place: np.ndarray, scale: float, team: int, kind: int, health: float
) -> None:
    """A shield, an arrowhead or a cross, under a bar of the share of health that is left."""

    def at(*points: tuple[float, float]) -> np.ndarray:
        return place + scale * np.array(points)

    colour, ahead = (BLUE, RED)[team], (1, -1)[team]
    if kind == 0:
        right = [(0.3, 0.24), (0.3, -0.1), (0.2, -0.29)]
        canvas.polygon(at(*right, (0, -0.43), *((-x, y) for x, y in right[::-1])), colour)
    elif kind == 1:
        outline = [(0.36, -0.08), (-0.3, 0.24), (-0.14, -0.08), (-0.3, -0.4)]
        canvas.polygon(at(*((ahead * x, y) for x, y in outline)), colour)
    else:
        canvas.disc(at((0, -0.08)), 0.32 * scale, colour)
        canvas.box(at((-0.19, -0.13))[0], at((0.19, -0.03))[0], PAPER)
        canvas.box(at((-0.05, -0.27))[0], at((0.05, 0.11))[0], PAPER)
    corner, full, left = at((-0.34, 0.32), (0.34, 0.41), (0.68 * health - 0.34, 0.41))
    canvas.box(corner, full, (*GREY, 110))
    canvas.box(corner, left, INK)
