"""What the games share: two seats, of which one is to move, and a zero-sum result."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs import _canvas
from jvec.envs._canvas import Canvas
from jvec.typing import World

SEATS = np.arange(2, dtype=np.int32)
NOBODY = 2  # the player to move once the game is over


class Game(jvec.Env):
    """Its world has the field `player`, the seat to move."""

    num_actions: ClassVar[int]
    agent_names: ClassVar[tuple[str, ...]] = ("player_0", "player_1")
    render_fps = 2

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(self.num_actions, 2)

    def acting(self, world: World) -> Array:
        return world.player == SEATS

    def action_mask(self, world: World) -> Array:
        return self.acting(world)[:, None] & self._legal(world)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        world, is_over, first_gains = self._move(key, world, of_mover(world, action))
        gain = jnp.where(is_over, first_gains, 0).astype(jnp.float32)
        player = jnp.where(is_over, NOBODY, world.player).astype(jnp.int32)
        return world._replace(player=player), jnp.stack([gain, 0 - gain]), is_over

    def _legal(self, world: World) -> Array:
        """`[action]`, for the player to move."""
        raise NotImplementedError

    def _move(self, key: Array, world: World, move: Array) -> tuple[World, Array, Any]:
        """The next world, whether the game is over, and if so what seat 0 gains."""
        raise NotImplementedError


class BoardGame(Game):
    """Each seat sees `[row, column, plane]`: its stones, the other's, and whether it is to move."""

    shape: ClassVar[tuple[int, int]]
    fully_observed = True

    def observe(self, world: World) -> Array:
        stones = self._stones(world)
        flags = [jnp.broadcast_to(flag[:, None], stones.shape) for flag in self._flags(world)]
        return jnp.stack([stones, stones[::-1], *flags], -1).reshape(2, *self.shape, -1)

    def _stones(self, world: World) -> Any:
        """Booleans `[seat, cell]`. It must take a world in NumPy too."""
        raise NotImplementedError

    def _flags(self, world: World) -> list[Array]:
        """`[seat]` for each plane that is the same in all cells."""
        return [self.acting(world)]

    def _canvas(self, background: _canvas.Colour) -> Canvas:
        """A cell is one unit wide, and the first has its centre at the origin."""
        rows, columns = self.shape
        return Canvas((-0.65, columns - 0.35), (rows - 0.35, -0.65), background)

    def _centres(self, world: World) -> list[np.ndarray]:
        """For each seat, the `(x, y)` of its stones."""
        stones = np.asarray(self._stones(world)).reshape(2, *self.shape)
        return [np.argwhere(own)[:, ::-1] for own in stones]

    def _draw_stones(self, canvas: Canvas, world: World, radius: float) -> np.ndarray:
        for centres, colour in zip(self._centres(world), (_canvas.INK, _canvas.PAPER), strict=True):
            for centre in centres:
                canvas.disc(centre, radius, colour, _canvas.INK)
        return canvas.pixels()


def of_mover(world: World, pair: Array) -> Array:
    return jnp.where(world.player == 0, pair[0], pair[1])


def by_seat(world: World, own: Array, other: Array) -> Array:
    """`[seat, ...]`, from the mover's and the other's."""
    return jnp.where(world.player == 0, jnp.stack([own, other]), jnp.stack([other, own]))
