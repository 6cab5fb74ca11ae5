"""MinAtar/SpaceInvaders."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jvec
from jvec.envs._canvas import GREEN, PURPLE, RED, SKY, YELLOW
from jvec.envs.minatar._game import FIRE, LEFT, NOOP, RIGHT, SIZE, Game, dot, screen
from jvec.extend import MAX_COUNT

_LAST = SIZE - 1
_ROWS = np.arange(SIZE, dtype=np.int32)
_WAVE = np.where(_ROWS < 4, 0b0011111100, 0).astype(np.int32)
_SHORTEST_INTERVAL = 6  # where the ramp ends


class Sky(NamedTuple):
    cannon: Array  # column
    aliens: Array  # [row]: a bit for each column
    shots: Array  # [row]: likewise, going up
    bombs: Array  # [row]: likewise, coming down
    heading: Array  # -1 (left) or 1
    interval: Array  # steps between marches, unless there are fewer aliens than this
    march_in: Array  # steps
    bomb_in: Array
    reload_in: Array


class SpaceInvaders(Game, kw_only=True):
    """Shoot waves of aliens before they land or bomb the cannon. Every alien pays 1."""

    difficulty_ramping: bool = jvec.parameter(True, static=True)  # each wave marches faster
    shot_cool_down: int = jvec.parameter(5, at_least=1, at_most=MAX_COUNT)  # steps
    # Steps, in the first wave.
    enemy_move_interval: int = jvec.parameter(12, at_least=1, at_most=MAX_COUNT)
    enemy_shot_interval: int = jvec.parameter(10, at_least=1, at_most=MAX_COUNT)  # steps

    _MOVES = (NOOP, LEFT, RIGHT, FIRE)
    # cannon, alien, alien heading left, alien heading right, shot, bomb
    _COLOURS = (SKY, GREEN, GREEN, PURPLE, YELLOW, RED)

    def _start(self, draws: Array) -> Sky:
        empty, interval = jnp.zeros(SIZE, jnp.int32), jnp.int32(self.enemy_move_interval)
        return Sky(
            cannon=jnp.int32(5),
            aliens=jnp.asarray(_WAVE),
            shots=empty,
            bombs=empty,
            heading=jnp.int32(-1),
            interval=interval,
            march_in=interval,
            bomb_in=jnp.int32(self.enemy_shot_interval),
            reload_in=jnp.int32(0),
        )

    def _play(self, game: Sky, move: Array, draws: Array) -> tuple[Sky, Array, Array]:
        cannon = jnp.clip(game.cannon + (move == RIGHT) - (move == LEFT), 0, _LAST)
        fires = (move == FIRE) & (game.reload_in == 0)
        shots = jnp.pad(game.shots[1:], (0, 1)) | jnp.where(fires, dot(_LAST - 1, cannon), 0)
        bombs = jnp.pad(game.bombs[:-1], (1, 0))

        marches, columns = game.march_in == 0, jnp.bitwise_or.reduce(game.aliens)
        turns = marches & (columns & jnp.where(game.heading < 0, 1, 1 << _LAST) != 0)
        sidestep = jnp.where(marches & ~turns, game.heading, 0)
        aliens = _shift(jnp.where(turns, jnp.roll(game.aliens, 1), game.aliens), sidestep)

        danger = bombs[_LAST] | game.aliens[_LAST] | aliens[_LAST]
        lost = (danger >> cannon & 1 == 1) | (turns & (game.aliens[_LAST] != 0))

        # The lowest alien of the nearest column bombs, even as it is shot.
        drops, column = game.bomb_in == 0, _nearest(_shift(columns, sidestep), cannon)
        row = jnp.max(_ROWS * (aliens >> column & 1))
        bombs |= jnp.where(drops, dot(row, column), 0)

        hits = aliens & shots
        count, kills = _count(game.aliens), _count(hits)
        cleared = kills == count
        ramps = cleared & self.difficulty_ramping & (game.interval > _SHORTEST_INTERVAL)
        game = Sky(
            cannon=cannon,
            aliens=jnp.where(cleared, _WAVE, aliens ^ hits),
            shots=shots ^ hits,
            bombs=bombs,
            heading=jnp.where(turns, -game.heading, game.heading),
            interval=game.interval - ramps,
            march_in=jnp.where(marches, jnp.minimum(count, game.interval), game.march_in) - 1,
            bomb_in=jnp.where(drops, jnp.int32(self.enemy_shot_interval), game.bomb_in) - 1,
            reload_in=jnp.maximum(
                jnp.where(fires, jnp.int32(self.shot_cool_down), game.reload_in) - 1, 0
            ),
        )
        return game, kills.astype(float), lost

    def _screen(self, game: Sky) -> Array:
        return screen(
            dot(_LAST, game.cannon),
            game.aliens,
            jnp.where(game.heading < 0, game.aliens, 0),
            jnp.where(game.heading > 0, game.aliens, 0),
            game.shots,
            game.bombs,
        )


def _shift(masks: Array, columns: Array) -> Array:
    """Move -1, 0 or 1 columns to the right."""
    return masks << (columns + 1) >> 1


def _count(masks: Array) -> Array:
    return lax.population_count(masks).sum(dtype=jnp.int32)


def _nearest(mask: Array, column: Array) -> Array:
    """The column of `mask` that is closest to `column`; of two, the left."""
    before, after = mask & ((1 << column) - 1), mask >> column << column
    left, right = 31 - lax.clz(before), 31 - lax.clz(after & -after)
    return jnp.where(
        (after == 0) | ((before != 0) & (column - left <= right - column)), left, right
    )
