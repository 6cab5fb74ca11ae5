"""MiniGrid/DynamicObstacles-v0."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.gridworld._cells import BALL_KIND, BLUE, EMPTY, GOAL, code
from jvec.envs.gridworld._gridworld import FORWARD, ahead_of
from jvec.envs.gridworld._objects import MAX_SIZE, WithObjects, World, begin, place
from jvec.extend import MAX_COUNT

_DX, _DY = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y], np.int32).T


class DynamicObstacles(WithObjects, kw_only=True):
    """Reach the far corner among wandering balls. Walking into anything costs 1, and ends it."""

    size: int = jvec.parameter(8, at_least=5, at_most=MAX_SIZE, static=True)
    see_through_walls: bool = jvec.parameter(True, static=True)
    n_obstacles: int = jvec.parameter(4, at_least=0, at_most=MAX_COUNT, static=True)
    agent_start_pos: tuple[int, int] | None = jvec.parameter((1, 1), static=True)  # None: anywhere

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_cell("agent_start_pos")
        if self.agent_start_pos == (self.size - 2,) * 2:
            raise ValueError(self._must_be("agent_start_pos", "off the goal"))

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(3)

    def reset(self, key: Array) -> World:
        cells_key, direction_key = jvec.random.split(key)
        side, half = self.size - 2, self.size // 2
        count = self.n_obstacles if self.n_obstacles <= half + 1 else half  # minigrid's rule
        if self.agent_start_pos is None:  # the last cell is the goal's
            cells = jvec.random.distinct(cells_key, 1 + count, side**2 - 1)
            direction = jvec.random.randint(direction_key, (), 0, 4)
        else:
            start = (self.agent_start_pos[1] - 1) * side + self.agent_start_pos[0] - 1
            others = jvec.random.distinct(cells_key, count, side**2 - 2)
            cells, direction = jnp.append(start, others + (others >= start)), jnp.int32(0)
        x, y = 1 + cells % side, 1 + cells // side
        balls = [(where, code(BALL_KIND, BLUE)) for where in place(x[1:], y[1:])]
        return begin((x[0], y[0], direction), self._border(), [(place(side, side), GOAL), *balls])

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        ahead = self._cells(world, *ahead_of(world), jnp)  # before the balls move
        crashes = (action == FORWARD) & (ahead != EMPTY) & (ahead != GOAL)
        places, agent = list(world.places), place(world.x, world.y)
        for ball, own_key in enumerate(jvec.random.split(key, len(places) - 1), 1):
            x, y = (places[ball] & 255) + _DX, (places[ball] >> 8) + _DY
            is_free = (jnp.minimum(x, y) > 0) & (jnp.maximum(x, y) < self.size - 1)
            for taken in (agent, *places):
                is_free &= place(x, y) != taken
            chosen = place(x, y)[jvec.random.among(own_key, is_free)]
            places[ball] = jnp.where(is_free.any(), chosen, places[ball])
        world, reward, arrives = super().step(key, world._replace(places=jnp.stack(places)), action)
        return world, jnp.where(crashes, -1, reward), arrives | crashes

    def _default_limit(self) -> int:
        return 4 * self._integer("size") ** 2
