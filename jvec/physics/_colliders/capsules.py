"""Spheres and capsules against each other: all that lies within a radius of a segment."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._colliders.geoms import Gaps, Geom
from jvec.physics._spatial import clip, cross, dot, normalize

ENDS = np.array([1, -1])  # a slot for each end of a line of contact
_PARALLEL = 1e-4  # rad; capsules that lie within this angle touch at two points, as in MuJoCo


def are_parallel(a: Geom, b: Geom) -> Array:
    across = cross(a.axis, b.axis)
    return (a.half_length > 0) & (b.half_length > 0) & (dot(across, across) <= _PARALLEL**2)


def _within(geom: Geom, place: Array) -> Array:
    length = geom.half_length
    return jnp.where(length > 0, clip(place, -length, length), 0)


def nearest_places(a: Geom, b: Geom, start: Array | None = None) -> tuple[Array, Array]:
    """How far along each axis the segments are nearest, for any leading axes.

    It clamps the nearest point of the lines, or else `start`, to `a`, projects that on `b`, and
    projects it back.
    """
    apart = b.centre - a.centre
    cosine, on_a, on_b = dot(a.axis, b.axis), dot(apart, a.axis), dot(apart, b.axis)
    if start is None:
        sine_squared = 1 - cosine * cosine
        is_askew = sine_squared > 4 * jnp.finfo(cosine.dtype).eps
        start = _within(a, (on_a - cosine * on_b) / jnp.where(is_askew, sine_squared, 1))
    t = _within(b, start * cosine - on_b)
    return _within(a, t * cosine + on_a), t


def two_capsules(a: Geom, b: Geom, margin: Array) -> Gaps:
    """Parallel segments start from each end of `a`, and so touch where their overlap ends."""
    is_parallel, ends = are_parallel(a, b), ENDS * a.half_length
    (s, t), (end_s, end_t) = nearest_places(a, b), nearest_places(a, b, ends)
    s = jnp.where(is_parallel, jnp.where(abs(end_t) < b.half_length, ends, end_s), s)
    t = jnp.where(is_parallel, end_t, t)
    from_a = a.axis * s[:, None]
    normal, length = normalize(b.centre - a.centre + b.axis * t[:, None] - from_a, np.eye(3)[0])
    distance = length - (a.radius + b.radius)
    point = a.centre + from_a + normal * (a.radius + distance / 2)[:, None]
    return Gaps(distance, point, normal, is_parallel | (ENDS > 0))
