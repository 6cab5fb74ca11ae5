"""MiniGrid/FourRooms-v0."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

import jvec
from jvec.envs.gridworld._cells import GOAL
from jvec.envs.gridworld._gridworld import below, below_except
from jvec.envs.gridworld._square import Square


class World(NamedTuple):
    x: Array
    y: Array
    direction: Array  # east, south, west, north
    steps: Array  # taken so far; the reward depends on it
    goal_x: Array
    goal_y: Array
    # The gap in each arm of the cross of walls.
    north_y: Array
    south_y: Array
    west_x: Array
    east_x: Array


class FourRooms(Square, kw_only=True):
    """Find the goal somewhere in four rooms, which are joined by gaps in their walls."""

    size: int = jvec.parameter(19, at_least=5, at_most=1023, static=True)
    agent_pos: tuple[int, int] | None = jvec.parameter(None, static=True)  # None: anywhere
    goal_pos: tuple[int, int] | None = jvec.parameter(None, static=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_odd("size")
        for name in ("agent_pos", "goal_pos"):
            self._require_cell(name)
            if self.size // 2 in (getattr(self, name) or ()):
                raise ValueError(self._must_be(name, "in a room, off the middle row and column"))
        if self.goal_pos is not None and self.goal_pos == self.agent_pos:
            raise ValueError(self._must_be("goal_pos", "different from agent_pos"))

    def reset(self, key: Array) -> World:
        middle, room = self.size // 2, self.size // 2 - 1
        *gap_bits, agent_bits, goal_bits, direction_bits = jvec.random.bits(key, 7)
        starts = (1, middle + 1, 1, middle + 1)
        gaps = [start + below(bits, room) for start, bits in zip(starts, gap_bits, strict=True)]

        # Free cells are numbered: the rooms' by rows, as if the cross were cut out, then the gaps.
        side = 2 * room
        count = side**2 + 4

        def number_of(x: int, y: int) -> Array:
            return jnp.int32((y - 1 - (y > middle)) * side + x - 1 - (x > middle))

        def cell_of(number: Array) -> tuple[Array, Array]:
            y, x = (index + 1 + (index >= room) for index in divmod(number, side))
            north, south, west, east = gaps
            places: list[Any] = [(middle, north), (middle, south), (west, middle), (east, middle)]
            for gap, (gap_x, gap_y) in enumerate(places, side**2):
                x, y = jnp.where(number == gap, gap_x, x), jnp.where(number == gap, gap_y, y)
            return x, y

        if self.agent_pos is not None:
            agent = number_of(*self.agent_pos)
        elif self.goal_pos is not None:
            agent = below_except(agent_bits, count, number_of(*self.goal_pos))
        else:
            agent = below(agent_bits, count)
        goal = number_of(*self.goal_pos) if self.goal_pos else below_except(goal_bits, count, agent)
        return World(*cell_of(agent), below(direction_bits, 4), jnp.int32(0), *cell_of(goal), *gaps)

    def _default_limit(self) -> int:
        size = self._integer("size")
        return 100 * size // 19  # the reference's 100, in proportion to the length of a walk

    def _fixtures(self, world: World) -> list[tuple[tuple[Any, Any], Any]]:
        return [((world.goal_x, world.goal_y), GOAL)]

    def _is_wall(self, world: World, x: Any, y: Any) -> Any:
        middle = self.size // 2
        upright = (x == middle) & (y != world.north_y) & (y != world.south_y)
        level = (y == middle) & (x != world.west_x) & (x != world.east_x)
        return self._is_border(x, y) | upright | level
