"""MiniGrid/MultiRoom-v0."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.gridworld._cells import CLOSED, GOAL, door
from jvec.envs.gridworld._gridworld import below
from jvec.envs.gridworld._objects import WithObjects, World, begin, outline, place

_SIDE = 25
_TRIES = 8  # for one room, before the whole chain is given up
_WEST = 2


class _Chain(NamedTuple):
    corners: Array  # [room, x and y]
    sizes: Array
    entries: Array
    placed: Array  # rooms so far
    entry_wall: Array  # of the last
    failures: Array  # at the next
    draws: Array


class MultiRoom(WithObjects, kw_only=True):
    """Open the doors of a chain of rooms, and reach the goal in the last."""

    num_rooms: int = jvec.parameter(2, at_least=2, at_most=8, static=True)
    max_room_size: int = jvec.parameter(4, at_least=4, at_most=10, static=True)

    @property
    def shape(self) -> tuple[int, int]:
        return _SIDE, _SIDE

    def reset(self, key: Array) -> World:
        chain_key, rest_key = jvec.random.split(key)
        blank, zero = jnp.zeros((self.num_rooms, 2), jnp.int32), jnp.int32(0)
        chain = jax.lax.while_loop(
            lambda chain: chain.placed < self.num_rooms,
            lambda chain: self._try_a_room(jvec.random.fold_in(chain_key, chain.draws), chain),
            _Chain(blank, blank, blank, zero, zero, zero, zero),
        )
        bits, walls = jvec.random.bits(rest_key, 4 + self.num_rooms), jnp.int32(0)
        for corner, size in zip(chain.corners, chain.sizes, strict=True):
            walls |= outline(_SIDE, *corner, *size)
        start = chain.corners[0] + 1 + below(bits[:2], chain.sizes[0] - 2)
        goal = chain.corners[-1] + 1 + below(bits[2:4], chain.sizes[-1] - 2)
        things, colour = [(place(*goal), GOAL)], below(bits[5], 6)
        for room in range(1, self.num_rooms):  # a door never has the colour of the last
            colour = colour if room == 1 else (colour + 1 + below(bits[4 + room], 5)) % 6
            things.append((place(*chain.entries[room]), door(CLOSED, colour)))
        return begin((*start, below(bits[4], 4)), walls, things)

    def _try_a_room(self, key: Array, chain: _Chain) -> _Chain:
        bits, rooms = jvec.random.bits(key, 5), np.arange(self.num_rooms)
        is_first, last = chain.placed == 0, jnp.maximum(chain.placed - 1, 0)
        size = 4 + below(bits[:2], self.max_room_size - 3)
        exit_wall = (chain.entry_wall + 1 + below(bits[2], 3)) & 3  # east, south, west, north
        is_across, is_far = np.arange(2) == exit_wall & 1, exit_wall < 2
        last_size = jnp.maximum(chain.sizes[last], 4)
        along = 1 + below(bits[3], last_size - 2)
        entry = chain.corners[last] + jnp.where(is_across, is_far * (last_size - 1), along)
        corner = entry - jnp.where(is_across, ~is_far * (size - 1), 1 + below(bits[4], size - 2))
        corner = jnp.where(is_first, below(bits[3:], _SIDE - 2), corner)

        # minigrid keeps the bottom row free, and a gap after the new room but none before it.
        fits = (corner >= 0).all() & (corner + size <= np.array([_SIDE, _SIDE - 1])).all()
        is_apart = (corner + size < chain.corners) | (chain.corners + chain.sizes <= corner)
        fits &= (is_apart.any(-1) | (rooms >= chain.placed - 1)).all()
        gives_up = ~fits & (is_first | (chain.failures == _TRIES - 1))
        is_new = (fits & (rooms == chain.placed))[:, None]
        return _Chain(
            corners=jnp.where(is_new, corner, chain.corners),
            sizes=jnp.where(is_new, size, chain.sizes),
            entries=jnp.where(is_new, entry, chain.entries),
            placed=jnp.where(gives_up, 0, chain.placed + fits),
            entry_wall=jnp.where(is_first, _WEST, jnp.where(fits, exit_wall ^ 2, chain.entry_wall)),
            failures=jnp.where(fits | gives_up, 0, chain.failures + 1),
            draws=chain.draws + 1,
        )

    def _default_limit(self) -> int:
        return 20 * self._integer("num_rooms")
