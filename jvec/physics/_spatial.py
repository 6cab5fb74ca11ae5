"""Small algebra over any leading axes. A spatial vector is `[angular, linear]`, as in MuJoCo.

Products of small matrices are written as sums, which XLA fuses and no accelerator rounds short.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_PERMUTATION_SIGNS = np.cross(np.eye(3)[:, None], np.eye(3))  # Levi-Civita's symbol


def dot(a: Any, b: Any) -> Array:
    return _add_up(a * b, -1)


def apply(matrix: Any, vector: Any) -> Array:
    return dot(matrix, vector[..., None, :])


def compose(a: Any, b: Any) -> Array:
    return _add_up(a[..., None] * b[..., None, :, :], -2)


@functools.partial(jax.jit, static_argnums=1)  # traced, mapped and lowered once for each shape
def _add_up(terms: Array, axis: int) -> Array:
    """Term by term. XLA gives a reduction to a library that is slow on so short an axis."""
    axis %= terms.ndim
    parts = lax.split(terms, [1] * terms.shape[axis], axis)
    return lax.squeeze(functools.reduce(lax.add, parts), (axis,))


def outer(a: Any, b: Any) -> Array:
    return a[..., None] * b[..., None, :]


@jax.jit
def cross(a: Any, b: Any) -> Array:
    """`jnp.cross` has three times the operations to trace."""
    (ax, ay, az), (bx, by, bz) = (lax.split(x, (1, 1, 1), x.ndim - 1) for x in (a, b))
    parts = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
    return lax.concatenate(parts, parts[0].ndim - 1)


def cross_matrix(vector: Array) -> Array:
    """`cross_matrix(a) @ b` is `cross(a, b)`."""
    return apply(-_PERMUTATION_SIGNS, vector[..., None, :])


def sum_by(weights: Any, x: Array) -> Array:
    """`[..., n]` by `[n, ...]`, as a matrix product. Most weights are a constant 0."""
    return jnp.tensordot(weights.astype(x.dtype), x, 1, precision=lax.Precision.HIGHEST)


def pick(x: Any, index: np.ndarray) -> Array:
    """`x[index]` for a constant vector of indices, which traces far faster."""
    numbers = lax.GatherDimensionNumbers(tuple(range(1, x.ndim)), (0,), (0,))
    starts = np.asarray(index, np.int32)[:, None]
    return lax.gather(x, starts, numbers, (1, *x.shape[1:]), mode="promise_in_bounds")


def look_up(table: Any, index: Any) -> Any:
    """`table[index]` for a constant or traced index. A constant table of equal rows stays one."""
    if isinstance(table, np.ndarray):
        if isinstance(index, np.ndarray):
            return table[index]
        if (table == table[0]).all():
            return np.broadcast_to(table[0], (*index.shape, *table.shape[1:]))
    if isinstance(index, np.ndarray):
        return pick(table, index.ravel()).reshape(*index.shape, *table.shape[1:])
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def symmetric(matrix: Array) -> Array:
    """From the lower triangle, so that a kernel never computes the upper one."""
    return jnp.where(np.tri(matrix.shape[-1], dtype=bool), matrix, matrix.mT)


def normalize(vector: Array, default: Any) -> tuple[Array, Array]:
    """The direction, or `default` if there is none, and the length. Derivatives stay finite."""
    square = dot(vector, vector)
    is_long = square > 1e-30
    length = jnp.sqrt(jnp.where(is_long, square, 1))
    direction = jnp.where(is_long[..., None], vector * (1 / length)[..., None], default)
    return direction, jnp.where(is_long, length, 0)


def clip(x: Array, low: Any, high: Any) -> Array:
    """By selects, which take fewer instructions than a minimum and maximum that heed NaN."""
    return jnp.where(x < low, low, jnp.where(x > high, high, x))


def spatial(angular: Any, linear: Any) -> Array:
    return jnp.concatenate([angular, linear], -1)


def cross_motion(velocity: Array, motion: Array) -> Array:
    """How fast a motion changes that is fixed in a frame with this velocity."""
    (spin, speed), (angular, linear) = jnp.split(velocity, 2, -1), jnp.split(motion, 2, -1)
    return spatial(cross(spin, angular), cross(spin, linear) + cross(speed, angular))


def cross_force(velocity: Array, force: Array) -> Array:
    """The same for a force or a momentum."""
    (spin, speed), (angular, linear) = jnp.split(velocity, 2, -1), jnp.split(force, 2, -1)
    return spatial(cross(spin, angular) + cross(speed, linear), cross(spin, linear))


def motion_at(motion: Array, point: Array) -> Array:
    angular, linear = jnp.split(motion, 2, -1)
    return spatial(angular, linear + cross(angular, point))


def force_about(force: Array, point: Array) -> Array:
    angular, linear = jnp.split(force, 2, -1)
    return spatial(angular - cross(point, linear), linear)


def unit_quaternion(quaternion: Array) -> Array:
    return normalize(quaternion, np.eye(4)[0])[0]


def rotation_of(quaternion: Array) -> Array:
    """The matrix of a quaternion `[w, x, y, z]` of any length."""
    w, axis = jnp.split(unit_quaternion(quaternion), [1], -1)
    skew = cross_matrix(axis)
    return jnp.eye(3) + 2 * (w[..., None] * skew + compose(skew, skew))


@jax.jit
def multiply_quaternions(a: Any, b: Any) -> Array:
    (w, axis), (other_w, other) = jnp.split(a, [1], -1), jnp.split(b, [1], -1)
    turned = w * other + other_w * axis + cross(axis, other)
    return jnp.concatenate([w * other_w - dot(axis, other)[..., None], turned], -1)


def conjugate(quaternion: Any) -> Any:
    return quaternion * np.array([1, -1, -1, -1], np.float32)


def turn(quaternion: Array, rotation_vector: Array) -> Array:
    """Turn a quaternion about an axis of its own frame."""
    square = dot(rotation_vector, rotation_vector)[..., None]
    is_small = square < 1e-16
    angle = jnp.sqrt(jnp.where(is_small, 1, square))
    cos = jnp.where(is_small, 1, jnp.cos(angle / 2))
    step = rotation_vector * jnp.where(is_small, 0.5, jnp.sin(angle / 2) / angle)
    return multiply_quaternions(unit_quaternion(quaternion), jnp.concatenate([cos, step], -1))


def rotation_vector_of(quaternion: Array) -> Array:
    """The axis times the angle, which is at most pi."""
    w, axis = jnp.split(unit_quaternion(quaternion), [1], -1)
    square = dot(axis, axis)[..., None]
    is_small = square < 1e-16
    sine = jnp.sqrt(jnp.where(is_small, 1, square))
    return jnp.where(w < 0, -2, 2) * axis * jnp.where(is_small, 1, jnp.arctan2(sine, abs(w)) / sine)


def is_least(x: Array) -> Array:
    """True at the first minimum of a vector."""
    return np.arange(len(x)) == x.argmin()


def chosen(is_chosen: Array, tree: Any) -> Any:
    """From each `[n, ...]` leaf, the one row that `is_chosen`."""

    def choose(x: Any) -> Array:
        mask = is_chosen.reshape(-1, *[1] * (x.ndim - 1))
        return jnp.where(mask, x, 0).sum(0).astype(jnp.result_type(x))

    return jax.tree.map(choose, tree)
