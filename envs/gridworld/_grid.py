"""What the gridworlds share: walking, the first-person view, the reward and the picture.

No world stores a grid. It holds a few int32 coordinates, from which `_cells` says what is in any
cell. `x` counts columns from the left, and `y` rows from the top.
"""

import itertools
import operator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jvec
from jvec.envs import _canvas
from jvec.envs._canvas import Canvas

LEFT, RIGHT, FORWARD, PICKUP, DROP, TOGGLE, DONE = range(7)
OPEN, CLOSED, LOCKED = range(3)


def _code(kind: int, colour: int = 0) -> np.int32:
    """A cell in one integer. Its bytes, lowest first, are MiniGrid's kind, colour and state."""
    return np.int32(kind | colour << 8)


UNSEEN, EMPTY, WALL, KEY, GOAL = _code(0), _code(1), _code(2, 5), _code(5, 4), _code(8, 1)


def door(state: Any) -> Any:
    return _code(4, 4) | state << 16


_BY_SIZE: Any = "auto"  # None is taken: it means no limit


class Grid(jvec.Env, kw_only=True):
    """A walled square. Its world has the fields `x`, `y`, `direction` and `steps`."""

    max_steps: int | None = _BY_SIZE
    size: int = jvec.parameter(8, static=True)  # cells along a side, outer walls included
    # Cells along a side of the view. A row of it is held in the bits of an int32.
    agent_view_size: int = jvec.parameter(7, at_least=3, at_most=31, static=True)
    see_through_walls: bool = jvec.parameter(False, static=True)

    def __post_init__(self) -> None:
        self._require_odd("agent_view_size")
        if isinstance(self.max_steps, str) and self.max_steps == _BY_SIZE:
            # A size of 0 should be refused under its own name, not as a limit of 0.
            object.__setattr__(self, "max_steps", self._limit_for(max(self._integer("size"), 1)))

    def replace(self, **changes: Any) -> Any:
        """A copy with other parameters. A limit that was the default moves with `size`."""
        if "size" in changes and "max_steps" not in changes and self.max_steps is not None:
            old = self._limit_for(self.size)
            new = super().replace(**changes, max_steps=_BY_SIZE).max_steps
            # Arithmetic rather than `if`, as the limit may be traced.
            changes["max_steps"] = self.max_steps + (self.max_steps == old) * (new - old)
        return super().replace(**changes)

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(7)

    @property
    def observation_space(self) -> dict[str, Any]:
        shape = (self.agent_view_size, self.agent_view_size, 3)
        return {"direction": jvec.Discrete(4), "image": jvec.Box(0, 255, shape, np.uint8)}

    def step(self, key: Array, world: Any, action: Array) -> tuple[Any, Array, Array]:
        x, y = ahead_of(world)
        cell = self._cells(world, x, y, jnp)
        moves = (action == FORWARD) & ((cell == EMPTY) | (cell == GOAL) | (cell == door(OPEN)))
        world = world._replace(
            x=jnp.where(moves, x, world.x),
            y=jnp.where(moves, y, world.y),
            direction=(world.direction + (action == RIGHT) - (action == LEFT)) & 3,
            steps=world.steps + 1,
        )
        arrived = moves & (cell == GOAL)
        time_used = 0.0 if self.max_steps is None else world.steps.astype(float) / self.max_steps
        return world, jnp.where(arrived, 1 - 0.9 * time_used, 0.0), arrived

    def observe(self, world: Any) -> dict[str, Array]:
        cells = self._view(world, jnp)[2]
        image = (cells[..., None] >> np.array([0, 8, 16], np.int32)).astype(jnp.uint8)
        return {"direction": world.direction, "image": image}

    def render(self, world: Any) -> np.ndarray:
        world = type(world)(*map(np.asarray, world))
        column, row = np.indices((self.size, self.size), np.int32)
        cells = self._cells(world, column, row, np)
        x, y, view = self._view(world, np)
        seen = (view != UNSEEN) & ~self._is_border(x, y)

        canvas = Canvas((0, self.size), (self.size, 0), _canvas.MIST)
        lit = np.zeros(cells.shape, bool)
        lit[x[seen], y[seen]] = True
        _fill(canvas, lit, _canvas.PAPER)
        for line in range(2, self.size - 1):
            canvas.line([(line, 1), (line, self.size - 1)], _SEAM, 1 / 3)
            canvas.line([(1, line), (self.size - 1, line)], _SEAM, 1 / 3)
        _fill(canvas, cells == WALL, _STONE)
        for corner, cell in self._fixtures(world):
            _draw_fixture(canvas, np.array(corner), cell)

        centre = np.array([world.x, world.y]) + 0.5
        dx, dy = _heading(world.direction)
        axes = np.array([[dx, dy], [-dy, dx]])  # ahead, and to the right
        dart = np.array([(0.4, 0), (-0.34, 0.34), (-0.2, 0), (-0.34, -0.34)])
        canvas.polygon(centre + dart @ axes, _canvas.BLUE)
        for key in np.argwhere(cells == KEY) + 0.5:
            _draw_key(canvas, key, 0.65 if np.array_equal(key, centre) else 1)  # small if carried
        return canvas.pixels()

    def _limit_for(self, size: int) -> int:
        """The default `max_steps`."""
        raise NotImplementedError

    def _fixtures(self, world: Any) -> list[tuple[tuple[Any, Any], Any]]:
        """`((x, y), cell)` for each single cell that never moves. They cover the walls."""
        return [((self.size - 2, self.size - 2), GOAL)]

    def _is_wall(self, world: Any, x: Any, y: Any) -> Any:
        return self._is_border(x, y)

    def _is_border(self, x: Any, y: Any) -> Any:
        """The outer wall, and everything beyond it."""
        return (x <= 0) | (y <= 0) | (x >= self.size - 1) | (y >= self.size - 1)

    def _cells(self, world: Any, x: Any, y: Any, xp: Any) -> Any:
        """What is at `(x, y)`, elementwise. `xp` is `jnp`, or NumPy for drawing."""
        cells = xp.where(self._is_wall(world, x, y), WALL, EMPTY)
        for (at_x, at_y), cell in self._fixtures(world):
            cells = xp.where((x == at_x) & (y == at_y), cell, cells)
        return cells

    def _view(self, world: Any, xp: Any) -> tuple[Any, Any, Any]:
        """The `x`, `y` and appearance of the cells in view, each `[left to right, far to near]`."""
        span = self.agent_view_size
        across, along = np.indices((span, span), np.int32)
        right, ahead = across - span // 2, span - 1 - along
        dx, dy = _heading(world.direction)
        x, y = world.x + dx * ahead - dy * right, world.y + dy * ahead + dx * right
        cells = self._cells(world, x, y, xp)
        if not self.see_through_walls:
            clear = (cells != WALL) & (cells != door(CLOSED)) & (cells != door(LOCKED))
            rows = (clear.astype(np.int32) << across).sum(0, dtype=np.int32)
            cells = xp.where(_sight(rows) >> across & 1, cells, UNSEEN)
        # The agent's own cell shows what it carries, not what it stands on.
        return x, y, xp.where((right == 0) & (ahead == 0) & (cells != KEY), EMPTY, cells)

    def _integer(self, name: str) -> int:
        value = getattr(self, name)
        try:
            return operator.index(value)
        except TypeError:
            raise TypeError(self._must_be(name, "a constant integer")) from None

    def _require_odd(self, name: str) -> None:
        if self._integer(name) % 2 == 0:
            raise ValueError(self._must_be(name, "odd"))

    def _require_cell(self, name: str) -> None:
        """Check an option that is None or `(x, y)`, and make it hashable, as it is static."""
        if getattr(self, name) is None:
            return
        try:
            x, y = map(operator.index, getattr(self, name))
        except (TypeError, ValueError):
            raise TypeError(self._must_be(name, "None or two integers (x, y)")) from None
        object.__setattr__(self, name, (x, y))
        last = self._integer("size") - 2
        if self._is_border(x, y):
            raise ValueError(self._must_be(name, f"inside the walls, from 1 to {last}"))

    def _must_be(self, name: str, wanted: str) -> str:
        return f"{type(self).__name__}: {name} must be {wanted}, got {getattr(self, name)!r}"


