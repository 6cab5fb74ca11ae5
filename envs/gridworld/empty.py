"""MiniGrid/Empty-v0."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

import jvec
from jvec.envs.gridworld._square import Square


class World(NamedTuple):
    x: Array
    y: Array
    direction: Array  # east, south, west, north
    steps: Array  # taken so far; the reward depends on it


class Empty(Square, kw_only=True):
    """Cross an empty room to the goal in its bottom right corner."""

    size: int = jvec.parameter(8, at_least=4, at_most=1024, static=True)
    see_through_walls: bool = jvec.parameter(True, static=True)
    agent_start_pos: tuple[int, int] | None = jvec.parameter(None, static=True)  # None: anywhere
    agent_start_dir: int = jvec.parameter(0, at_least=0, at_most=3)  # at `agent_start_pos` only

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_cell("agent_start_pos")
        if self.agent_start_pos == (self._integer("size") - 2,) * 2:
            raise ValueError(self._must_be("agent_start_pos", "off the goal"))

    def reset(self, key: Array) -> World:
        if self.agent_start_pos is not None:
            start = (*self.agent_start_pos, self.agent_start_dir, 0)
            return World(*(jnp.asarray(value, jnp.int32) for value in start))
        side = self.size - 2
        pose = jvec.random.randint(key, (), 0, 4 * (side**2 - 1))  # the last cell is the goal
        y, x = divmod(pose >> 2, side)
        return World(x + 1, y + 1, pose & 3, jnp.int32(0))

    def _default_limit(self) -> int:
        size = self._integer("size")
        return 4 * size**2
