"""DeepSea-v0."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, INK, ORANGE, PAPER, SKY, YELLOW, Canvas
from jvec.envs._sizes import check_size

_BYTES_PER_CELL = 60  # at the peak of a step


class World(NamedTuple):
    row: Array  # from the top; `size` once the episode is over
    col: Array


class DeepSea(jvec.Env, kw_only=True):
    """Sink through a grid in which only going right at every step, at a small cost, finds treasure.

    Which action goes right differs from cell to cell. `mapping_seed` fixes that, for all worlds
    and episodes.
    """

    fully_observed = True

    size: int = jvec.parameter(10, at_least=1, static=True)
    deterministic: bool = jvec.parameter(True, static=True)  # else moves fail and rewards are noisy
    unscaled_move_cost: float = jvec.parameter(0.01, at_least=0)  # of `size` moves to the right
    randomize_actions: bool = jvec.parameter(True, static=True)  # else 1 always goes right
    mapping_seed: int = jvec.parameter(42, at_least=0, at_most=2**32 - 1, static=True)

    def __post_init__(self) -> None:
        check_size(self, lambda: _BYTES_PER_CELL * self.size**2)

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(2)

    @property
    def observation_space(self) -> jvec.Box:
        return jvec.Box(False, True, (self.size, self.size), bool)

    @property
    def action_mapping(self) -> np.ndarray:
        """The action that goes right in each cell: int32 `[size, size]`."""
        shape = (self.size, self.size)
        if not self.randomize_actions:
            return np.ones(shape, np.int32)
        # NumPy's legacy generator never changes, and gives each seed the mapping it has in bsuite.
        return np.random.RandomState(self.mapping_seed).binomial(1, 0.5, shape).astype(np.int32)

    def reset(self, key: Array) -> World:
        return World(jnp.int32(0), jnp.int32(0))

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        row, col = world
        last = self.size - 1
        right = action == jnp.asarray(self.action_mapping)[row, col]
        reward = jnp.where(right, (col == last) - self.unscaled_move_cost / self.size, 0.0)
        advances = right
        if not self.deterministic:
            current_key, noise_key = jvec.random.split(key)
            advances &= ~jvec.random.bernoulli(current_key, 1 / self.size)
            in_corner = (row == last) & ((col == 0) | (col == last))
            reward += jnp.where(in_corner, jvec.random.normal(noise_key), 0.0)
        return World(row + 1, jnp.clip(col + advances - ~right, 0, last)), reward, row >= last

    def observe(self, world: World) -> Array:
        cells = np.arange(self.size**2, dtype=np.int32).reshape(self.size, -1)
        return world.row * self.size + world.col == cells

    def render(self, world: World) -> np.ndarray:
        size = self.size
        canvas = Canvas((0, size), (size, 0))
        for row in range(size):  # the cells that can be reached, darker with depth
            water = np.add(SKY, np.subtract(BLUE, SKY) * row / size).astype(int)
            canvas.box((0, row), (row + 1, row + 1), tuple(water.tolist()))
        for edge in range(1, size):
            canvas.line([(0, edge), (edge, edge), (edge, size)], PAPER, 0.7)
        diamond = np.array([(0, -0.38), (0.3, 0), (0, 0.38), (-0.3, 0)])
        canvas.polygon(diamond + size - 0.5, YELLOW)
        centre = (int(world.col) + 0.5, min(int(world.row), size - 1) + 0.5)
        canvas.disc(centre, 0.33, ORANGE, INK)
        return canvas.pixels()
