"""Shapes against a plane."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._colliders.geoms import Gaps, Geom
from jvec.physics._spatial import apply, cross, dot, normalize

_DIAGONALS = np.array([[-1, -1, -1], [1, -1, -1], [-1, 1, -1], [1, 1, -1]])


def _balls(plane: Geom, centres: Array, radius: Array | float = 0.0) -> Gaps:
    distance = dot(centres - plane.centre, plane.axis) - radius
    return Gaps(distance, centres - plane.axis * (radius + distance / 2)[:, None], plane.axis)


def sphere(plane: Geom, other: Geom, margin: Array) -> Gaps:
    return _balls(plane, other.centre[None], other.radius)


def capsule(plane: Geom, other: Geom, margin: Array) -> Gaps:
    """Its pyramid of friction lines up with it, unless it stands on end."""
    ends = other.centre + np.array([[1], [-1]]) * (other.axis * other.half_length)
    shadow = other.axis - plane.axis * dot(other.axis, plane.axis)
    return _balls(plane, ends, other.radius)._replace(tangent=shadow)


def ellipsoid(plane: Geom, other: Geom, margin: Array) -> Gaps:
    up, _ = normalize(other.size * apply(other.rotation.T, plane.axis), 0)
    return _balls(plane, other.centre - apply(other.rotation, other.size * up)[None])


def cylinder(plane: Geom, other: Geom, margin: Array) -> Gaps:
    """The lowest point of each rim, and two more that make a triangle on the lower one."""
    cosine = dot(other.axis, plane.axis)
    down = jnp.where(cosine > 0, -other.axis, other.axis)
    # In its own frame, no digits cancel when it stands almost level.
    slope = -apply(other.rotation.T, plane.axis) * np.array([1, 1, 0])
    lowest = apply(other.rotation, normalize(slope, np.eye(3)[0])[0])
    rims = jnp.stack([lowest, cross(lowest, down)], 1) * other.radius
    around = np.array([[1, 0], [1, 0], [-0.5, 0.75**0.5], [-0.5, -(0.75**0.5)]])
    along = np.array([[1], [-1], [1], [1]]) * (down * other.half_length)
    return _balls(plane, other.centre + along + apply(rims, around))


def box(plane: Geom, other: Geom, margin: Array) -> Gaps:
    """The lower end of each diagonal."""
    corners = apply(other.rotation, _DIAGONALS * other.size)
    is_upper = dot(corners, plane.axis)[:, None] > 0
    return _balls(plane, other.centre + jnp.where(is_upper, -corners, corners))
