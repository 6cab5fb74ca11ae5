"""MiniGrid/RedBlueDoors-v0."""

from typing import Any

from jax import Array

import jvec
from jvec.envs.gridworld._cells import BLUE, CLOSED, OPEN, RED, door, state_of
from jvec.envs.gridworld._gridworld import below
from jvec.envs.gridworld._objects import WithObjects, World, begin, outline, place


class RedBlueDoors(WithObjects, kw_only=True):
    """Open the red door, and only then the blue one across the room."""

    size: int = jvec.parameter(8, at_least=4, at_most=15, static=True)  # of the middle room

    @property
    def shape(self) -> tuple[int, int]:
        return 2 * self.size, self.size

    def reset(self, key: Array) -> World:
        size, left, bits = self.size, self.size // 2, jvec.random.bits(key, 5)
        x, y, red, blue = 1 + below(bits[:4], size - 2)
        doors = [
            (place(left, red), door(CLOSED, RED)),
            (place(left + size - 1, blue), door(CLOSED, BLUE)),
        ]
        walls = self._border() | outline(size, left, 0, size, size)
        return begin((left + x, y, below(bits[4], 4)), walls, doors)

    def _outcome(self, world: World, entered: Array) -> tuple[Array, Any]:
        is_red_open, is_blue_open = state_of(world.things) == OPEN
        return is_red_open & is_blue_open, is_blue_open

    def _default_limit(self) -> int:
        return 20 * self._integer("size") ** 2
