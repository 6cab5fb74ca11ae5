"""LBF/...: level-based foraging."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs import _canvas
from jvec.envs._canvas import Canvas

NONE, NORTH, SOUTH, WEST, EAST, LOAD = range(6)
_MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)], np.int32)


class World(NamedTuple):
    players: Array  # [player, row and column]
    levels: Array  # [player]
    foods: Array  # [food, row and column], in reading order
    food_levels: Array  # [food]; 0 once it is loaded
    food_spawned: Array  # the sum of the levels at the start


class Foraging(jvec.Env, kw_only=True):
    """Load each food, with enough players beside it for their levels to add up to its own."""

    render_fps = 5

    max_steps: int | None = 50
    size: int = jvec.parameter(10, at_least=5, at_most=64, static=True)
    players: int = jvec.parameter(3, at_least=1, at_most=16, static=True)
    max_num_food: int = jvec.parameter(3, at_least=1, at_most=16, static=True)
    sight: int = jvec.parameter(None, at_least=1, at_most=64, static=True)  # None: everything
    force_coop: bool = jvec.parameter(False, static=True)  # each food needs the weakest three
    max_player_level: int = jvec.parameter(2, at_least=1, at_most=1000, static=True)
    penalty: float = jvec.parameter(0.0, at_least=0)  # for a load that fails

    def __post_init__(self) -> None:
        sizes = self.size, self.players
        is_valid = all(isinstance(size, int) for size in sizes) and self.size >= 5
        if is_valid and self.players >= (room := (self.size - 2) ** 2):
            raise ValueError(f"Foraging: players must be under {room}, to leave room for food")

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(6, self.players)

    @property
    def observation_space(self) -> jvec.Box:
        last, level = self.size - 1, self.max_player_level
        high = [last, last, level * min(self.players, 3)] * self.max_num_food
        high += [last, last, level] * self.players
        return jvec.Box([-1, -1, 0] * (len(high) // 3), high, (self.players, len(high)))

    def reset(self, key: Array) -> World:
        cells_key, levels_key, food_key, *keys = jvec.random.split(key, 3 + self.max_num_food)
        cells = jvec.random.distinct(cells_key, self.players, self.size**2)
        levels = jvec.random.randint(levels_key, self.players, 1, self.max_player_level + 1)
        most = jnp.sort(levels)[:3].sum(dtype=jnp.int32)
        least = most if self.force_coop else 1
        food_levels = jvec.random.randint(food_key, self.max_num_food, least, most + 1)

        # Food is off the edge, and far enough from other food that no cell is beside two.
        side, placed = self.size - 2, []
        row, column = 1 + np.indices((side, side), np.int32).reshape(2, -1)
        is_free = (row * self.size + column != cells[:, None]).all(0)
        for own_key in keys:
            chosen = jvec.random.among(own_key, is_free)
            placed.append(jnp.where(is_free.any(), chosen, side**2))
            is_free &= abs(row - 1 - chosen // side) + abs(column - 1 - chosen % side) > 2
        ordered = jnp.sort(jnp.stack(placed))
        food_levels = jnp.where(ordered < side**2, food_levels, 0)
        players, foods = (
            jnp.stack(divmod(cells, self.size), -1),
            jnp.stack(divmod(ordered, side), -1),
        )
        return World(players, levels, foods + 1, food_levels, food_levels.sum(dtype=jnp.int32))

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        """An action that the mask forbids does nothing."""
        is_chosen = self.action_mask(world) & (action[:, None] == np.arange(6))
        targets = world.players + (is_chosen[..., None] * _MOVES).sum(1, dtype=jnp.int32)
        is_shared = (targets[:, None] == targets).all(-1) & ~np.eye(self.players, dtype=bool)
        players = jnp.where(is_shared.any(1)[:, None], world.players, targets)

        loads = is_chosen[:, LOAD, None] & self._is_beside(world)  # [player, food]
        strength = (loads * world.levels[:, None]).sum(0, dtype=jnp.int32)
        is_loaded = strength >= world.food_levels
        worth = world.food_levels / jnp.maximum(strength * world.food_spawned, 1)
        pay = jnp.where(is_loaded, world.levels[:, None] * worth, -self.penalty)
        left = jnp.where(is_loaded, 0, world.food_levels)
        world = world._replace(players=players, food_levels=left)
        return world, jnp.where(loads, pay, 0).sum(1), ~left.any()

    def action_mask(self, world: World) -> Array:
        targets = world.players[:, None] + _MOVES
        is_inside = ((targets >= 0) & (targets < self.size)).all(-1)
        hits = ((targets[:, :, None] == world.foods).all(-1) & (world.food_levels > 0)).any(-1)
        can_load = self._is_beside(world).any(1, keepdims=True)
        return jnp.where(np.arange(6) == LOAD, can_load, is_inside & ~hits)

    def observe(self, world: World) -> Array:
        """A row, a column and a level for each food in sight, then each player, self first."""
        count, sight = self.players, self.sight or self.size
        origin = jnp.maximum(world.players - sight, 0)[:, None] if self.sight else 0
        order = np.array([[own, *range(own), *range(own + 1, count)] for own in range(count)])
        foods = jnp.broadcast_to(world.foods, (count, *world.foods.shape)) - origin
        sees_food = world.food_levels > 0
        players = world.players[order] - origin
        if self.sight is None:
            seen = jnp.concatenate([players, world.levels[order][..., None]], -1)
        else:  # near the top or the left, lbforaging shows players further off than food
            sees_food &= (abs(world.foods - world.players[:, None]) <= sight).all(-1)
            sees_player = ((players >= 0) & (players <= 2 * sight)).all(-1)
            seen = _packed(players, world.levels[order], sees_player)
        parts = _packed(foods, world.food_levels, sees_food), seen
        return jnp.concatenate(parts, 1).reshape(count, -1).astype(jnp.float32)

    def render(self, world: World) -> np.ndarray:
        canvas = Canvas((-0.5, self.size - 0.5), (self.size - 0.5, -0.5))
        for line in np.arange(1, self.size) - 0.5:
            canvas.line([(line, -0.5), (line, self.size)], _canvas.MIST)
            canvas.line([(-0.5, line), (self.size, line)], _canvas.MIST)
        for centre, level in zip(world.foods[:, ::-1], world.food_levels, strict=True):
            if level:
                canvas.disc(centre, 0.42, _canvas.RED)
                canvas.text(centre, str(level), 0.6, _canvas.PAPER)
        for centre, level in zip(world.players[:, ::-1], world.levels, strict=True):
            canvas.box(centre - 0.4, centre + 0.4, _canvas.BLUE, 0.15)
            canvas.text(centre, str(level), 0.6, _canvas.PAPER)
        return canvas.pixels()

    def _is_beside(self, world: World) -> Array:
        """`[player, food]`."""
        return (abs(world.players[:, None] - world.foods).sum(-1) == 1) & (world.food_levels > 0)


def _packed(cells: Array, levels: Array, is_seen: Array) -> Array:
    """`[player, slot, 3]`: those that are seen, in order, and then `(-1, -1, 0)`."""
    rows = jnp.concatenate([cells, jnp.broadcast_to(levels, cells.shape[:2])[..., None]], -1)
    count, packed = cells.shape[1], jnp.array([-1, -1, 0], jnp.int32)
    slots = jnp.where(is_seen, jnp.cumsum(is_seen, -1, dtype=jnp.int32) - 1, -1)
    for index in range(count):
        is_slot = slots[..., index, None] == np.arange(count)
        packed = jnp.where(is_slot[..., None], rows[:, index, None], packed)
    return packed
