"""Stage 4: the nearest points of each pair of geoms.

A sphere or capsule is all that lies within its radius of a segment, which for a sphere is a point.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._contacts import PARALLEL, contacts_of
from jvec.physics._cylinder import Shapes, chord_on_cap, nearest_to_cylinder
from jvec.physics._description import CAPSULE, CYLINDER, PLANE, Description
from jvec.physics._kinematics import Pose
from jvec.physics._spatial import clip, cross, dot, normalize, pick
from jvec.physics._tree import tree_of

_X, _Y, _Z = np.eye(3, dtype=np.float32)
_FLAT = 0.0888  # the sine of the angle within which a capsule lies on a cap, as in MuJoCo
_FACING = 0.996  # the cosine of the angle within which its normal must then be the cap's


class Gaps(NamedTuple):
    """For each possible contact."""

    distance: Array  # m; negative where the geoms overlap
    point: Array  # midway between the surfaces
    normal: Array  # from the first geom to the second
    tangent: Array
    binormal: Array
    share: Array  # of a contact's full stiffness; 0 for a second contact that is not needed


def collide(d: Description, pose: Pose) -> Gaps:
    contacts, frames = contacts_of(d), tree_of(d).geoms
    centres, rotations = pose.positions(frames), pose.rotations(frames)
    axes = rotations[..., 2]
    radii = d.geom_size[:, 0] * (d.geom_type != PLANE)
    half_lengths = d.geom_size[:, 1] * np.isin(d.geom_type, (CAPSULE, CYLINDER))

    parts = []
    for group in np.unique(contacts.group):
        chosen = contacts.group == group
        first, second = (
            Shapes(pick(centres, geoms), pick(axes, geoms), radii[geoms], half_lengths[geoms])
            for geoms in contacts.geoms[:, chosen]
        )
        end = contacts.end[chosen]
        if group == 0:
            parts.append(_plane_and_end(first, second, end))
        elif group == 1:
            parts.append(_two_segments(first, second, end))
        else:
            turned = pick(rotations, contacts.geoms[1, chosen])
            parts.append(_segment_and_cylinder(first, second, end, turned, contacts.margin[chosen]))
    return Gaps(*map(jnp.concatenate, zip(*parts, strict=True)))


def _gaps(
    distance: Array, point: Array, normal: Array, share: Array, along: Array | None = None
) -> Gaps:
    """The pyramid of friction is not round, so its tangents must be MuJoCo's."""
    along = _usual_tangent(normal) if along is None else along
    tangent, _ = normalize(along, _X)
    return Gaps(
        distance, point, normal, tangent, cross(normal, tangent), share.astype(distance.dtype)
    )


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
    return _gaps(distance, point, plane.axis, jnp.ones(len(end)), along)


def _are_parallel(a: Shapes, b: Shapes, end: np.ndarray) -> Array:
    across = cross(a.axis, b.axis)
    return (end != 0) & (dot(across, across) <= PARALLEL**2)


def _two_segments(a: Shapes, b: Shapes, end: np.ndarray) -> Gaps:
    """Clamp the nearest point of the lines to `a`, project it on `b`, and project that back.

    Parallel segments start from each end of `a`, and so touch where their overlap ends.
    """
    apart = b.centre - a.centre
    cosine, on_a, on_b = dot(a.axis, b.axis), dot(apart, a.axis), dot(apart, b.axis)

    def within(shapes: Shapes, place: Array) -> Array:
        length = shapes.half_length
        return jnp.where(length > 0, clip(place, -length, length), 0)

    sine_squared, is_parallel = 1 - cosine * cosine, _are_parallel(a, b, end)
    is_askew = sine_squared > 4 * jnp.finfo(cosine.dtype).eps
    s = within(a, (on_a - cosine * on_b) / jnp.where(is_askew, sine_squared, 1))
    s = jnp.where(is_parallel | (end < 0), end * a.half_length, s)
    t = within(b, s * cosine - on_b)
    s = jnp.where(is_parallel & (abs(t) < b.half_length), s, within(a, t * cosine + on_a))
    from_a = a.axis * s[:, None]
    normal, length = normalize(apart + b.axis * t[:, None] - from_a, _X)
    distance = length - (a.radius + b.radius)
    point = a.centre + from_a + normal * (a.radius + distance / 2)[:, None]
    return _gaps(distance, point, normal, is_parallel | (end >= 0))


def _segment_and_cylinder(
    segment: Shapes, cylinder: Shapes, end: np.ndarray, rotation: Array, margin: np.ndarray
) -> Gaps:
    """A capsule that lies on a cap, or along the side, touches at both ends of that line.

    On the side MuJoCo has one contact, on which a capsule rocks. Two of half the stiffness carry
    it at the same depth.
    """
    firsts = np.flatnonzero(end >= 0)  # a pair's two contacts share one search
    found = nearest_to_cylinder(segment.some(firsts), cylinder.some(firsts))
    nearest, outward, length = (pick(x, np.cumsum(end >= 0) - 1) for x in found)
    distance, rise = length - segment.radius, dot(outward, cylinder.axis)
    cosine = dot(segment.axis, cylinder.axis)

    height, half = dot(segment.centre - cylinder.centre, cylinder.axis), segment.half_length
    is_beside = (abs(rise) < _FLAT) & (abs(height) < cylinder.half_length + half)
    on_side = _are_parallel(segment, cylinder, end) & is_beside
    place = clip((end * cylinder.half_length - height) * jnp.sign(cosine), -half, half)
    at_end = segment.centre + segment.axis * place[:, None]
    distance += jnp.where(on_side, dot(at_end - nearest, outward), 0)
    point = jnp.where(on_side[:, None], at_end, nearest)
    point -= outward * (segment.radius + distance / 2)[:, None]

    # The line is on the capsule's surface, grown by half the margin.
    up = jnp.where(rise[:, None] < 0, -cylinder.axis, cylinder.axis)
    line = segment._replace(centre=segment.centre - up * (segment.radius + margin / 2)[:, None])
    ends, is_over = chord_on_cap(line, cylinder, rotation)
    gaps = dot(ends - cylinder.centre, up) - cylinder.half_length + margin / 2
    is_level = (end != 0) & (abs(cosine) < _FLAT) & (abs(rise) > _FACING)
    on_cap = is_level & is_over & (gaps.min(0) <= margin)
    gap, at_end = (
        jnp.where(end > 0, gaps[0], gaps[1]),
        jnp.where(end[:, None] > 0, ends[0], ends[1]),
    )
    return _gaps(
        jnp.where(on_cap, gap, distance),
        jnp.where(on_cap[:, None], at_end + up * (margin - gap)[:, None] / 2, point),
        -jnp.where(on_cap[:, None], up, outward),
        jnp.where(on_side, 0.5, on_cap | (end >= 0)),
    )
