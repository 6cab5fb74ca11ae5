"""CliffWalking-v1."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import INK, MIST, PAPER
from jvec.envs.toy_text import _grid
from jvec.envs.toy_text._grid import Cell

_SHAPE = (4, 12)
_BOTTOM, _RIGHT = 3, 11  # the bottom row is the start, ten cells of cliff, and the goal


class CliffWalking(jvec.Env, kw_only=True):
    """Walk to the goal beside a cliff, where a fall costs 100 and leads back to the start.

    The actions are up (0), right (1), down (2) and left (3). Any other step costs 1.
    """

    render_fps = 4
    fully_observed = True

    is_slippery: bool = jvec.parameter(False, static=True)  # ahead or to either side, equally

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(4)

    @property
    def observation_space(self) -> jvec.Discrete:
        return jvec.Discrete(_SHAPE[0] * _SHAPE[1])

    def reset(self, key: Array) -> Cell:
        return Cell(jnp.int32(_BOTTOM), jnp.int32(0))

    def step(self, key: Array, world: Cell, action: Array) -> tuple[Cell, Array, Array]:
        heading = (
            _grid.slip(jvec.random.uniform(key), action, 1 / 3) if self.is_slippery else action
        )
        row, col = _grid.walk(world, heading, _SHAPE)
        fell = (row == _BOTTOM) & (col > 0) & (col < _RIGHT)
        arrived = (row == _BOTTOM) & (col == _RIGHT)
        return Cell(row, jnp.where(fell, 0, col)), jnp.where(fell, -100.0, -1.0), arrived

    def observe(self, world: Cell) -> Array:
        return world.row * _SHAPE[1] + world.col

    def render(self, world: Cell) -> np.ndarray:
        canvas = _grid.draw_board(_SHAPE, MIST)
        _grid.draw_tile(canvas, _BOTTOM, 0, PAPER)
        canvas.box((0.5, _BOTTOM - 0.5), (_RIGHT - 0.5, _BOTTOM + 0.5), INK)
        canvas.text((_RIGHT / 2, _BOTTOM), "cliff", 0.6, MIST)
        _grid.draw_flag(canvas, _BOTTOM, _RIGHT)
        _grid.draw_walker(canvas, world)
        return canvas.pixels()
