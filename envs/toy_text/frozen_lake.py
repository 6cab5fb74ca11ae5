"""FrozenLake-v1 and FrozenLake8x8-v1."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, PAPER
from jvec.envs.toy_text import _grid
from jvec.envs.toy_text._grid import Cell

_MAPS = {
    "4x4": ("SFFF", "FHFH", "FFFH", "HFFG"),
    "8x8": (
        "SFFFFFFF",
        "FFFFFFFF",
        "FFFHFFFF",
        "FFFFFHFF",
        "FFFHFFFF",
        "FHHFFFHF",
        "FHFFHFHF",
        "FFFHFFFG",
    ),
}
_ICE = (204, 231, 247)


class FrozenLake(jvec.Env, kw_only=True):
    """Cross slippery ice to the goal without falling into a hole.

    The actions are left (0), down (1), right (2) and up (3). `desc` is a map of your own, as rows
    of S (start), F (frozen), H (hole) and G (goal); it overrides `map_name`.
    """

    render_fps = 4
    fully_observed = True

    max_steps: int | None = 100
    desc: Sequence[str] | None = jvec.parameter(None, static=True)
    map_name: str | None = jvec.parameter("4x4", static=True)
    is_slippery: bool = jvec.parameter(True, static=True)
    success_rate: float = jvec.parameter(1 / 3, at_least=0, at_most=1)  # of going as intended
    reward_schedule: Sequence[float] = (1.0, 0.0, 0.0)  # for the goal, a hole and any other tile

    def __post_init__(self) -> None:
        if isinstance(self.reward_schedule, tuple | list):  # an array is checked in `step`
            _check_schedule((len(self.reward_schedule),))
        if self.desc is not None:
            object.__setattr__(self, "desc", _as_rows(self.desc))  # static fields must hash
        elif self.map_name not in list(_MAPS):
            raise ValueError(
                "FrozenLake: map_name must be '4x4' or '8x8' unless desc gives a map, "
                f"got {self.map_name!r}"
            )

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(4)

    @property
    def observation_space(self) -> jvec.Discrete:
        return jvec.Discrete(self._tiles.size)

    def reset(self, key: Array) -> Cell:
        starts = jnp.asarray(np.argwhere(self._tiles == "S"), jnp.int32)  # [start, 2]
        choice = jvec.random.randint(key, (), 0, len(starts)) if len(starts) > 1 else 0
        return Cell(*starts[choice])

    def step(self, key: Array, world: Cell, action: Array) -> tuple[Cell, Array, Array]:
        rewards = jnp.asarray(self.reward_schedule, float)
        _check_schedule(rewards.shape)
        goals, holes = jnp.asarray(self._tiles == "G"), jnp.asarray(self._tiles == "H")
        ends = goals | holes

        heading = _grid.WEST - action
        if self.is_slippery:
            heading = _grid.slip(jvec.random.uniform(key), heading, self.success_rate)
        cell = _grid.walk(world, heading, ends.shape)
        reward = jnp.where(goals[cell], rewards[0], jnp.where(holes[cell], rewards[1], rewards[2]))

        stuck = ends[world]  # only a world that was put there: ends absorb, and pay nothing
        cell = Cell(jnp.where(stuck, world.row, cell.row), jnp.where(stuck, world.col, cell.col))
        return cell, jnp.where(stuck, 0, reward), ends[cell]

    def observe(self, world: Cell) -> Array:
        return world.row * self._tiles.shape[1] + world.col

    def render(self, world: Cell) -> np.ndarray:
        tiles = self._tiles
        canvas = _grid.draw_board(tiles.shape, _ICE)
        for row, col in np.argwhere(tiles == "S"):
            _grid.draw_tile(canvas, row, col, PAPER)
        for row, col in np.argwhere(tiles == "H"):
            canvas.disc((col, row), 0.4, BLUE)
        for row, col in np.argwhere(tiles == "G"):
            _grid.draw_flag(canvas, row, col)
        _grid.draw_walker(canvas, world)
        return canvas.pixels()

    @property
    def _tiles(self) -> np.ndarray:
        """Letters, `[rows, cols]`."""
        return np.array([list(row) for row in self.desc or _MAPS[str(self.map_name)]])


def _check_schedule(shape: tuple[int, ...]) -> None:
    if shape != (3,):
        raise ValueError(
            "FrozenLake: reward_schedule must be three numbers, for the goal, a hole and any "
            f"other tile, got shape {shape}"
        )


def _as_rows(desc: Sequence[str]) -> tuple[str, ...]:
    """Check a map. A row may be a string or a sequence of letters, as text or as bytes."""
    problem = ValueError(
        "FrozenLake: desc must be a list of equally long rows of the letters S, F, H and G, "
        f"with at least one S, got {desc!r:.200}"
    )
    try:
        letters = np.asarray(desc, str)
    except ValueError:
        raise problem from None
    rows = tuple("".join(row) for row in letters) if letters.ndim in (1, 2) else ()
    if len(set(map(len, rows))) != 1 or not {"S"} <= set("".join(rows)) <= set("SFHG"):
        raise problem
    return rows
