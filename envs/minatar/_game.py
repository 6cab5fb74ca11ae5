"""What the MinAtar games share: sticky actions, action sets, draws and pictures."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

import jvec
from jvec.envs._canvas import INK, Canvas, Colour

SIZE = 10  # rows and columns
NOOP, LEFT, UP, RIGHT, DOWN, FIRE = range(6)
_STICKY_RANGE = 2**24
_INDICES = np.arange(SIZE, dtype=np.int32)


class World(NamedTuple):
    game: Any
    last_move: Array  # one of the six, whichever action set is in use


class Game(jvec.Env, kw_only=True):
    """The rules are pure functions of integer draws, so tests can hand them the reference's."""

    sticky_action_prob: float = jvec.parameter(0.1, at_least=0, at_most=1)
    minimal_actions: bool = jvec.parameter(True, static=True)

    _MOVES: ClassVar[tuple[int, ...]]  # the minimal action set
    _COLOURS: ClassVar[tuple[Colour, ...]]  # one for each channel; later channels are drawn on top
    _START_DRAWS: ClassVar[tuple[int, ...]] = ()  # draw i is uniform from 0 to this[i] - 1
    _STEP_DRAWS: ClassVar[tuple[int, ...]] = ()

    def _start(self, draws: Array) -> Any:
        raise NotImplementedError

    def _play(self, game: Any, move: Array, draws: Array) -> tuple[Any, Array, Array]:
        """Return `game, reward, terminated`."""
        raise NotImplementedError

    def _screen(self, game: Any) -> Array:
        """bool `[row, column, channel]`."""
        raise NotImplementedError

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(len(self._MOVES) if self.minimal_actions else 6)

    def reset(self, key: Array) -> World:
        return World(self._start(_draw(key, self._START_DRAWS)), jnp.int32(NOOP))

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        draws = _draw(key, (_STICKY_RANGE, *self._STEP_DRAWS))
        move = jnp.array(self._MOVES, jnp.int32)[action] if self.minimal_actions else action
        move = jnp.where(draws[0] < self.sticky_action_prob * _STICKY_RANGE, world.last_move, move)
        game, reward, terminated = self._play(world.game, move, draws[1:])
        return World(game, move), reward, terminated

    def observe(self, world: World) -> Array:
        return self._screen(world.game)

    def render(self, world: World) -> np.ndarray:
        canvas = Canvas((0, SIZE), (SIZE, 0), INK)
        lit = np.asarray(_observe(self, world))
        for row, column in np.argwhere(lit.any(-1)):
            corner, channel = np.array([column, row]), np.flatnonzero(lit[row, column])[-1]
            canvas.box(corner + 0.05, corner + 0.95, self._COLOURS[channel], rounding=0.18)
        return canvas.pixels()


def dot(row: ArrayLike, column: ArrayLike) -> Array:
    """int32 `[row]`, with the bit of one cell set."""
    return jnp.where(row == _INDICES, jnp.int32(1) << column, 0)


def screen(*channels: Array) -> Array:
    """bool `[row, column, channel]`, from `[row]` integers whose low bits are the columns."""
    return jnp.stack(channels, -1)[:, None] & (1 << _INDICES)[:, None] != 0


@jax.jit
def _observe(game: Game, world: World) -> Array:
    return game.observe(world)


def _draw(key: Array, ranges: tuple[int, ...]) -> Array:
    return jvec.random.randint(key, len(ranges), 0, np.array(ranges, np.int32))
