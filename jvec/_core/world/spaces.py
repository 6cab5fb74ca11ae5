"""Spaces say what an action or an observation may be.

A space is a pytree *leaf*, so a dict or tuple of spaces is a space too.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jvec import random
from jvec._core.support.arguments import as_count, as_shape, is_traced
from jvec.typing import Shape


class Discrete:
    """Int32 values from 0 to `n - 1`. `shape=(3,)` is one choice for each of three agents."""

    dtype = np.dtype(np.int32)

    def __init__(self, n: int, shape: int | Shape = ()) -> None:
        self.n = as_count("Discrete's n", n)
        self.shape = as_shape("Discrete's shape", shape)

    def sample(self, key: Array) -> Array:
        """Draw uniformly."""
        return random.randint(key, self.shape, 0, self.n)

    def contains(self, x: ArrayLike) -> Array:
        """Whether `x` is one member: integers in range, of this shape."""
        x = to_device(x)
        if x.shape != self.shape or not self.accepts(x.dtype):
            return jnp.array(False)
        # n - 1 may not fit a narrow dtype, and a wide value may not fit int32.
        x = x.astype(jnp.int32) if x.dtype.itemsize < 4 else x
        return jnp.all((x >= 0) & (x < self.n))

    def accepts(self, dtype: DTypeLike) -> bool:
        """Whether values of `dtype` can be members. Booleans can, where there are two choices."""
        return jnp.issubdtype(dtype, jnp.integer) or (self.n == 2 and dtype == np.bool_)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Discrete) and (self.n, self.shape) == (other.n, other.shape)

    def __hash__(self) -> int:
        return hash((self.n, self.shape))

    def __repr__(self) -> str:
        return f"Discrete({self.n}, shape={self.shape})" if self.shape else f"Discrete({self.n})"


class Box:
    """Arrays from `low` to `high`, inclusive. The bounds may be infinite, and may be traced.

    `dtype=float` follows JAX's default: float64 when x64 is on.
    """

    def __init__(
        self,
        low: Any,
        high: Any,
        shape: int | Shape | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.dtype = np.dtype(jax.dtypes.canonicalize_dtype(dtype))
        xp: Any = jnp if is_traced((low, high)) else np
        if xp is np and self.dtype.kind in "iu":
            low, high = _as_integer_bound(low, self.dtype), _as_integer_bound(high, self.dtype)
        low, high = xp.asarray(low, self.dtype), xp.asarray(high, self.dtype)
        if shape is not None:
            shape = as_shape("Box's shape", shape, minimum=0)
        try:
            self.shape = np.broadcast_shapes(low.shape, high.shape) if shape is None else shape
            self.low, self.high = (xp.broadcast_to(bound, self.shape) for bound in (low, high))
        except ValueError:
            raise ValueError(
                f"Box's bounds have shapes {low.shape} and {high.shape}, "
                f"which do not broadcast to {'one shape' if shape is None else shape}"
            ) from None
        if xp is np and not np.all(low <= high):
            raise ValueError(f"Box needs low <= high, got low={low} and high={high}")

    def sample(self, key: Array) -> Array:
        """Draw a random member.

        Each entry is uniform if it has two finite bounds, exponential if one, and normal if none.
        """
        if self.dtype.kind in "biu":
            return self._sample_integers(key)
        xp: Any = jnp if is_traced(self.low) else np
        has_low, has_high = xp.isfinite(self.low), xp.isfinite(self.high)
        low, high = xp.where(has_low, self.low, 0), xp.where(has_high, self.high, 0)
        unit = random.uniform(key, self.shape, self.dtype)
        # high - low may overflow. In this order, both back ends round the sum alike.
        bounded = jnp.clip(high * unit + low * (1 - unit), low, high)
        if xp is np and np.all(has_low & has_high):
            return bounded
        tail = -jnp.log1p(-unit)
        normal = 2**0.5 * jax.lax.erf_inv(2 * unit - 1 + jnp.finfo(self.dtype).eps)
        return jnp.where(
            has_low,
            jnp.where(has_high, bounded, low + tail),
            jnp.where(has_high, high - tail, normal),
        )

    def _sample_integers(self, key: Array) -> Array:
        if self.dtype.itemsize < 4:
            low, high = self.low.astype(np.int32), self.high.astype(np.int32)
            return random.randint(key, self.shape, low, high + 1).astype(self.dtype)
        # Unsigned arithmetic, since the span may fill the dtype; a full span wraps to zero.
        unsigned = np.dtype(f"uint{8 * self.dtype.itemsize}")
        low = jnp.asarray(self.low).astype(unsigned)
        span = jnp.asarray(self.high).astype(unsigned) - low + 1
        offset_key, full_key = random.split(key)
        offset = jax.random.randint(offset_key, self.shape, 0, span, unsigned)
        full = jax.random.bits(full_key, self.shape, unsigned)
        return jnp.where(span == 0, full, low + offset).astype(self.dtype)

    def contains(self, x: ArrayLike) -> Array:
        """Whether `x` is one member: within the bounds, of this shape and kind of dtype."""
        x = to_device(x)
        if x.shape != self.shape or not self.accepts(x.dtype):
            return jnp.array(False)
        if self.dtype.kind == "f":
            x = x.astype(self.dtype)  # the bounds were rounded likewise
        return jnp.all((x >= self.low) & (x <= self.high))

    def accepts(self, dtype: DTypeLike) -> bool:
        """Whether `dtype` is of the same kind as the box's own: float, integer or bool."""
        return same_kind(dtype, self.dtype)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Box)
            and (self.shape, self.dtype) == (other.shape, other.dtype)
            and np.array_equal(self.low, other.low)
            and np.array_equal(self.high, other.high)
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        low, high = _show_bound(self.low), _show_bound(self.high)
        return f"Box({low}, {high}, {self.shape}, {self.dtype})"


