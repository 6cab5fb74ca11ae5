"""Episodes drawn from a table of levels."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec import Env, parameter, random
from jvec.extend import as_arrays, describe_array, is_traced, prepare, start
from jvec.typing import Action, PyTree, World
from jvec.wrappers._base import Wrapper


class OnLevel(NamedTuple):
    inner: Any
    level: Array
    seed: Array | None
    parameters: dict[str, Any]


class Levels(Wrapper):
    """Start each episode on a level, drawn in proportion to `weights`, or else uniformly.

    Level `i` is row `i` of each table that is given. A seed `s` in `seeds` gives the initial world
    of `jvec.reset(env, s)`. `worlds` are initial worlds, stacked as in `state.world`. `parameters`
    is a dict of the environment's fields. Tables of the same size never recompile. With `level`,
    only that one is played.

    `info["level"]` is the episode's row, and `info["level_seed"]` its seed.
    """

    seeds: Any = None
    worlds: Any = None
    parameters: Any = None
    weights: Any = parameter(None, at_least=0)
    level: int = parameter(None, at_least=0)

    def __post_init__(self) -> None:
        if self.seeds is not None and self.worlds is not None:
            raise ValueError("Levels takes seeds or worlds, since each of them sets the start")
        if self.seeds is not None:
            seeds = _as_column("seeds", self.seeds, "iu")
            if not is_traced(seeds) and not 0 <= int(seeds.min()) <= int(seeds.max()) < 2**32:
                raise ValueError("Levels: seeds must be from 0 to 2**32 - 1")
            object.__setattr__(self, "seeds", seeds.astype(np.uint32))
        if self.weights is not None:
            weights = _as_column("weights", self.weights, "biuf").astype(np.float32)
            if not is_traced(weights) and not 0 < weights.sum() < np.inf:
                raise ValueError("Levels: weights must be finite, and not all 0")
            object.__setattr__(self, "weights", weights)
        if self.parameters is not None:
            object.__setattr__(self, "parameters", self._checked_parameters())
        starts = jax.tree.leaves((self.seeds, self.worlds, self.parameters))
        sizes = {np.shape(table)[:1] for table in starts + jax.tree.leaves(self.weights)}
        if not starts or len(sizes) > 1 or sizes <= {(), (0,)}:
            raise ValueError(
                "Levels needs seeds, worlds or parameters, and one row for each level in every "
                f"table; got lengths {sorted(size for shape in sizes for size in shape)}"
            )
        if self.level is not None and not is_traced(self.level) and self.level >= self.num_levels:
            raise ValueError(f"Levels: level must be below {self.num_levels}, got {self.level}")

    @property
    def num_levels(self) -> int:
        """The number of levels, which is the length of each table."""
        return len(jax.tree.leaves((self.seeds, self.worlds, self.parameters))[0])

    def inner(self, world: OnLevel) -> tuple[Env, Any]:
        return self.env.replace(**world.parameters) if world.parameters else self.env, world.inner

    def reset(self, key: Array) -> OnLevel:
        level_key, reset_key = random.split(key)
        if self.level is not None:
            level = jnp.asarray(self.level, jnp.int32)
        elif self.weights is None:
            level = random.randint(level_key, (), 0, self.num_levels)
        else:
            level = _draw(level_key, jnp.asarray(self.weights))
        tables = self.seeds, self.worlds, self.parameters or {}
        seed, inner, parameters = jax.tree.map(lambda table: jnp.asarray(table)[level], tables)
        env = prepare(self.env.replace(**parameters)) if parameters else self.env
        if seed is not None:
            inner = start(env, jax.random.key(seed), None).world
        else:
            inner = as_arrays(env.reset(reset_key)) if inner is None else self._as_world(inner)
        return OnLevel(inner, level, seed, parameters)

    def step(self, key: Array, world: OnLevel, action: Action) -> tuple[OnLevel, Any, Any]:
        inner, reward, terminated = super().step(key, world, action)
        return world._replace(inner=inner), reward, terminated

    def info(self, world: OnLevel) -> PyTree:
        """Return the inner `info`, with `"level"` and any `"level_seed"` added.

        An inner `info` that is not a dict, or that has its own `"level"`, goes under `"inner"`.
        """
        own = {"level": world.level} | ({} if world.seed is None else {"level_seed": world.seed})
        if (inner := super().info(world)) is None:
            return own
        return own | (
            inner if isinstance(inner, dict) and "level" not in inner else {"inner": inner}
        )

    def _draw_fields(self, key: Array) -> dict[str, Any]:
        return self.parameters or {}

    def _checked_parameters(self) -> dict[str, Any]:
        if not isinstance(self.parameters, dict):
            raise TypeError(f"Levels: parameters must be a dict, got {self.parameters!r:.200}")
        tables = {name: _as_array(table) for name, table in self.parameters.items()}
        if not is_traced(tables):
            for pick in (np.min, np.max):  # refuses unknown fields, and values out of bounds
                ends = {name: pick(x) for name, x in tables.items() if x.ndim == 1 and x.size}
                prepare(self.env.replace(**ends))
        return tables

    def _as_world(self, row: PyTree) -> World:
        """By the order of the leaves, since a stored run keeps a world as plain tuples."""
        like = jax.eval_shape(lambda: as_arrays(self.env.reset(jax.random.key(0))))
        (wanted, structure), given = jax.tree.flatten(like), jax.tree.leaves(row)
        if [x.shape for x in wanted] != [x.shape for x in given]:
            raise ValueError(
                f"Levels: each of worlds should hold {list(map(describe_array, wanted))}, "
                f"got {list(map(describe_array, given))}"
            )
        leaves = (
            x if x.dtype == w.dtype else x.astype(w.dtype)
            for x, w in zip(given, wanted, strict=True)
        )
        return jax.tree.unflatten(structure, leaves)


def _as_array(table: Any) -> Any:
    return jnp.asarray(table) if is_traced(table) else np.asarray(table)


def _as_column(name: str, table: Any, kinds: str) -> Any:
    array = _as_array(table)
    if array.ndim != 1 or not array.size or array.dtype.kind not in kinds:
        wanted = "numbers" if "f" in kinds else "integers"
        raise TypeError(f"Levels: {name} must be a list of {wanted}, got {table!r:.200}")
    return array


def _draw(key: Array, weights: Array) -> Array:
    """Down a tree of sums, which all worlds share. Rounding never leads to a weight of 0."""
    tree = [jnp.pad(weights, (0, 2 ** (len(weights) - 1).bit_length() - len(weights)))]
    while len(tree[-1]) > 1:
        tree.append(tree[-1][0::2] + tree[-1][1::2])
    index, rest = jnp.int32(0), random.uniform(key, (), jnp.float32) * tree.pop()[0]
    for sums in reversed(tree):
        left, right = sums[2 * index], sums[2 * index + 1]
        goes_right = (rest >= left) & (right > 0)
        index, rest = 2 * index + goes_right, jnp.where(goes_right, rest - left, rest)
    return index
