"""Stage 4: the nearest points of each pair of geoms.

A sphere or capsule is all that lies within its radius of a segment, which for a sphere is a point.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._contacts import contacts_of
from jvec.physics._cylinder import Shapes, nearest_to_cylinder
from jvec.physics._description import CAPSULE, CYLINDER, PLANE, Description
from jvec.physics._kinematics import Pose
from jvec.physics._spatial import clip, cross, dot, normalize, pick
from jvec.physics._tree import tree_of

_X, _Y, _Z = np.eye(3, dtype=np.float32)


class Gaps(NamedTuple):
    """For each possible contact."""

    distance: Array  # m; negative where the geoms overlap
    point: Array  # midway between the surfaces
    normal: Array  # from the first geom to the second
    tangent: Array
    binormal: Array


def collide(d: Description, pose: Pose) -> Gaps:
    contacts, frames = contacts_of(d), tree_of(d).geoms
    centres, axes = pose.positions(frames), pose.rotations(frames)[..., 2]
    radii = d.geom_size[:, 0] * (d.geom_type != PLANE)
    half_lengths = d.geom_size[:, 1] * np.isin(d.geom_type, (CAPSULE, CYLINDER))

    parts = []
    for group in np.unique(contacts.group):
        chosen = contacts.group == group
        first, second = (
            Shapes(pick(centres, geoms), pick(axes, geoms), radii[geoms], half_lengths[geoms])
            for geoms in contacts.geoms[:, chosen]
        )
        if group == 0:
            parts.append(_plane_and_end(first, second, contacts.end[chosen]))
        else:
            parts.append((_two_segments, _segment_and_cylinder)[group - 1](first, second))
    return Gaps(*map(jnp.concatenate, zip(*parts, strict=True)))


def _gaps(distance: Array, point: Array, normal: Array, along: Array | None = None) -> Gaps:
    """The pyramid of friction is not round, so its tangents must be MuJoCo's."""
    along = _usual_tangent(normal) if along is None else along
    tangent, _ = normalize(along, _X)
    return Gaps(distance, point, normal, tangent, cross(normal, tangent))


def _usual_tangent(normal: Array) -> Array:
    """Of any length."""
    return cross(jnp.where(abs(normal[:, 1:2]) < 0.5, _Y, _Z), normal)


def _plane_and_end(plane: Shapes, other: Shapes, end: np.ndarray) -> Gaps:
    centre = other.centre + other.axis * (end * other.half_length)[:, None]
    distance = dot(centre - plane.centre, plane.axis) - other.radius
    point = centre - plane.axis * (other.radius + distance / 2)[:, None]
    # A capsule's pyramid lines up with it, unless it stands on end.
    shadow = other.axis - plane.axis * dot(other.axis, plane.axis)[:, None]
    leans = (end != 0) & (dot(shadow, shadow) > jnp.finfo(shadow.dtype).eps)
    along = jnp.where(leans[:, None], shadow, _usual_tangent(plane.axis))
    return _gaps(distance, point, plane.axis, along)


def _two_segments(a: Shapes, b: Shapes) -> Gaps:
    """Clamp the nearest point of the lines to `a`, project it on `b`, and project that back."""
    apart = b.centre - a.centre
    cosine, on_a, on_b = dot(a.axis, b.axis), dot(apart, a.axis), dot(apart, b.axis)

    def within(shapes: Shapes, place: Array) -> Array:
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


def _segment_and_cylinder(segment: Shapes, cylinder: Shapes) -> Gaps:
    nearest, outward, length = nearest_to_cylinder(segment, cylinder)
    distance = length - segment.radius
    return _gaps(distance, nearest - outward * (segment.radius + distance / 2)[:, None], -outward)
