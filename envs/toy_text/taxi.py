"""Taxi-v4."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, GREEN, INK, MIST, ORANGE, PAPER, RED, SKY, YELLOW, Canvas
from jvec.envs.toy_text import _grid
from jvec.envs.toy_text._grid import EAST, NORTH, SOUTH, WEST, Cell

_SHAPE = (5, 5)
_STANDS = ((0, 0), (0, 4), (4, 0), (4, 3))  # (row, col) of red, green, yellow and blue
_WALLS = ((0, 1), (1, 1), (3, 0), (4, 0), (3, 2), (4, 2))  # cells with a wall on their east side
_HEADINGS = (SOUTH, NORTH, EAST, WEST)  # of actions 0 to 3
_PICK_UP, _DROP_OFF = 4, 5
_ABOARD = 4

_STAND_AT = np.full(_SHAPE, -1, np.int32)
_STAND_AT[tuple(np.transpose(_STANDS))] = range(4)

_OPEN = np.ones((*_SHAPE, 4), bool)  # [row, col, heading]
_OPEN[0, :, NORTH] = _OPEN[-1, :, SOUTH] = _OPEN[:, 0, WEST] = _OPEN[:, -1, EAST] = False
for _row, _col in _WALLS:
    _OPEN[_row, _col, EAST] = _OPEN[_row, _col + 1, WEST] = False


class World(NamedTuple):
    row: Array
    col: Array
    passenger: Array  # a stand, or 4 when aboard
    destination: Array  # a stand
    fickle: Array  # the destination will change when the taxi next moves with the passenger


class Taxi(jvec.Env, kw_only=True):
    """Fetch a passenger from one of four stands and deliver them to another.

    The actions are south (0), north (1), east (2), west (3), pick up (4) and drop off (5).
    Delivery pays 20, an impossible pick-up or drop-off costs 10, and any other step costs 1.
    """

    render_fps = 4

    max_steps: int | None = 200
    is_rainy: bool = jvec.parameter(False, static=True)
    rainy_probability: float = jvec.parameter(0.8, at_least=0, at_most=1)  # of going as intended
    fickle_passenger: bool = jvec.parameter(False, static=True)
    fickle_probability: float = jvec.parameter(0.3, at_least=0, at_most=1)  # per episode

    @property
    def fully_observed(self) -> bool:
        return not self.fickle_passenger

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(6)

    @property
    def observation_space(self) -> jvec.Discrete:
        return jvec.Discrete(500)

    def reset(self, key: Array) -> World:
        fickle = jnp.array(False)
        if self.fickle_passenger:
            key, fickle_key = jvec.random.split(key)
            fickle = jvec.random.bernoulli(fickle_key, self.fickle_probability)
        start = jvec.random.randint(key, (), 0, 300)  # one hash for all four parts
        row, col, passenger, offset = jnp.unravel_index(start, (*_SHAPE, 4, 3))
        return World(row, col, passenger, (passenger + 1 + offset) % 4, fickle)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        rain, whim = jvec.random.uniform(key, 2)  # compiled away when both options are off
        here, is_open = Cell(world.row, world.col), jnp.asarray(_OPEN)

        heading = jnp.array(_HEADINGS, jnp.int32)[jnp.minimum(action, 3)]
        moves = (action < _PICK_UP) & is_open[(*here, heading)]
        if self.is_rainy:  # a taxi that faces a wall does not skid
            heading = _grid.slip(rain, heading, self.rainy_probability)
            moves &= is_open[(*here, heading)]
        row, col = _grid.walk(here, jnp.where(moves, heading, -1), _SHAPE)

        stand, can_pick_up, can_drop_off = _at_stand(world)
        picks_up = (action == _PICK_UP) & can_pick_up
        drops_off = (action == _DROP_OFF) & can_drop_off
        passenger = jnp.where(picks_up, _ABOARD, jnp.where(drops_off, stand, world.passenger))
        delivered = drops_off & (stand == world.destination)
        blunder = (action >= _PICK_UP) & ~picks_up & ~drops_off
        reward = jnp.where(delivered, 20.0, jnp.where(blunder, -10.0, -1.0))

        destination, fickle = world.destination, world.fickle
        if self.fickle_passenger:
            changes = fickle & moves & (passenger == _ABOARD)
            other = (destination + 1 + (whim >= 1 / 3) + (whim >= 2 / 3)) % 4
            destination, fickle = jnp.where(changes, other, destination), fickle & ~changes
        return World(row, col, passenger, destination, fickle), reward, delivered

    def observe(self, world: World) -> Array:
        return ((world.row * 5 + world.col) * 5 + world.passenger) * 4 + world.destination

    def action_mask(self, world: World) -> Array:
        """The actions that can change the world."""
        _, can_pick_up, can_drop_off = _at_stand(world)
        can_move = jnp.asarray(_OPEN[..., _HEADINGS])[world.row, world.col]
        return jnp.append(can_move, jnp.stack([can_pick_up, can_drop_off]))

    def render(self, world: World) -> np.ndarray:
        y, x, passenger, destination, _ = map(int, world)
        canvas = _grid.draw_board(_SHAPE, MIST)
        for (row, col), colour in zip(_STANDS, (RED, GREEN, YELLOW, BLUE), strict=True):
            _grid.draw_tile(canvas, row, col, colour)
        for row, col in _WALLS:
            canvas.line([(col + 0.5, row - 0.5), (col + 0.5, row + 0.5)], INK, 3)
        canvas.line([(-0.5, -0.5), (4.5, -0.5), (4.5, 4.5), (-0.5, 4.5), (-0.5, -0.5)], INK, 5)
        _grid.draw_flag(canvas, *_STANDS[destination], PAPER)

        canvas.box((x - 0.24, y - 0.16), (x + 0.24, y + 0.2), ORANGE, 0.08)
        canvas.box((x - 0.18, y - 0.1), (x + 0.18, y + 0.08), SKY, 0.04)
        if passenger == _ABOARD:
            _draw_passenger(canvas, x, y - 0.04)
        canvas.box((x - 0.38, y + 0.08), (x + 0.38, y + 0.3), ORANGE, 0.07)
        for side in (-0.21, 0.21):
            canvas.disc((x + side, y + 0.3), 0.09, INK)
        if passenger != _ABOARD:
            row, col = _STANDS[passenger]
            _draw_passenger(canvas, col + 0.24, row - 0.26)
        return canvas.pixels()


def _at_stand(world: World) -> tuple[Array, Array, Array]:
    """The stand under the taxi or -1, and whether it can pick up and drop off there."""
    stand = jnp.asarray(_STAND_AT)[world.row, world.col]
    return stand, stand == world.passenger, (stand >= 0) & (world.passenger == _ABOARD)


def _draw_passenger(canvas: Canvas, x: float, y: float) -> None:
    """`(x, y)` is the centre of the head."""
    canvas.box((x - 0.11, y + 0.08), (x + 0.11, y + 0.33), INK, 0.07)
    canvas.disc((x, y), 0.09, PAPER, INK)