def ahead_of(world: Any) -> tuple[Array, Array]:
    """The cell that the agent faces."""
    dx, dy = _heading(world.direction)
    return world.x + dx, world.y + dy


def below(bits: Array, count: Any) -> Array:
    """Turn uint32 random bits into an int32 from 0 to `count - 1`.

    Unlike `randint`, this lets a range depend on another number from the same draw. The bias is
    under `count / 2**32`.
    """
    return (bits % jnp.asarray(count, jnp.uint32)).astype(jnp.int32)


def below_except(bits: Array, count: Any, taken: Any) -> Array:
    """`below`, but never `taken`."""
    index = below(bits, count - 1)
    return index + (index >= taken)


def _heading(direction: Any) -> tuple[Any, Any]:
    """One step east (0), south (1), west (2) or north (3)."""
    vertical = direction & 1
    return (1 - direction) * (1 - vertical), (2 - direction) * vertical


def _sight(clear: Any) -> Any:
    """Bit masks of the visible cells, from those of the transparent ones: one a row, far to near.

    Light floods each run of transparent cells that it enters, shows the cell at either end, and
    enters the next row at that width.
    """
    span = len(clear)

    def cross(light: Any, row: Any) -> tuple[Any, Any]:
        lit = _flood(light & row, row, span)
        widened = lit | lit << 1 | lit >> 1
        return widened, light | widened

    light = clear[-1] & 1 << span // 2  # the agent's cell
    if not isinstance(clear, np.ndarray):
        # Unrolled, XLA would fuse this into the image and repeat it for every cell.
        return lax.scan(cross, light, clear, reverse=True)[1]
    visible = np.empty(span, np.int64)
    for row in reversed(range(span)):  # in int64, or NumPy warns of a carry into the sign bit
        light, visible[row] = cross(light, np.int64(clear[row]))
    return visible


def _flood(seeds: Any, clear: Any, span: int) -> Any:
    """The runs of set bits in `clear` that hold one of `seeds`."""
    # Adding a seed to its run carries to the top of the run. Downwards, the reach doubles instead.
    lit = seeds | clear & (clear ^ (clear + seeds))
    for doubling in range((span - 1).bit_length()):
        lit = lit | clear & lit >> 2**doubling
        clear = clear & clear >> 2**doubling
    return lit


_STONE, _SEAM = (84, 91, 104), (176, 182, 194)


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
