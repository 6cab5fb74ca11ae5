"""Random draws that fuse with the arithmetic around them.

On XLA's CPU back end, `jax.random` runs its Threefry hash as a loop, which cannot fuse. This module
writes the same twenty rounds as plain integer operations. It takes ordinary keys, mixes freely
with `jax.random`, and follows the same rule: use each key once.

`bits`, `split`, `fold_in` and the 32-bit `uniform`, `bernoulli` and `normal` return the numbers
that `jax.random` does. `randint` and `categorical` have the same distributions from fewer hashes.
"""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jvec._core.support.reductions import reduce_last

__all__ = [
    "among",
    "bernoulli",
    "bits",
    "categorical",
    "distinct",
    "fold_in",
    "normal",
    "randint",
    "split",
    "threefry",
    "uniform",
]

_IMPL = "threefry2x32"
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = np.uint32(0x1BD11BDA)


@jax.jit  # traced once per shape; XLA inlines the call
def threefry(key0: ArrayLike, key1: ArrayLike, x0: ArrayLike, x1: ArrayLike) -> tuple[Array, Array]:
    """Hash the uint32 counter `(x0, x1)` under the key `(key0, key1)`: Threefry-2x32-20."""
    key0, key1, x0, x1 = (jnp.asarray(word, jnp.uint32) for word in (key0, key1, x0, x1))
    schedule = (key0, key1, key0 ^ key1 ^ _KEY_PARITY)
    left, right = x0 + key0, x1 + key1
    for block in range(1, 6):
        for distance in _ROTATIONS[(block - 1) % 2]:
            left = lax.add(left, right)
            rotated = lax.bitwise_or(
                lax.shift_left(right, np.uint32(distance)),
                lax.shift_right_logical(right, np.uint32(32 - distance)),
            )
            right = lax.bitwise_xor(left, rotated)
        left = left + schedule[block % 3]
        right = right + (schedule[(block + 1) % 3] + np.uint32(block))
    return left, right


def split(key: Array, num: int | Sequence[int] = 2) -> Array:
    """Make independent keys, of shape `num`."""
    return _wrap(*_hash_positions(key, num))


def fold_in(key: Array, data: ArrayLike) -> Array:
    """Derive a new key from `key` and the integer `data`. One `key` may be folded many times."""
    return _wrap(*threefry(*_words(key), np.uint32(0), jnp.asarray(data).astype(jnp.uint32)))


def bits(key: Array, shape: int | Sequence[int] = ()) -> Array:
    """Draw uniform uint32 values."""
    high, low = _hash_positions(key, shape)
    return high ^ low


def uniform(
    key: Array,
    shape: int | Sequence[int] = (),
    dtype: DTypeLike = float,
    minval: ArrayLike = 0.0,
    maxval: ArrayLike = 1.0,
) -> Array:
    """Draw from `[minval, maxval)`. The bounds broadcast to `shape`."""
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    if not jnp.issubdtype(dtype, jnp.floating):
        raise TypeError(f"uniform needs a floating dtype, got {dtype}")
    high, low = _hash_positions(key, shape)
    # Random mantissa bits under the exponent of 1.0 give [1, 2).
    width, mantissa = jnp.finfo(dtype).bits, jnp.finfo(dtype).nmant
    if width == 64:
        random = ((high.astype(jnp.uint64) << 32) | low.astype(jnp.uint64)) >> (64 - mantissa)
    else:
        random = ((high ^ low) >> (32 - mantissa)).astype(f"uint{width}")
    one = np.ones((), dtype).view(random.dtype)
    unit = lax.bitcast_convert_type(random | one, dtype) - 1
    lowest, highest = (_fit(bound, unit.shape, dtype) for bound in (minval, maxval))
    return jnp.maximum(lowest, unit * (highest - lowest) + lowest)


def normal(key: Array, shape: int | Sequence[int] = (), dtype: DTypeLike = float) -> Array:
    """Draw from the standard normal distribution."""
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    just_above_minus_one = np.nextafter(np.array(-1, dtype), np.array(0, dtype))
    return math.sqrt(2) * lax.erf_inv(uniform(key, shape, dtype, just_above_minus_one, 1.0))


def bernoulli(key: Array, p: ArrayLike = 0.5, shape: int | Sequence[int] | None = None) -> Array:
    """Draw booleans that are true with probability `p`."""
    unit = uniform(key, jnp.shape(p) if shape is None else shape)
    return unit < _fit(p, unit.shape, unit.dtype)


def randint(key: Array, shape: int | Sequence[int], minval: ArrayLike, maxval: ArrayLike) -> Array:
    """Draw int32 values from `[minval, maxval)`; `minval` where that range is empty."""
    if not all(jnp.issubdtype(jnp.result_type(bound), jnp.integer) for bound in (minval, maxval)):
        raise TypeError(f"randint needs integer bounds, got {minval!r} and {maxval!r}")
    high, low = _hash_positions(key, shape)
    lowest, highest = (_fit(bound, high.shape, jnp.int32) for bound in (minval, maxval))
    span = jnp.where(highest > lowest, highest - lowest, 0).astype(jnp.uint32)
    # floor(span * u) for the 64-bit fraction u = high.low: no division, and a bias under 2**-32.
    middle = high * span
    carry = middle + _multiply_high(low, span) < middle
    return lowest + (_multiply_high(high, span) + carry).astype(jnp.int32)


