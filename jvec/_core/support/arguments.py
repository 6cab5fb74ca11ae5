"""Checks of plain arguments: sizes, shapes, keys and names."""

import difflib
import operator
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec._core.support import limits
from jvec.typing import Shape

MAX_COUNT = 2**31 - 1
"""The most steps in a call, which are counted in int32."""
_SEED_BYTES = 32  # a seed, its key and its results


def is_traced(tree: Any) -> bool:
    """Whether any leaf is traced, so that its value is not known."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_key(x: Any) -> bool:
    """Whether `x` is an array of typed keys."""
    return hasattr(x, "dtype") and jnp.issubdtype(x.dtype, jax.dtypes.prng_key)


def as_count(name: str, value: Any, minimum: int = 1, maximum: int | None = None) -> int:
    """Return `value` as a static integer within the bounds, or raise an error that names `name`."""
    if jax.export.is_symbolic_dim(value):
        raise TypeError(f"{name} cannot be symbolic, got {value}; export it at a fixed size")
    if is_traced(value):
        raise TypeError(f"{name} sets a shape, so it cannot be traced; pass a static integer")
    try:
        count = operator.index(value)
    except TypeError:
        count = None
    if count is None or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if count < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {count}")
    if maximum is not None and count > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, got {count:,}")
    return count


def as_shape(name: str, value: Any, minimum: int = 1, maximum: int | None = None) -> Shape:
    """Return `value`, an integer or a sequence of them, as a tuple checked by `as_count`."""
    if isinstance(value, tuple | list):
        return tuple(as_count(f"each size in {name}", size, minimum, maximum) for size in value)
    return (as_count(name, value, minimum, maximum),)


def as_keys(key: Any) -> Array:
    """Convert typed keys, legacy `PRNGKey`s or one integer seed to typed keys."""
    if is_key(key):
        return key
    shape, dtype = getattr(key, "shape", ()), getattr(key, "dtype", None)
    if dtype == np.uint32 and shape[-1:] == (2,):
        return jax.random.wrap_key_data(jnp.asarray(key), impl="threefry2x32")
    is_integer = type(key) is int or (dtype is not None and jnp.issubdtype(dtype, jnp.integer))
    if not is_integer or shape != ():
        raise TypeError(
            f"key must be a jax.random.key, a PRNGKey or one integer, got {key!r}. "
            "For several seeds, pass jax.vmap(jax.random.key)(seeds)."
        )
    if not is_traced(key):
        check_seed(int(key))
    return jax.random.key(key)


def as_seeds(seeds: Any) -> tuple[Array, Array]:
    """Convert a sequence of integers or of keys to `(the integers or key data, typed keys)`."""
    if isinstance(seeds, range) and seeds:  # it may be far too long to list
        check_seed(seeds[0])
        check_seed(seeds[-1])
        count = (seeds[-1] - seeds[0]) // seeds.step + 1
        limits.check_bytes(_SEED_BYTES * count, f"Evaluating {count:,} seeds", "Use fewer.")
        seeds = seeds.start + seeds.step * np.arange(count)
    elif isinstance(seeds, list | tuple | range):
        is_on_device = len(seeds) > 0 and isinstance(seeds[0], jax.Array)
        seeds = jnp.stack(list(seeds)) if is_on_device else np.asarray(seeds)
    shape, dtype = getattr(seeds, "shape", ()), getattr(seeds, "dtype", object)
    if any(map(jax.export.is_symbolic_dim, shape)):
        raise TypeError("the number of seeds cannot be symbolic; export evaluate at a fixed size")
    if shape[:1] == (0,):
        raise ValueError("there are no seeds to evaluate")
    if dtype == np.uint32 and shape[1:] == (2,):
        seeds = as_keys(seeds)
    if is_key(seeds) and seeds.ndim == 1:
        return jax.random.key_data(seeds), seeds
    if len(shape) != 1 or not jnp.issubdtype(dtype, jnp.integer):
        raise TypeError(
            "seeds must be a flat list, range or array of integers or of keys, such as range(100); "
            f"got {seeds!r:.200}"
        )
    if isinstance(seeds, np.ndarray):
        check_seed(int(seeds.min()))
        check_seed(int(seeds.max()))
        narrow = np.uint32 if seeds.max() >= 2**31 else np.int32
        seeds = seeds.astype(np.int64 if jax.enable_x64.value else narrow)
    return jnp.asarray(seeds), _keys_of(seeds)


_keys_of = jax.jit(jax.vmap(jax.random.key))


def check_seed(seed: int) -> None:
    """Refuse a seed whose high bits `jax.random.key` would drop."""
    low, high = (-(2**63), 2**63) if jax.enable_x64.value else (-(2**31), 2**32)
    if not low <= seed < high:
        raise ValueError(
            f"seed {seed} is outside [{low}, {high}), so JAX would take it for another seed"
        )


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known names, or else all of them."""
    by_lowercase = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.lower(), by_lowercase, n=3)
    close += [option for option in by_lowercase if name.lower() in option and option not in close]
    if close:
        return f"Did you mean {' or '.join(repr(by_lowercase[option]) for option in close[:3])}?"
    return f"Choose from: {', '.join(by_lowercase.values())}."
