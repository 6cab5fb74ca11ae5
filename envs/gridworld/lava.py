"""MiniGrid/LavaGap-v0, LavaCrossing-v0, SimpleCrossing-v0 and DistShift-v0."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.gridworld._cells import GOAL
from jvec.envs.gridworld._gridworld import below
from jvec.envs.gridworld._objects import MAX_SIZE, WithObjects, World, begin, place


class _CornerToCorner(WithObjects, kw_only=True):
    size: int = jvec.parameter(7, at_least=5, at_most=MAX_SIZE, static=True)
    obstacle_type: str = jvec.parameter("lava", static=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.obstacle_type not in ("lava", "wall"):
            raise ValueError(self._must_be("obstacle_type", '"lava" or "wall"'))

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def _default_limit(self) -> int:
        return 4 * self._integer("size") ** 2

    def _begin(self, obstacles: Array) -> World:
        goal, border = [(place(self.size - 2, self.size - 2), GOAL)], self._border()
        if self.obstacle_type == "wall":
            return begin((1, 1, 0), border | obstacles, goal)
        return begin((1, 1, 0), border, goal, obstacles & ~border)


class LavaGap(_CornerToCorner, kw_only=True):
    """Pass the one gap in a strip of lava, and reach the far corner."""

    def reset(self, key: Array) -> World:
        column_bits, gap_bits = jvec.random.bits(key, 2)
        x, y = 2 + below(column_bits, self.size - 4), 1 + below(gap_bits, self.size - 2)
        return self._begin(jnp.where(np.arange(self.size) == y, 0, 1 << x))


class Crossing(_CornerToCorner, kw_only=True):
    """Cross rivers of lava, or walls, each by its one opening, and reach the far corner."""

    size: int = jvec.parameter(9, at_least=5, at_most=MAX_SIZE, static=True)
    num_crossings: int = jvec.parameter(1, at_least=1, static=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_odd("size")
        if 5 <= self.size < self._integer("num_crossings") + 3:
            raise ValueError(self._must_be("num_crossings", f"at most {self.size - 3}"))

    def reset(self, key: Array) -> World:
        rivers_key, path_key = jvec.random.split(key)
        size, rows = self.size, np.arange(self.size, dtype=np.int32)
        rivers = jvec.random.distinct(rivers_key, self.num_crossings, size - 3)
        lines, is_upright = 2 + (rivers & ~1), rivers & 1 == 1
        upright = jnp.where(is_upright, 1 << lines, 0).sum(dtype=jnp.int32)
        is_river = (jnp.where(is_upright, -1, lines)[:, None] == rows).any(0)
        obstacles = jnp.where(is_river, 2**size - 1, upright)

        # The path goes from room to room, right or down, in a uniformly random order.
        left = top = jnp.int32(0)
        for done, (turn, gap) in enumerate(jvec.random.bits(path_key, (self.num_crossings, 2))):
            to_right, beneath = is_upright & (lines > left), ~is_upright & (lines > top)
            right, bottom = (jnp.where(x, lines, size - 1).min() for x in (to_right, beneath))
            goes_right = below(turn, self.num_crossings - done) < to_right.sum()
            along = 1 + below(gap, jnp.where(goes_right, bottom - top, right - left) - 1)
            x, y = (
                jnp.where(goes_right, right, left + along),
                jnp.where(goes_right, top + along, bottom),
            )
            obstacles &= ~jnp.where(rows == y, 1 << x, 0)
            left, top = jnp.where(goes_right, right, left), jnp.where(goes_right, top, bottom)
        return self._begin(obstacles)


class DistShift(WithObjects, kw_only=True):
    """Walk round two strips of lava. Move the second to see whether a policy still can."""

    see_through_walls: bool = jvec.parameter(True, static=True)
    strip2_row: int = jvec.parameter(2, at_least=1, at_most=5)

    @property
    def shape(self) -> tuple[int, int]:
        return 9, 7

    def reset(self, key: Array) -> World:
        has_strip = (np.arange(7) == 1) | (jnp.arange(7) == self.strip2_row)
        return begin((1, 1, 0), self._border(), [(place(7, 1), GOAL)], has_strip * 0b111000)

    def _default_limit(self) -> int:
        return 4 * 9 * 7
