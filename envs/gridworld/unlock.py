"""MiniGrid/Unlock-v0, UnlockPickup-v0 and BlockedUnlockPickup-v0."""

from typing import Any, ClassVar

from jax import Array

import jvec
from jvec.envs.gridworld._cells import (
    BALL_KIND,
    BOX_KIND,
    KEY_KIND,
    LOCKED,
    OPEN,
    code,
    door,
    state_of,
)
from jvec.envs.gridworld._gridworld import below
from jvec.envs.gridworld._objects import World
from jvec.envs.gridworld._rooms import InRooms


class _TwoRooms(InRooms, kw_only=True):
    has_box: ClassVar[bool] = True
    is_blocked: ClassVar[bool] = False

    def reset(self, key: Array) -> World:
        bits_key, box_key, key_key, agent_key = jvec.random.split(key, 4)
        bits = jvec.random.bits(bits_key, 4)
        doorway, (colour, box_colour, ball_colour) = (
            self._doorway(bits[0], (0, 0), 0),
            below(bits[1:], 6),
        )
        things = [(doorway, door(LOCKED, colour))]
        if self.is_blocked:
            things.append((doorway - 1, code(BALL_KIND, ball_colour)))
        things.append((self._free_place(key_key, (0, 0), things), code(KEY_KIND, colour)))
        if self.has_box:
            things.insert(0, (self._free_place(box_key, (1, 0)), code(BOX_KIND, box_colour)))
        return self._begin(agent_key, (0, 0), things)

    def _default_limit(self) -> int:
        return 576 if self.is_blocked else 288


class Unlock(_TwoRooms, kw_only=True):
    """Pick up the key, and open the door."""

    has_box = False

    def _outcome(self, world: World, entered: Array) -> tuple[Array, Any]:
        return state_of(world.things[0]) == OPEN, False


class UnlockPickup(_TwoRooms, kw_only=True):
    """Unlock the door, put the key down, and pick up the box in the other room."""


class BlockedUnlockPickup(_TwoRooms, kw_only=True):
    """Move the ball from before the door, unlock it, and pick up the box in the other room."""

    is_blocked = True
