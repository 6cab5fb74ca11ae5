"""MiniGrid/ObstructedMaze-v0."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

import jvec
from jvec.envs.gridworld import _cells
from jvec.envs.gridworld._cells import BALL_KIND, CLOSED, KEY_KIND, LOCKED, code, door, heading
from jvec.envs.gridworld._objects import Thing, World, place
from jvec.envs.gridworld._rooms import InRooms, Room


class _Plan(NamedTuple):
    quarters: int  # side rooms of the middle one, each with two locked corners
    start: tuple[int, int]
    rooms_visited: int  # sets the time limit


_PLANS = {
    "1D": _Plan(0, (0, 0), 2),
    "2D": _Plan(1, (2, 1), 4),
    "1Q": _Plan(1, (1, 1), 5),
    "2Q": _Plan(2, (2, 1), 11),
    "Full": _Plan(4, (1, 1), 25),
}
_CORNERS = (2, 0), (2, 2), (0, 2), (0, 0)


class ObstructedMaze(InRooms, kw_only=True):
    """Pick up the blue ball. Doors are locked, keys are in boxes, and green balls in the way."""

    layout: str = jvec.parameter("1D", static=True)
    key_in_box: bool = jvec.parameter(True, static=True)
    blocked: bool = jvec.parameter(True, static=True)

    def __post_init__(self) -> None:
        if not isinstance(self.layout, str) or self.layout not in _PLANS:
            raise ValueError(self._must_be("layout", f"one of {list(_PLANS)}"))
        super().__post_init__()

    @property
    def _layout(self) -> tuple[int, int, int]:
        return (3, 3, 6) if _PLANS[self.layout].quarters else (2, 1, 6)

    def reset(self, key: Array) -> World:
        quarters, start, _ = _PLANS[self.layout]
        colours_key, doors_key, corner_key, ball_key, agent_key, *keys = jvec.random.split(key, 9)
        colours = jvec.random.distinct(colours_key, 6, 6)
        things = [] if quarters else self._lock(keys[0], (0, 0), {0: colours[0]})
        for side, bits in enumerate(jvec.random.bits(doors_key, quarters)):
            things.append((self._doorway(bits, (1, 1), side), door(CLOSED, colours[side])))
            locks = {(side + turn) % 4: colours[(side + turn) % 6] for turn in (-1, 1)}
            things += self._lock(keys[side], [1 + step for step in heading(side)], locks)
        corners = jnp.array(_CORNERS[:quarters] or [(1, 0)], jnp.int32)
        room = corners[jvec.random.randint(corner_key, (), 0, len(corners))]
        ball = self._free_place(ball_key, list(room)), code(BALL_KIND, _cells.BLUE)
        return self._begin(agent_key, start, [ball, *things])

    def _lock(self, key: Array, room: Room, colours: dict[int, Array]) -> list[Thing]:
        """A locked door in each of these directions, and their keys in the room."""
        doors_key, *keys = jvec.random.split(key, 1 + len(colours))
        things: list[Thing] = []
        for direction, bits in zip(colours, jvec.random.bits(doors_key, len(colours)), strict=True):
            doorway = self._doorway(bits, room, direction)
            things.append((doorway, door(LOCKED, colours[direction])))
            if self.blocked:
                things.append((doorway - place(*heading(direction)), code(BALL_KIND, _cells.GREEN)))
        for colour, own_key in zip(colours.values(), keys, strict=True):
            thing = _cells.boxed_key(colour) if self.key_in_box else code(KEY_KIND, colour)
            things.append((self._free_place(own_key, room, things), thing))
        return things

    def _default_limit(self) -> int:
        return 4 * 6**2 * _PLANS[self.layout].rooms_visited