def categorical(key: Array, logits: ArrayLike) -> Array:
    """Draw int32 indices into the last axis of `logits`. A logit of -inf is never drawn.

    A row with a NaN, or with no finite maximum, gives -1, which every `Discrete` space rejects.
    """
    logits = jnp.asarray(logits)
    logits = logits.astype(jnp.promote_types(logits.dtype, jnp.float32))
    weights = jnp.exp(logits - reduce_last(jnp.maximum, logits)[..., None])
    cumulative, indices = jnp.cumsum(weights, -1), jnp.arange(weights.shape[-1], dtype=jnp.int32)
    total = cumulative[..., -1:]
    threshold = uniform(key, total.shape, total.dtype) * total
    # Running totals are not summed in one order, so rounding can put the threshold above all.
    last = reduce_last(jnp.maximum, jnp.where(weights > 0, indices, 0))
    is_passed = (cumulative > threshold) & (weights > 0)
    index = reduce_last(jnp.minimum, jnp.where(is_passed, indices, last[..., None]))
    return jnp.where(jnp.isnan(total[..., 0]), -1, index)


def among(key: Array, flags: ArrayLike) -> Array:
    """Draw the int32 index of a true entry of `flags`, uniformly along the last axis.

    A row with no true entry gives 0.
    """
    allowed = jnp.asarray(flags, bool)
    size = allowed.shape[-1]
    positions = np.arange(-(-size // 32) * 32, dtype=np.uint32).reshape(-1, 32)
    padded = jnp.pad(allowed, [(0, 0)] * (allowed.ndim - 1) + [(0, positions.size - size)])
    rows = allowed[..., None, :] if size <= 32 else padded.reshape(*allowed.shape[:-1], -1, 32)
    words = (rows.astype(jnp.uint32) << positions[0, :size]).sum(-1, dtype=jnp.uint32)
    counts = list(jnp.unstack(jnp.bitwise_count(words).astype(jnp.int32), axis=-1))
    total = functools.reduce(jnp.add, counts)
    rank, word, start = randint(key, total.shape, 0, total), words[..., 0], 0 * total
    for index, count in enumerate(counts[:-1]):  # find the word that holds the choice of that rank
        is_later = (start == 32 * index) & (rank >= count)
        rank, start = rank - is_later * count, start + is_later * 32
        word = jnp.where(is_later, words[..., index + 1], word)
    for width in (width for width in (16, 8, 4, 2, 1) if width < size):  # and then halve it
        count = jnp.bitwise_count(word & np.uint32(2**width - 1)).astype(jnp.int32)
        is_later = rank >= count
        rank, start = rank - is_later * count, start + is_later * width
        word = jnp.where(is_later, word >> width, word)
    return jnp.where(total > 0, start, 0).astype(jnp.int32)


def distinct(key: Array, count: int, size: int) -> Array:
    """Draw `count` different int32 values from `[0, size)`, in random order.

    Use it only when `count` is small.
    """
    if not 0 <= count <= size:
        raise ValueError(f"{count} different values cannot be drawn from {size}")
    drawn = randint(key, count, 0, size - np.arange(count))  # each a rank among those left
    for index in reversed(range(count - 1)):
        drawn += (np.arange(count) > index) & (drawn >= drawn[index])
    return drawn


def _hash_positions(key: Array, shape: int | Sequence[int]) -> tuple[Array, Array]:
    """Hash each element's flat index: two uint32 arrays of `shape`."""
    shape = (int(shape),) if isinstance(shape, int | np.integer) else tuple(shape)
    if math.prod(shape) > 2**32:
        raise ValueError(f"one key gives at most 2**32 draws, but the shape is {shape}")
    positions = lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)
    words = _words(key)
    if jax.debug_key_reuse.value:
        jax.random.bits(key)  # the checker does not count reading a key's words as using it
    return threefry(*words, np.uint32(0), positions)


def _words(key: Array) -> tuple[Array, Array]:
    data = jax.random.key_data(key)
    if data.ndim != 1:
        raise ValueError(f"expected one key, got keys of shape {data.shape[:-1]}; use jax.vmap")
    if data.shape == (4,):  # the wider keys of JAX's other generators
        return threefry(*data)
    return data[0], data[1]


def _wrap(word0: Array, word1: Array) -> Array:
    return jax.random.wrap_key_data(jnp.stack([word0, word1], -1), impl=_IMPL)


def _fit(value: ArrayLike, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Broadcast a parameter to the draws. The reverse would repeat one draw, so it is an error."""
    return jnp.broadcast_to(jnp.asarray(value, dtype), shape)


def _multiply_high(a: Array, b: Array) -> Array:
    """The top half of a uint32 product, by 16-bit limbs, as uint64 may be switched off."""
    a1, a0, b1, b0 = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    cross = a1 * b0 + (a0 * b0 >> 16)
    return a1 * b1 + (cross >> 16) + ((cross & 0xFFFF) + a0 * b1 >> 16)
