"""Square gridworlds of any size, whose walls and fixtures follow from a few coordinates."""

from typing import Any

import jax.numpy as jnp
from jax import Array

import jvec
from jvec.envs.gridworld._cells import EMPTY, GOAL, KEY, OPEN, WALL, door
from jvec.envs.gridworld._gridworld import FORWARD, Gridworld, ahead_of
from jvec.typing import World


class Square(Gridworld, kw_only=True):
    size: int = jvec.parameter(8, static=True)  # cells along a side, outer walls included

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def step(self, key: Array, world: World, action: Array) -> tuple[Any, Array, Array]:
        cell = self._cells(world, *ahead_of(world), jnp)
        moves = (action == FORWARD) & ((cell == EMPTY) | (cell == GOAL) | (cell == door(OPEN)))
        world, arrived = self._walk(world, action, moves), moves & (cell == GOAL)
        return world, self._reward(world, arrived), arrived

    def _carried(self, world: World, xp: Any) -> Any:
        return xp.where(self._cells(world, world.x, world.y, xp) == KEY, KEY, EMPTY)

    def _fixtures(self, world: World) -> list[tuple[tuple[Any, Any], Any]]:
        """`((x, y), cell)` for each single cell that never moves. They cover the walls."""
        return [((self.size - 2, self.size - 2), GOAL)]

    def _is_wall(self, world: World, x: Any, y: Any) -> Any:
        return self._is_border(x, y)

    def _is_border(self, x: Any, y: Any) -> Any:
        """The outer wall, and everything beyond it."""
        return (x <= 0) | (y <= 0) | (x >= self.size - 1) | (y >= self.size - 1)

    def _cells(self, world: World, x: Any, y: Any, xp: Any) -> Any:
        """What is at `(x, y)`, elementwise. `xp` is `jnp`, or NumPy for drawing."""
        cells = xp.where(self._is_wall(world, x, y), WALL, EMPTY)
        for (at_x, at_y), cell in self._fixtures(world):
            cells = xp.where((x == at_x) & (y == at_y), cell, cells)
        return cells
