"""MiniGrid/KeyCorridor-v0."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.gridworld._cells import BALL_KIND, CLOSED, KEY_KIND, LOCKED, code, door
from jvec.envs.gridworld._gridworld import below
from jvec.envs.gridworld._objects import GONE, World
from jvec.envs.gridworld._rooms import InRooms

_NEVER = np.uint32(2**32 - 1)


class KeyCorridor(InRooms, kw_only=True):
    """Find the key in a room off the corridor, and pick up the ball behind the locked door."""

    room_size: int = jvec.parameter(3, at_least=3, at_most=11, static=True)
    num_rows: int = jvec.parameter(3, at_least=1, at_most=6, static=True)

    @property
    def _layout(self) -> tuple[int, int, int]:
        return 3, self.num_rows, self.room_size

    def reset(self, key: Array) -> World:
        bits_key, ball_key, key_key, agent_key, doors_key = jvec.random.split(key, 5)
        bits = jvec.random.bits(bits_key, 5)
        (locked_row, key_row), (colour, ball_colour) = (
            below(bits[:2], self.num_rows),
            below(bits[2:4], 6),
        )
        things = [
            (self._free_place(ball_key, (2, locked_row)), code(BALL_KIND, ball_colour)),
            (self._doorway(bits[4], (2, locked_row), 2), door(LOCKED, colour)),
            (self._free_place(key_key, (0, key_row)), code(KEY_KIND, colour)),
        ]
        world = self._begin(agent_key, (1, self.num_rows // 2), things)
        places, doors = self._further_doors(doors_key, locked_row)
        return world._replace(
            places=jnp.append(world.places, places), things=jnp.append(world.things, doors)
        )

    def _further_doors(self, key: Array, locked_row: Array) -> tuple[Array, Array]:
        """Doors are added in a random order, until every room can be reached."""
        rows, places = self.num_rows, list[Array]()
        # [side of the corridor, wall]: a side has a wall to it in each row, and then those between.
        times, place_bits, colour_bits = jvec.random.bits(key, (3, 2, 2 * rows - 1))
        for column, bits in zip((0, 2), place_bits, strict=True):
            places += [self._doorway(bits[row], (column, row), column) for row in range(rows)]
            places += [self._doorway(bits[rows + row], (column, row), 1) for row in range(rows - 1)]
        is_locked = np.array([[False], [True]]) & (np.arange(rows) == locked_row)
        is_barred = jnp.concatenate([is_locked, is_locked[:, 1:] | is_locked[:, :-1]], 1)
        times = jnp.where(is_barred, _NEVER, times >> 1)

        # When each room is first reached, by its own door or through the rooms above or below.
        reached = list(jnp.where(is_locked, 0, times[:, :rows]).T)
        neighbours = [(row, row + 1) for row in range(rows - 1)]
        for near, far in [*neighbours, *(pair[::-1] for pair in reversed(neighbours))]:
            through = jnp.maximum(reached[near], times[:, rows + min(near, far)])
            reached[far] = jnp.minimum(reached[far], through)
        exists = (times <= jnp.stack(reached).max()).ravel()
        return jnp.where(exists, jnp.stack(places), GONE), door(
            CLOSED, below(colour_bits.ravel(), 6)
        )

    def _walls(self) -> np.ndarray:
        walls, side = super()._walls(), self.room_size
        walls[1:-1] &= ~((2 ** (side - 2) - 1) << side)  # the middle rooms are one corridor
        return walls

    def _default_limit(self) -> int:
        return 30 * self._integer("room_size") ** 2
