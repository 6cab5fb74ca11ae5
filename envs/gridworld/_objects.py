"""MiniGrid's full mechanics, for grids up to 31 cells wide: lava, doors, keys, balls and boxes.

Walls and lava are a word of bits for each row. Everything else is in a short list of things.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.gridworld import _cells
from jvec.envs.gridworld._cells import EMPTY, GOAL, LAVA, LOCKED, OPEN, WALL, code, door
from jvec.envs.gridworld._gridworld import DROP, FORWARD, PICKUP, TOGGLE, Gridworld, ahead_of

CARRIED, GONE = -1, -2  # places
MAX_SIZE = 31

Thing = tuple[Any, Any]
"""A place and a cell."""


class World(NamedTuple):
    x: Array
    y: Array
    direction: Array  # east, south, west, north
    steps: Array  # taken so far; the reward depends on it
    walls: Array  # int32 [y], with bit x set; a thing covers a wall
    lava: Array | None  # likewise
    places: Array  # [thing]: 256 * y + x, or CARRIED, or GONE
    things: Array  # [thing]: cells. The first is the one that the task is about


def place(x: Any, y: Any) -> Any:
    return 256 * y + x


def begin(pose: Sequence[Any], walls: Any, things: Sequence[Thing], lava: Any = None) -> World:
    """`pose` is the agent's `x`, `y` and direction."""
    x, y, direction, walls, places, cells = (
        jnp.asarray(part, jnp.int32) for part in (*pose, walls, *zip(*things, strict=True))
    )
    lava = None if lava is None else jnp.asarray(lava, jnp.int32)
    return World(x, y, direction, jnp.int32(0), walls, lava, places, cells)


def outline(rows: int, left: Any, top: Any, width: Any, height: Any) -> Any:
    """The walls around a room, as `rows` words. Its width and height include them."""
    y, right, bottom = np.arange(rows, dtype=np.int32), left + width - 1, top + height - 1
    is_end, is_side = (y == top) | (y == bottom), (y > top) & (y < bottom)
    return is_end * (((1 << width) - 1) << left) | is_side * (1 << left | 1 << right)


class WithObjects(Gridworld, kw_only=True):
    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        x, y = ahead_of(world)
        cell, carried = self._cells(world, x, y, jnp), self._carried(world, jnp)
        kind, colour, state = _cells.kind_of(cell), _cells.colour_of(cell), _cells.state_of(cell)
        is_door, is_box = kind == _cells.DOOR_KIND, kind == _cells.BOX_KIND
        is_portable = (kind >= _cells.KEY_KIND) & (kind <= _cells.BOX_KIND)
        is_faced, toggles = world.places == place(x, y), action == TOGGLE

        has_key = carried == code(_cells.KEY_KIND, colour)
        swung = door(jnp.where(state == OPEN, _cells.CLOSED, OPEN), colour)
        changed = jnp.where(toggles & is_door & ((state != LOCKED) | has_key), swung, cell)
        changed = jnp.where(toggles & is_box, code(_cells.KEY_KIND, (cell >> 24) - 1), changed)
        takes = (action == PICKUP) & is_portable & (carried == EMPTY)
        vanishes = toggles & is_box & (cell >> 24 == 0)
        places = jnp.where(is_faced & takes, CARRIED, world.places)
        places = jnp.where(is_faced & vanishes, GONE, places)
        drops = (action == DROP) & (cell == EMPTY) & (world.places == CARRIED)
        after = world._replace(
            places=jnp.where(drops, place(x, y), places),
            things=jnp.where(is_faced & ~vanishes, changed, world.things),
        )

        is_floor = (cell == EMPTY) | (cell == GOAL) | (cell == LAVA) | (is_door & (state == OPEN))
        moves = (action == FORWARD) & is_floor
        after = self._walk(after, action, moves)
        succeeds, fails = self._outcome(after, jnp.where(moves, cell, EMPTY))
        return after, self._reward(after, succeeds), succeeds | fails

    def _outcome(self, world: World, entered: Array) -> tuple[Array, Any]:
        """Whether the step that led to `world` succeeded, and whether it failed."""
        return (entered == GOAL) | (world.places[0] == CARRIED), entered == LAVA

    def _cells(self, world: World, x: Any, y: Any, xp: Any) -> Any:
        width, height = self.shape
        column, row, here = xp.clip(x, 0, width - 1), xp.clip(y, 0, height - 1), place(x, y)
        cells = xp.where(_row(world.walls, row, xp) >> column & 1, WALL, EMPTY)
        if world.lava is not None:
            cells = xp.where(_row(world.lava, row, xp) >> column & 1, LAVA, cells)
        for where, thing in zip(world.places, world.things, strict=True):
            cells = xp.where(here == where, thing, cells)
        return xp.where((column == x) & (row == y), cells, WALL)

    def _carried(self, world: World, xp: Any) -> Any:
        return xp.where(world.places == CARRIED, world.things, EMPTY).max()

    def _border(self) -> np.ndarray:
        return outline(self.shape[1], 0, 0, *self.shape).astype(np.int32)

    def _draw_free_cell(
        self, key: Array, world: World, corner: Sequence[Any], side: int, clearance: int = 1
    ) -> tuple[Array, Array]:
        """An empty cell of a square, at least `clearance` steps from the agent, uniformly."""
        x, y = (start + offset for start, offset in zip(corner, square(side), strict=True))
        is_far = abs(x - world.x) + abs(y - world.y) >= clearance
        chosen = jvec.random.among(key, ((self._cells(world, x, y, jnp) == EMPTY) & is_far).ravel())
        return corner[0] + chosen // side, corner[1] + chosen % side


def square(side: int) -> np.ndarray:
    """The `x` and the `y` of its cells, each `[x, y]`."""
    return np.indices((side, side), np.int32)


def _row(words: Any, y: Any, xp: Any) -> Any:
    """`words[y]`. A block of cells has one `y` along one of its axes, so few need be read."""
    words = xp.asarray(words)
    if np.ndim(y) != 2:
        return words[y]
    return xp.where((y[0] != y[-1]).any(), words[y[:, 0]][:, None], words[y[0]])
