"""Stage 4: the nearest points of each pair of geoms.

A sphere or capsule is all that lies within its radius of a segment, which for a sphere is a point.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jvec.physics._contacts import contacts_of
from jvec.physics._description import CAPSULE, CYLINDER, PLANE, Description
from jvec.physics._kinematics import Pose
from jvec.physics._spatial import clip, cross, dot, normalize, pick
from jvec.physics._tree import tree_of

_X, _Y, _Z = np.eye(3)


class Gaps(NamedTuple):
    """For each possible contact."""

    distance: Array  # m; negative where the geoms overlap
    point: Array  # midway between the surfaces
    normal: Array  # from the first geom to the second
    tangent: Array
    binormal: Array


class _Shapes(NamedTuple):
    centre: Array
    axis: Array
    radius: np.ndarray
    half_length: np.ndarray


def collide(d: Description, pose: Pose) -> Gaps:
    contacts, frames = contacts_of(d), tree_of(d).geoms
    centres, axes = pose.positions(frames), pose.rotations(frames)[..., 2]
    radii = d.geom_size[:, 0] * (d.geom_type != PLANE)
    half_lengths = d.geom_size[:, 1] * np.isin(d.geom_type, (CAPSULE, CYLINDER))

    parts = []
    for group in np.unique(contacts.group):
        chosen = contacts.group == group
        first, second = (
            _Shapes(pick(centres, geoms), pick(axes, geoms), radii[geoms], half_lengths[geoms])
            for geoms in contacts.geoms[:, chosen]
        )
        if group == 0:
            parts.append(_plane_and_end(first, second, contacts.end[chosen]))
        else:
            parts.append((_two_segments, _segment_and_cylinder)[group - 1](first, second))
    return Gaps(*map(jnp.concatenate, zip(*parts, strict=True)))


def _gaps(distance: Array, point: Array, normal: Array, along: Any = None) -> Gaps:
    """The pyramid of friction is not round, so its tangents must be MuJoCo's."""
    along = _usual_tangent(normal) if along is None else along
    tangent, _ = normalize(along - normal * dot(along, normal)[:, None], _X)
    return Gaps(distance, point, normal, tangent, cross(normal, tangent))


def _usual_tangent(normal: Array) -> Array:
    return jnp.where(abs(normal[:, 1:2]) < 0.5, _Y, _Z)


def _plane_and_end(plane: _Shapes, other: _Shapes, end: np.ndarray) -> Gaps:
    centre = other.centre + other.axis * (end * other.half_length)[:, None]
    distance = dot(centre - plane.centre, plane.axis) - other.radius
    point = centre - plane.axis * (other.radius + distance / 2)[:, None]
    along = jnp.where(end[:, None] != 0, other.axis, _usual_tangent(plane.axis))
    return _gaps(distance, point, plane.axis, along)


def _two_segments(a: _Shapes, b: _Shapes) -> Gaps:
    """Clamp the nearest point of the lines to `a`, project it on `b`, and project that back."""
    apart = b.centre - a.centre
    cosine, on_a, on_b = dot(a.axis, b.axis), dot(apart, a.axis), dot(apart, b.axis)

    def within(shapes: _Shapes, place: Array) -> Array:
        length = shapes.half_length
        return jnp.where(length > 0, clip(place, -length, length), 0)

    sine_squared = 1 - cosine * cosine
    is_askew = sine_squared > 4 * jnp.finfo(cosine.dtype).eps
    s = (on_a - cosine * on_b) / jnp.where(is_askew, sine_squared, 1)
    t = within(b, within(a, s) * cosine - on_b)
    s = within(a, t * cosine + on_a)
    from_a = a.axis * s[:, None]
    normal, length = normalize(apart + b.axis * t[:, None] - from_a, _X)
    distance = length - (a.radius + b.radius)
    return _gaps(distance, a.centre + from_a + normal * (a.radius + distance / 2)[:, None], normal)


def _segment_and_cylinder(segment: _Shapes, cylinder: _Shapes) -> Gaps:
    """The distance is convex along the segment, so bisection finds where its slope is zero."""

    def at(place: Array) -> Array:
        return segment.centre + segment.axis * place[:, None]

    def slope(place: Array) -> Array:
        return dot(_outside_cylinder(cylinder, at(place))[0], segment.axis)

    def halve(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bracket[0] + bracket[1]) / 2
        rises = slope(middle) > 0
        return jnp.where(rises, bracket[0], middle), jnp.where(rises, middle, bracket[1])

    end = jnp.asarray(segment.half_length)
    low, high = lax.fori_loop(0, jnp.finfo(end.dtype).nmant // 2, halve, (-end, end))
    # A last secant step doubles the digits, and carries the derivative.
    start, rise = slope(low), slope(high) - slope(low)
    secant = low - start * (high - low) / jnp.where(rise > 1e-12, rise, 1e-12)
    nearest = at(clip(secant, low, high))
    outward, length = _outside_cylinder(cylinder, nearest)
    distance = length - segment.radius
    return _gaps(distance, nearest - outward * (segment.radius + distance / 2)[:, None], -outward)


def _outside_cylinder(cylinder: _Shapes, point: Array) -> tuple[Array, Array]:
    """The way out of the cylinder, and the signed distance from its surface."""
    apart = point - cylinder.centre
    height = dot(apart, cylinder.axis)[:, None]
    radial, radius = normalize(apart - cylinder.axis * height, _X)
    axial = jnp.where(height < 0, -cylinder.axis, cylinder.axis)
    side, cap = radius[:, None] - cylinder.radius[:, None], abs(height) - cylinder.half_length[:, None]
    beyond = radial * jnp.maximum(side, 0) + axial * jnp.maximum(cap, 0)
    outward, length = normalize(beyond, jnp.where(side > cap, radial, axial))
    return outward, length + jnp.minimum(jnp.maximum(side, cap), 0)[:, 0]
