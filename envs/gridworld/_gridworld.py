"""What all gridworlds share: the actions, the first-person view and the reward.

No world stores a grid. `_cells` says what is in any cell, from a few integers. `x` counts columns
from the left, and `y` rows from the top.
"""

import operator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.gridworld._cells import OPEN, UNSEEN, WALL, heading, state_of
from jvec.envs.gridworld._picture import draw
from jvec.envs.gridworld._sight import sight
from jvec.extend import MAX_COUNT
from jvec.typing import World

LEFT, RIGHT, FORWARD, PICKUP, DROP, TOGGLE, DONE = range(7)
_BY_SIZE: Any = "auto"  # None is taken: it means no limit


class Gridworld(jvec.Env, kw_only=True):
    """Its world has the fields `x`, `y`, `direction` and `steps`."""

    render_fps = 10

    max_steps: int | None = _BY_SIZE
    # Cells along a side of the view. A row of it is held in the bits of an int32.
    agent_view_size: int = jvec.parameter(7, at_least=3, at_most=31, static=True)
    see_through_walls: bool = jvec.parameter(False, static=True)

    def __post_init__(self) -> None:
        self._require_odd("agent_view_size")
        if isinstance(self.max_steps, str) and self.max_steps == _BY_SIZE:
            # An impossible size should be refused under its own name, not as an impossible limit.
            object.__setattr__(self, "max_steps", min(max(self._default_limit(), 1), MAX_COUNT))

    def replace(self, **changes: Any) -> Any:
        """A copy with other parameters. A limit that was the default moves with the size."""
        if "max_steps" not in changes and self.max_steps is not None:
            old = self._default_limit()
            new = super().replace(**changes, max_steps=_BY_SIZE).max_steps
            if new != old:  # arithmetic rather than `if`, as the limit may be traced
                changes["max_steps"] = self.max_steps + (self.max_steps == old) * (new - old)
        return super().replace(**changes)

    @property
    def shape(self) -> tuple[int, int]:
        """The width and the height in cells, outer walls included."""
        raise NotImplementedError

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(7)

    @property
    def observation_space(self) -> dict[str, Any]:
        shape = (self.agent_view_size, self.agent_view_size, 3)
        return {"direction": jvec.Discrete(4), "image": jvec.Box(0, 255, shape, np.uint8)}

    def observe(self, world: World) -> dict[str, Array]:
        cells = self._view(world, jnp)[2]
        image = (cells[..., None] >> np.array([0, 8, 16], np.int32)).astype(jnp.uint8)
        return {"direction": world.direction, "image": image}

    def render(self, world: World) -> np.ndarray:
        world = type(world)(*(None if x is None else np.asarray(x) for x in world))
        width, height = self.shape
        column, row = np.indices(self.shape, np.int32)
        cells = self._cells(world, column, row, np)
        x, y, view = self._view(world, np)
        seen = (view != UNSEEN) & (x >= 0) & (y >= 0) & (x < width) & (y < height)
        lit = np.zeros(cells.shape, bool)
        lit[x[seen], y[seen]] = True
        return draw(world, cells, lit, view[len(view) // 2, -1])

    def _default_limit(self) -> int:
        raise NotImplementedError

    def _cells(self, world: World, x: Any, y: Any, xp: Any) -> Any:
        """What is at `(x, y)`, elementwise. `xp` is `jnp`, or NumPy for drawing."""
        raise NotImplementedError

    def _carried(self, world: World, xp: Any) -> Any:
        """As a cell; `EMPTY` if nothing is."""
        raise NotImplementedError

    def _walk(self, world: World, action: Array, moves: Array) -> Any:
        """Turn, or go ahead if the agent `moves`, and count the step."""
        x, y = ahead_of(world)
        return world._replace(
            x=jnp.where(moves, x, world.x),
            y=jnp.where(moves, y, world.y),
            direction=(world.direction + (action == RIGHT) - (action == LEFT)) & 3,
            steps=world.steps + 1,
        )

    def _reward(self, world: World, succeeds: Array) -> Array:
        time_used = 0.0 if self.max_steps is None else world.steps.astype(float) / self.max_steps
        return jnp.where(succeeds, 1 - 0.9 * time_used, 0.0)

    def _view(self, world: World, xp: Any) -> tuple[Any, Any, Any]:
        """The `x`, `y` and appearance of the cells in view, each `[left to right, far to near]`."""
        span = self.agent_view_size
        across, along = np.indices((span, span), np.int32)
        right, ahead = across - span // 2, span - 1 - along
        dx, dy = heading(world.direction)
        x, y = world.x + dx * ahead - dy * right, world.y + dy * ahead + dx * right
        cells = self._cells(world, x, y, xp)
        if not self.see_through_walls:
            clear = (cells != WALL) & (state_of(cells) == OPEN)
            rows = (clear.astype(np.int32) << across).sum(0, dtype=np.int32)
            cells = xp.where(sight(rows) >> across & 1, cells, UNSEEN)
        # The agent's own cell shows what it carries, not what it stands on.
        return x, y, xp.where((right == 0) & (ahead == 0), self._carried(world, xp), cells)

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
        if not (1 <= x <= last and 1 <= y <= last):
            raise ValueError(self._must_be(name, f"inside the walls, from 1 to size - 2 = {last}"))

    def _must_be(self, name: str, wanted: str) -> str:
        return f"{type(self).__name__}: {name} must be {wanted}, got {getattr(self, name)!r}"


def ahead_of(world: World) -> tuple[Array, Array]:
    """The cell that the agent faces."""
    dx, dy = heading(world.direction)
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
