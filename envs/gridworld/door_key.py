"""MiniGrid/DoorKey-v0."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

import jvec
from jvec.envs.gridworld._cells import CLOSED, EMPTY, KEY, LOCKED, OPEN, door
from jvec.envs.gridworld._gridworld import DROP, PICKUP, TOGGLE, ahead_of, below, below_except
from jvec.envs.gridworld._square import Square


class World(NamedTuple):
    x: Array
    y: Array
    direction: Array  # east, south, west, north
    steps: Array  # taken so far; the reward depends on it
    key_x: Array  # a carried key is in the agent's cell
    key_y: Array
    door_x: Array  # the column of the dividing wall
    door_y: Array
    door_state: Array  # open, closed, locked


class DoorKey(Square, kw_only=True):
    """Pick up the key, unlock the door in the dividing wall, and reach the goal behind it."""

    size: int = jvec.parameter(8, at_least=5, at_most=1024, static=True)

    def reset(self, key: Array) -> World:
        wall_bits, door_bits, agent_bits, key_bits, direction_bits = jvec.random.bits(key, 5)
        door_x = 2 + below(wall_bits, self.size - 4)
        door_y = 1 + below(door_bits, self.size - 3)  # never in the bottom row
        height = self.size - 2
        count = (door_x - 1) * height  # cells left of the wall, numbered by columns
        agent = below(agent_bits, count)
        x, y = divmod(agent, height)
        key_x, key_y = divmod(below_except(key_bits, count, agent), height)
        return World(
            x=x + 1,
            y=y + 1,
            direction=below(direction_bits, 4),
            steps=jnp.int32(0),
            key_x=key_x + 1,
            key_y=key_y + 1,
            door_x=door_x,
            door_y=door_y,
            door_state=jnp.int32(LOCKED),
        )

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        x, y = ahead_of(world)
        cell = self._cells(world, x, y, jnp)
        carrying = (world.key_x == world.x) & (world.key_y == world.y)
        holds = carrying | ((action == PICKUP) & (cell == KEY))
        drops = carrying & (action == DROP) & (cell == EMPTY)
        opens = (action == TOGGLE) & ((cell == door(CLOSED)) | ((cell == door(LOCKED)) & carrying))
        closes = (action == TOGGLE) & (cell == door(OPEN))

        world, reward, arrived = super().step(key, world, action)
        world = world._replace(
            key_x=jnp.where(drops, x, jnp.where(holds, world.x, world.key_x)),
            key_y=jnp.where(drops, y, jnp.where(holds, world.y, world.key_y)),
            door_state=jnp.where(opens, OPEN, jnp.where(closes, CLOSED, world.door_state)),
        )
        return world, reward, arrived

    def _default_limit(self) -> int:
        size = self._integer("size")
        return 10 * size**2

    def _fixtures(self, world: World) -> list[tuple[tuple[Any, Any], Any]]:
        return [*super()._fixtures(world), ((world.door_x, world.door_y), door(world.door_state))]

    def _is_wall(self, world: World, x: Any, y: Any) -> Any:
        return self._is_border(x, y) | (x == world.door_x)

    def _cells(self, world: World, x: Any, y: Any, xp: Any) -> Any:
        is_key = (x == world.key_x) & (y == world.key_y)
        return xp.where(is_key, KEY, super()._cells(world, x, y, xp))
