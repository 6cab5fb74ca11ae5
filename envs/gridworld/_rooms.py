"""Tasks in a grid of square rooms that share their walls."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.gridworld._cells import EMPTY, WALL, heading
from jvec.envs.gridworld._gridworld import below
from jvec.envs.gridworld._objects import Thing, WithObjects, World, begin, outline, place, square

Room = Sequence[Any]
"""Its column and row."""


class InRooms(WithObjects, kw_only=True):
    @property
    def _layout(self) -> tuple[int, int, int]:
        """The columns and rows of rooms, and the cells along a room's side, walls included."""
        return 2, 1, 6

    @property
    def shape(self) -> tuple[int, int]:
        columns, rows, side = self._layout
        return columns * (side - 1) + 1, rows * (side - 1) + 1

    def _walls(self) -> np.ndarray:
        columns, rows, side = self._layout
        corners = (self._corner(room) for room in np.ndindex(columns, rows))
        return functools.reduce(
            np.bitwise_or, (outline(self.shape[1], *c, side, side) for c in corners)
        )

    def _corner(self, room: Room) -> tuple[Any, Any]:
        return room[0] * (self._layout[2] - 1), room[1] * (self._layout[2] - 1)

    def _doorway(self, bits: Array, room: Room, direction: int) -> Array:
        """A random place in one of a room's walls."""
        (left, top), last = self._corner(room), self._layout[2] - 1
        along, across = 1 + below(bits, last - 1), last * (direction < 2)
        return (
            place(left + along, top + across)
            if direction % 2
            else place(left + across, top + along)
        )

    def _free_place(self, key: Array, room: Room, things: Sequence[Thing] = ()) -> Array:
        """In a room, clear of `things`. As in minigrid, it shuns one spot of the middle room."""
        columns, rows, side = self._layout
        (left, top), (x, y) = self._corner(room), square(side - 2).reshape(2, -1) + 1
        middle_x, middle_y = (
            start + side // 2 for start in self._corner((columns // 2, rows // 2))
        )
        is_free = abs(left + x - middle_x) + abs(top + y - middle_y) >= 2
        for where, _ in things:
            is_free &= place(left + x, top + y) != where
        column, row = divmod(jvec.random.among(key, is_free), side - 2)
        return place(left + 1 + column, top + 1 + row)

    def _begin(self, key: Array, room: Room, things: Sequence[Thing]) -> World:
        """The agent is on an empty cell of the room, and faces no thing."""
        world, side = begin((0, 0, 0), self._walls(), things), self._layout[2]
        (left, top), (x, y) = self._corner(room), square(side + 2) - 1
        cells = self._cells(world, left + x, top + y, jnp)
        is_plain = (cells == EMPTY) | (cells == WALL)
        ahead = [is_plain[1 + dx :, 1 + dy :][:side, :side] for dx, dy in map(heading, range(4))]
        poses = (cells[1:-1, 1:-1, None] == EMPTY) & jnp.stack(ahead, -1)
        pose = jvec.random.among(key, poses.ravel())
        column, row = divmod(pose >> 2, side)
        return world._replace(x=left + column, y=top + row, direction=pose & 3)
