"""Hex-v0."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.envs import _canvas
from jvec.envs._canvas import Canvas
from jvec.envs.games._game import SEATS, BoardGame, of_mover

_SIDE = 11
_DOWN, _RIGHT = np.array([(-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0)], np.int32).T
_NEAR_EDGE, _FAR_EDGE, _FIRST_FREE, _NONE = 1, 2, 3, 127  # names of chains


class World(NamedTuple):
    chains: Array  # int8 [cell]: the name of its stone's chain, negative for seat 1; or 0
    player: Array


class Hex(BoardGame):
    """Join your two sides of an 11 x 11 rhombus: seat 0 top to bottom, seat 1 left to right."""

    shape, num_actions = (_SIDE, _SIDE), _SIDE**2

    def reset(self, key: Array) -> World:
        return World(jnp.zeros(_SIDE**2, jnp.int8), jnp.int32(0))

    def _legal(self, world: World) -> Array:
        return world.chains == 0

    def _move(self, key: Array, world: World, move: Array) -> tuple[World, Array, Array]:
        """The chains that the stone touches, edges included, take the lowest of their names."""
        sign, (row, column) = 1 - 2 * world.player, divmod(move, _SIDE)
        row, column = row + _DOWN, column + _RIGHT
        along, across = (of_mover(world, jnp.stack(x)) for x in ([row, column], [column, row]))
        names = sign * world.chains[jnp.clip(row * _SIDE + column, 0, _SIDE**2 - 1)]
        names = jnp.where((names > 0) & (across >= 0) & (across < _SIDE), names, _NONE)
        names = jnp.where(along < 0, _NEAR_EDGE, jnp.where(along >= _SIDE, _FAR_EDGE, names))
        name = jnp.minimum(names.min(), _FIRST_FREE + move)

        joins = jnp.arange(_SIDE**2, dtype=jnp.int32) == move
        for touched in (sign * names).astype(jnp.int8):
            joins |= world.chains == touched
        chains = jnp.where(joins, (sign * name).astype(jnp.int8), world.chains)
        wins = (name == _NEAR_EDGE) & (names == _FAR_EDGE).any()
        return World(chains, 1 - world.player), wins, sign

    def _stones(self, world: World) -> Any:
        xp: Any = jnp if isinstance(world.chains, Array) else np
        return xp.stack([world.chains > 0, world.chains < 0])

    def _flags(self, world: World) -> list[Array]:
        return [self.acting(world), jnp.asarray(SEATS == 0)]

    def render(self, world: World) -> np.ndarray:
        skew = np.array([(1, 0), (0.5, 0.75**0.5)])  # from a column and a row to x and y
        canvas, colours = Canvas((-1.6, 16.6), (9.7, -1.05)), (_canvas.BLUE, _canvas.RED)
        corners = np.array([(-0.95, -0.95), (10.95, -0.95), (10.95, 10.95), (-0.95, 10.95)])
        for side in range(4):
            canvas.polygon(
                np.array([corners[side], corners[side - 3], (5, 5)]) @ skew, colours[side % 2]
            )
        angles = np.radians(30 + 60 * np.arange(6))
        hexagon = np.column_stack([np.cos(angles), np.sin(angles)]) / 3**0.5
        for centre in np.argwhere(np.ones(self.shape)) @ skew:
            canvas.polygon(centre + 1.05 * hexagon, _canvas.GREY)
            canvas.polygon(centre + 0.93 * hexagon, _canvas.PAPER)
        for centres, colour in zip(self._centres(world), colours, strict=True):
            for centre in centres @ skew:
                canvas.disc(centre, 0.37, colour)
        return canvas.pixels()
