"""Starting worlds on given levels of a `wrappers.Levels`, for `evaluate`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec._core.support.arguments import as_seeds, is_traced
from jvec._core.world import transition
from jvec._core.world.env import Env, name_of
from jvec.typing import World


def starts_of_levels(env: Env, levels: Any, seeds: Any) -> tuple[Any, World]:
    """The seeds, and a world for each. Without `levels`, there is one on each level in use."""
    table: Any = env
    while table is not None and not hasattr(table, "num_levels"):
        table = getattr(table, "env", None)
    if table is None:
        wanted = "seeds, such as range(100)" if levels is None else "a wrappers.Levels for levels"
        raise TypeError(f"evaluate needs {wanted}; {name_of(env)} has no table of levels")
    count = table.num_levels
    if levels is None:
        if is_traced(table.weights):
            raise TypeError("traced weights do not say which levels are padding; pass levels=")
        levels = seeds = (
            np.arange(count) if table.weights is None else np.flatnonzero(table.weights)
        )
    levels = jnp.asarray(levels) if is_traced(levels) else np.asarray(levels)
    if levels.ndim != 1 or not levels.size or levels.dtype.kind not in "iu":
        raise TypeError(f"levels must be a list of integers, got {levels!r:.200}")
    if not is_traced(levels) and not 0 <= levels.min() <= levels.max() < count:
        raise ValueError(f"levels must be from 0 to {count - 1}, got {levels!r:.200}")
    seeds = range(len(levels)) if seeds is None else seeds
    if len(keys := as_seeds(seeds)[1]) != len(levels):
        raise ValueError(f"there are {len(levels):,} levels for {len(keys):,} seeds; give one each")
    return seeds, _starts(env, levels.astype(np.int32), keys)


@jax.jit
def _starts(env: Env, levels: Array, keys: Array) -> World:
    def start(level: Array, key: Array) -> World:
        return transition.start(env.replace(level=level), key, None).world

    return jax.vmap(start)(levels, keys)