Space = Discrete | Box
"""A leaf of an action or observation space."""


def by_weights(key: Array, legal: Array) -> Array:
    return random.categorical(key, jnp.where(legal | ~legal.any(-1, keepdims=True), 0, -np.inf))


def sample(space: Any, key: Array, mask: Any = None, choose: Any = by_weights) -> Any:
    """Draw from a pytree of spaces: among the choices that `mask` allows, unless it allows none."""
    structure: Any
    leaves, structure = jax.tree.flatten(space)
    keys = [key] if len(leaves) == 1 else random.split(key, len(leaves))
    masks = structure.flatten_up_to(jax.tree.broadcast(mask, space, is_leaf=lambda m: m is None))

    def draw(leaf: Space, key: Array, legal: Any) -> Array:
        return leaf.sample(key) if legal is None else choose(key, jnp.asarray(legal, bool))

    return jax.tree.unflatten(structure, map(draw, leaves, keys, masks))


def widest_box(like: Any) -> Box:
    """The space of every array with the shape and dtype of `like`."""
    if like.dtype == np.bool_:
        return Box(False, True, like.shape, like.dtype)
    if jnp.issubdtype(like.dtype, jnp.integer):
        return Box(np.iinfo(like.dtype).min, np.iinfo(like.dtype).max, like.shape, like.dtype)
    return Box(-np.inf, np.inf, like.shape, like.dtype)


def neutral(space: Space) -> Array:
    """Return the member of `space` that is nearest to zero."""
    zeros = jnp.zeros(space.shape, space.dtype)
    return zeros if isinstance(space, Discrete) else jnp.clip(zeros, space.low, space.high)


def same_kind(a: Any, b: Any) -> bool:
    """Whether two dtypes differ at most in width."""
    kinds = (jnp.floating, jnp.integer)
    return a == b or any(jnp.issubdtype(a, kind) and jnp.issubdtype(b, kind) for kind in kinds)


def _as_integer_bound(bound: Any, dtype: np.dtype[Any]) -> np.ndarray:
    """An infinite bound is the dtype's own. Any other must be a value that the dtype holds."""
    bound, limits = np.asarray(bound), np.iinfo(dtype)
    finite = np.where(np.isfinite(bound), bound, 0)
    if np.isnan(bound).any() or np.any(
        (finite < limits.min) | (finite > limits.max) | (finite % 1 != 0)
    ):
        raise ValueError(f"a Box of {dtype} cannot have the bound {bound}")
    extreme = np.where(bound > 0, dtype.type(limits.max), dtype.type(limits.min))
    return np.where(np.isfinite(bound), finite.astype(dtype), extreme)


def saturating_cast(x: Any, dtype: Any) -> Any:
    """Cast, without letting an integer that is out of range wrap into range."""
    if jnp.issubdtype(x.dtype, jnp.integer) and x.dtype != dtype:
        source, target = np.iinfo(x.dtype), np.iinfo(dtype)
        low, high = max(source.min, target.min), min(source.max, target.max)
        x = x.clip(x.dtype.type(low), x.dtype.type(high))
    return x.astype(dtype)


def to_device(x: Any) -> Array:
    """`jnp.asarray`, but NumPy's int64 saturates where JAX would wrap it around into range."""
    if isinstance(x, jax.Array):
        return x
    x = jnp.asarray(x) if is_traced(x) else np.asarray(x)
    return jnp.asarray(saturating_cast(x, jax.dtypes.canonicalize_dtype(x.dtype)))


def _show_bound(bound: Any) -> str:
    if is_traced(bound):
        return "traced"
    distinct = np.unique(bound)
    return np.array2string(
        distinct.reshape(()) if distinct.size == 1 else bound,
        separator=", ",
        threshold=8,
        formatter={"float_kind": "{:.4g}".format},
    )
