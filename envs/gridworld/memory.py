"""MiniGrid/Memory-v0."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.gridworld._cells import BALL_KIND, GREEN, KEY_KIND, code
from jvec.envs.gridworld._gridworld import PICKUP, TOGGLE, below
from jvec.envs.gridworld._objects import MAX_SIZE, WithObjects, World, begin, place


class Memory(WithObjects, kw_only=True):
    """See a key or a ball in the first room, and go to its like at the end of the hall."""

    size: int = jvec.parameter(7, at_least=7, at_most=MAX_SIZE, static=True)
    random_length: bool = jvec.parameter(False, static=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_odd("size")

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def reset(self, key: Array) -> World:
        length_bits, start_bits, cue_bits, order_bits = jvec.random.bits(key, 4)
        end = 4 + below(length_bits, self.size - 6) if self.random_length else self.size - 3
        middle = self.size // 2
        offset = abs(np.arange(self.size, dtype=np.int32) - middle)
        room, hall = (offset == 2) * 0b11110, (offset == 1) * ((1 << end) - 16)
        walls = self._border() | room | hall | (offset != 0) * (1 << end) | 4 << end

        def thing(is_key: Array) -> Array:
            return code(jnp.where(is_key, KEY_KIND, BALL_KIND), GREEN)

        things = [
            (place(1, middle - 1), thing(cue_bits & 1 == 0)),
            (place(end + 1, middle - 2), thing(order_bits & 1 == 0)),
            (place(end + 1, middle + 2), thing(order_bits & 1 == 1)),
        ]
        return begin((1 + below(start_bits, end), middle, 0), walls, things)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        return super().step(key, world, jnp.where(action == PICKUP, TOGGLE, action))

    def _outcome(self, world: World, entered: Array) -> tuple[Array, Any]:
        is_beside = place(world.x, world.y + np.array([-1, 1])) == world.places[1:]
        return (is_beside & (world.things[1:] == world.things[0])).any(), is_beside.any()

    def _default_limit(self) -> int:
        return 5 * self._integer("size") ** 2
