"""MiniGrid/Maze-v0."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.gridworld._cells import GOAL
from jvec.envs.gridworld._gridworld import below
from jvec.envs.gridworld._held_out import HELD_OUT
from jvec.envs.gridworld._objects import MAX_SIZE, WithObjects, World, begin, place
from jvec.envs.gridworld._sight import flood

_ARROWS = ">v<^"


class Maze(WithObjects, kw_only=True):
    """Find the goal among scattered walls. There is always a way."""

    size: int = jvec.parameter(15, at_least=5, at_most=MAX_SIZE, static=True)
    max_density: float = jvec.parameter(0.4, at_least=0, at_most=1)  # of walls; uniform up to this
    layout: str | None = jvec.parameter(None, static=True)  # a held-out maze to play instead

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layout is not None and (self.layout not in HELD_OUT or self.size != 15):
            raise ValueError(
                self._must_be("layout", f"None, or at size 15 one of {list(HELD_OUT)}")
            )

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def reset(self, key: Array) -> World:
        if self.layout is not None:
            return self.world_from(HELD_OUT[self.layout])
        pose_key, density_key, walls_key, goal_key = jvec.random.split(key, 4)
        size, rows = self.size, np.arange(self.size, dtype=np.int32)
        bits = jvec.random.bits(pose_key, 3)
        x, y = 1 + below(bits[:2], size - 2)

        # Each cell draws a number below 32, a bit at a time, and is a wall if it is under `level`.
        level = (jvec.random.uniform(density_key) * self.max_density * 32).astype(jnp.int32)
        walls = jnp.zeros(size, jnp.int32)
        for digit, words in enumerate(jvec.random.bits(walls_key, (5, size))):
            words = (words >> 32 - size).astype(jnp.int32)
            walls = jnp.where(level >> digit & 1, walls | words, walls & words)
        start = jnp.where(rows == y, 1 << x, 0)
        beside = jnp.where(
            x > 1, start >> 1, start << 1
        )  # cleared, so that there is room for a goal
        walls = walls & ~(start | beside) | self._border()

        def spread(_: Any, reached: Array) -> Array:
            wider = reached | jnp.roll(reached, 1) | jnp.roll(reached, -1)
            return flood(wider & floor, floor, size)

        floor = ~walls & 2**size - 1
        reached = jax.lax.fori_loop(0, 2 * size, spread, start) & ~start
        goal_y, goal_x = divmod(
            jvec.random.among(goal_key, (reached[:, None] >> rows & 1).ravel()), size
        )
        return begin((x, y, below(bits[2], 4)), walls, [(place(goal_x, goal_y), GOAL)])

    def world_from(self, drawing: str) -> World:
        """One world, from the rows inside the outer wall: "#", ".", "G", and one of ">v<^"."""
        rows, side = drawing.split(), self.size - 2
        cells = "".join(rows)
        if [len(row) for row in rows] != [side] * side:
            raise ValueError(f"a maze of size {self.size} is drawn in {side} rows of {side} cells")
        marks = sorted(cell for cell in cells if cell not in "#.")
        if len(marks) != 2 or marks.count("G") != 1 or not set(marks) & set(_ARROWS):
            raise ValueError(
                f'beside "#" and ".", a maze has one "G" and one arrow; got {marks[:9]}'
            )
        (arrow,) = set(marks) - {"G"}
        (y, x), (goal_y, goal_x) = (np.add(divmod(cells.index(m), side), 1) for m in (arrow, "G"))
        inside = [sum(2 << i for i, cell in enumerate(row) if cell == "#") for row in rows]
        walls = self._border() | np.array([0, *inside, 0])
        return begin((x, y, _ARROWS.index(arrow)), walls, [(place(goal_x, goal_y), GOAL)])

    def held_out(self) -> World:
        """The held-out mazes, stacked for `wrappers.Levels`, in the order of the manual."""
        return jax.tree.map(lambda *xs: jnp.stack(xs), *map(self.world_from, HELD_OUT.values()))

    def _default_limit(self) -> int:
        return 250 * self._integer("size") ** 2 // 15**2
