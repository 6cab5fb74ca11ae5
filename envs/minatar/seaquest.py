"""MinAtar's Seaquest."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import (
    BLUE,
    GREEN,
    GREY,
    MIST,
    ORANGE,
    PAPER,
    PURPLE,
    RED,
    SKY,
    YELLOW,
    Colour,
)
from jvec.envs.minatar._game import DOWN, FIRE, LEFT, RIGHT, SIZE, UP, Game, screen
from jvec.envs.minatar._swimmers import Swimmers

_FULL_TANK, _FULL_CREW, _TOP_LEVEL = 200, 6, 19
_SHOT_PERIOD, _DIVER_PERIOD = 5, 30  # steps
_DIVER_WAIT, _RELOAD = 5, 10  # steps sat out between a diver's moves, and an enemy's shots

# A queue needs a slot for each arrival within one lifetime, which is at most ten moves:
#   shots    10 steps, one every 5
#   divers   60 steps, one every 30
#   enemies  30 steps, one a step at most, from level 6. Before it, 60 steps and one every 15.
#            A level takes two steps or more, so the slow ones leave long before the rush.
_SHOT_SLOTS, _DIVER_SLOTS, _ENEMY_SLOTS = 2, 2, 32

_ROWS = np.arange(SIZE, dtype=np.int32)
_WHOLE_ROW = np.uint32(2**SIZE - 1)
_LEFTWARD = 16  # where the bits of leftward torpedoes start


class Sea(NamedTuple):
    row: Array  # of the player's bow; 0 is the surface
    column: Array
    heading: Array  # 1 is right and -1 left
    oxygen: Array
    crew: Array  # divers aboard; negative after a full crew is landed
    level: Array
    shots: Swimmers  # the player's
    divers: Swimmers
    enemies: Swimmers  # submarines, and fish, which are unarmed
    # The enemies' shots: uint32 [row], with a bit for each column and direction. Nothing stops
    # them, so two that share a bit are as good as one.
    torpedoes: Array
    shot_wait: Array  # steps
    diver_wait: Array  # steps
    enemy_wait: Array  # steps


class Seaquest(Game, kw_only=True):
    """Shoot fish and submarines, and bring divers to the surface before the oxygen runs out.

    The channels are the player's bow, stern and shots, trails, enemy shots, fish, enemy
    submarines, the oxygen gauge, the diver gauge and divers.
    """

    difficulty_ramping: bool = jvec.parameter(True, static=True)

    _MOVES: ClassVar[tuple[int, ...]] = tuple(range(6))
    _COLOURS: ClassVar[tuple[Colour, ...]] = (
        *(SKY, BLUE, PAPER, (*GREY, 110), ORANGE),
        *(GREEN, RED, MIST, (*PURPLE, 200), YELLOW),
    )
    # An enemy's side, kind and lane; a diver's side and lane.
    _STEP_DRAWS: ClassVar[tuple[int, ...]] = (2, 3, 8, 2, 8)

    def _start(self, draws: Array) -> Sea:
        zero = jnp.int32(0)
        return Sea(
            row=zero,
            column=jnp.int32(5),
            heading=jnp.int32(-1),
            oxygen=jnp.int32(_FULL_TANK),
            crew=zero,
            level=zero,
            shots=Swimmers.empty(_SHOT_SLOTS),
            divers=Swimmers.empty(_DIVER_SLOTS),
            enemies=Swimmers.empty(_ENEMY_SLOTS),
            torpedoes=jnp.zeros(SIZE, jnp.uint32),
            shot_wait=zero,
            diver_wait=jnp.int32(_DIVER_PERIOD),
            enemy_wait=_enemy_period(zero),
        )

    def _play(self, game: Sea, move: Array, draws: Array) -> tuple[Sea, Array, Array]:
        sea = _rescue(_steer(_spawn(game, draws), move))
        sea, kills, struck = _fight(sea)

        surfacing = (sea.row == 0) & (game.row > 0)
        landing = surfacing & (sea.crew != 0)
        full = landing & (sea.crew == _FULL_CREW)
        reward = kills + jnp.where(full, _oxygen_bars(sea), 0)
        terminated = struck | (sea.oxygen <= 0) | (surfacing & ~landing)
        sea = sea._replace(
            oxygen=jnp.where(landing, _FULL_TANK, sea.oxygen - (sea.row > 0)),
            crew=jnp.where(full, 0, sea.crew) - landing,
            level=jnp.minimum(sea.level + (landing & self.difficulty_ramping), _TOP_LEVEL),
        )
        return sea, reward.astype(float), terminated

    def _screen(self, game: Sea) -> Array:
        shots, divers, enemies = game.shots, game.divers, game.enemies
        # Fish, submarines and trails share a word, to be sorted into rows at one go.
        kind = jnp.where(enemies.reload < 0, enemies.bits(), enemies.bits() << SIZE)
        hostile = enemies.by_row(kind | enemies.bits(behind=1) << 2 * SIZE)
        gauges = _ROWS == SIZE - 1
        crew = jnp.maximum(game.crew, 0)
        channels = [  # each [row], with a bit for each column
            jnp.where(game.row == _ROWS, _bit(game.column), 0),
            jnp.where(game.row == _ROWS, _bit(game.column - game.heading), 0),
            shots.by_row(shots.bits()),
            hostile >> 2 * SIZE | divers.by_row(divers.bits(behind=1)),
            game.torpedoes | game.torpedoes >> _LEFTWARD,
            hostile,
            hostile >> SIZE,
            jnp.where(gauges, _bit(_oxygen_bars(game)) - 1, 0),
            jnp.where(gauges, _bit(SIZE - 1) - _bit(SIZE - 1 - crew), 0),
            divers.by_row(divers.bits()),
        ]
        return screen(*(channel.astype(jnp.int32) for channel in channels))


def _spawn(sea: Sea, draws: Array) -> Sea:
    enemy_side, kind, enemy_lane, diver_side, diver_lane = draws.astype(jnp.int8)
    enemy_due, diver_due = sea.enemy_wait == 0, sea.diver_wait == 0
    row, column, heading = _entrance(enemy_side, enemy_lane)
    oncoming = ((sea.enemies.row == row) & (sea.enemies.heading == -heading)).any()
    reload = jnp.where(kind == 0, _RELOAD, -1)
    return sea._replace(
        enemies=sea.enemies.admit(
            enemy_due & ~oncoming, row, column, heading, _enemy_wait(sea.level), reload
        ),
        divers=sea.divers.admit(diver_due, *_entrance(diver_side, diver_lane), _DIVER_WAIT),
        enemy_wait=jnp.where(enemy_due, _enemy_period(sea.level), sea.enemy_wait) - 1,
        diver_wait=jnp.where(diver_due, _DIVER_PERIOD, sea.diver_wait) - 1,
    )


def _steer(sea: Sea, move: Array) -> Sea:
    firing = (move == FIRE) & (sea.shot_wait == 0)
    sideways = (move == RIGHT).astype(jnp.int32) - (move == LEFT)
    return sea._replace(
        row=jnp.clip(sea.row + (move == DOWN) - (move == UP), 0, SIZE - 2),
        column=jnp.clip(sea.column + sideways, 0, SIZE - 1),
        heading=jnp.where(sideways == 0, sea.heading, sideways),
        shots=sea.shots.admit(firing, sea.row, sea.column, sea.heading).swim(0),
        shot_wait=jnp.maximum(jnp.where(firing, _SHOT_PERIOD, sea.shot_wait) - 1, 0),
    )


def _rescue(sea: Sea) -> Sea:
    """Take aboard the divers that the player touches. The last berth goes to the newer one."""
    divers = sea.divers.swim(_DIVER_WAIT)
    touched = sea.divers.at(sea.row, sea.column) | divers.at(sea.row, sea.column)
    newer = touched[0] & (sea.crew < _FULL_CREW)
    older = touched[1] & (sea.crew + newer < _FULL_CREW)
    return sea._replace(
        divers=divers.remove(jnp.stack([newer, older])), crew=sea.crew + newer + older
    )


def _fight(sea: Sea) -> tuple[Sea, Array, Array]:
    """Move the enemies and their torpedoes. Return the sea, the kills, and if the player is hit."""
    shots, waiting, early_kills = _shoot(sea.shots, sea.enemies)
    moved = waiting.swim(_enemy_wait(sea.level))
    shots, enemies, late_kills = _shoot(shots, moved)
    rammed = (waiting.at(sea.row, sea.column) | moved.at(sea.row, sea.column)).any()

    # A submarine that swims into a shot still fires.
    muzzles = jnp.where(moved.heading > 0, moved.bits(), moved.bits() << _LEFTWARD)
    before = sea.torpedoes | moved.by_row(jnp.where(moved.reload == 0, muzzles, 0))
    after = (before << 1) & _WHOLE_ROW | (before >> 1) & (_WHOLE_ROW << _LEFTWARD)
    player = jnp.where(sea.row == _ROWS, _bit(sea.column) | _bit(sea.column + _LEFTWARD), 0)
    torpedoed = ((before | after) & player != 0).any()

    reload = jnp.where(enemies.reload == 0, _RELOAD, enemies.reload - (enemies.reload > 0))
    sea = sea._replace(shots=shots, enemies=enemies._replace(reload=reload), torpedoes=after)
    return sea, early_kills + late_kills, rammed | torpedoed


def _shoot(shots: Swimmers, enemies: Swimmers) -> tuple[Swimmers, Swimmers, Array]:
    """Spend each shot on one enemy in its cell: fish before submarines, then the oldest.

    Shots fly as fast as the player, so they never share a cell with it or with each other.
    """
    age = np.arange(1, _ENEMY_SLOTS + 1, dtype=np.int8)
    rank = jnp.where(enemies.reload < 0, age + _ENEMY_SLOTS, age)
    victim = jnp.where(enemies.meet(shots), rank, 0).max(-1)  # [shot]; 0 for a miss
    killed = (rank == victim[0]) | (rank == victim[1])
    spent = victim > 0
    return shots.remove(spent), enemies.remove(killed), spent[0].astype(jnp.int32) + spent[1]


def _entrance(side: Array, lane: Array) -> tuple[Array, Array, Array]:
    """The row, column and heading of a newcomer from the left (0) or the right (1)."""
    return lane + 1, side * (SIZE - 1), 1 - 2 * side


def _enemy_period(level: Array) -> Array:
    """Steps between spawns."""
    return _TOP_LEVEL + 1 - level


def _enemy_wait(level: Array) -> Array:
    """Steps sat out between moves."""
    return jnp.maximum(5 - level // 2, 2)


def _oxygen_bars(sea: Sea) -> Array:
    return jnp.maximum(sea.oxygen, 0) // (_FULL_TANK // SIZE)


def _bit(column: Array | np.ndarray | int) -> Array:
    return 1 << jnp.asarray(column, jnp.uint32)
