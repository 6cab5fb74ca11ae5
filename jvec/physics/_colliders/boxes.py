"""Spheres, capsules and boxes against a box. Each works in that box's frame."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._colliders.capsules import nearest_places
from jvec.physics._colliders.geoms import Gaps, Geom
from jvec.physics._spatial import apply, chosen, clip, compose, cross, dot, is_least, normalize

_FAR = 1e15
_AXES = np.eye(3, dtype=bool)
_SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])  # its corners, in order
# For each of a box's 12 edges: its axis, and its middle in units of the box's size.
_EDGE_AXES = _AXES.repeat(4, 0)
_EDGE_MIDDLES = np.array(
    [np.insert([a, b], axis, 0) for axis, b, a in itertools.product(range(3), (-1, 1), (-1, 1))]
)


def _signs(is_positive: Array) -> Array:
    return jnp.where(is_positive, 1.0, -1.0)


def _over(room: Array, rate: Array) -> Array:
    """`room / rate`, or far off if the rate is 0."""
    is_moving = abs(rate) > 1e-15
    return jnp.where(is_moving, room / jnp.where(is_moving, rate, 1), _FAR)


def _ball(centre: Array, radius: Array, size: Array) -> Gaps:
    """A centre that is inside leaves by the nearest face."""
    room = size - abs(centre)
    inward = is_least(room) * _signs(centre <= 0)
    normal, length = normalize(clip(centre, -size, size) - centre, inward)
    distance = jnp.where(length > 0, length, -room.min()) - radius
    return Gaps(distance, centre + normal * (radius + distance / 2), normal)


def _balls(centres: Array, radius: Array, box: Geom) -> Gaps:
    return box.to_world(jax.vmap(_ball, (0, None, None))(centres, radius, box.size))


def sphere_and_box(sphere: Geom, box: Geom, margin: Array) -> Gaps:
    return _balls(box.to_local(sphere.centre)[None], sphere.radius, box)


def capsule_and_box(capsule: Geom, box: Geom, margin: Array) -> Gaps:
    """Two balls on the axis, where MuJoCo puts them.

    The first is the nearest to the box. The second is as far from it as the capsule stays over the
    face or the edge that it lies along. Places on the axis run from -1 to 1. An axis that enters
    the box is first moved out by the shortest way.
    """
    size, centre = box.size, box.to_local(capsule.centre)
    reach = apply(box.rotation.T, capsule.axis) * capsule.half_length
    ways = jnp.concatenate([np.eye(3), normalize(cross(np.eye(3), reach[None]), np.eye(3))[0]])
    ways *= _signs(dot(ways, centre) >= 0)[:, None]
    overlaps = dot(abs(ways), size) + abs(dot(ways, reach)) - dot(ways, centre)
    moved = jnp.where(overlaps.min() >= 0, overlaps.min() + capsule.radius, 0)
    shift = chosen(is_least(overlaps), ways) * moved
    centre += shift
    at_ends = jax.vmap(_from_an_end, (None, None, None, 0))(
        centre, reach, size, np.array([-1.0, 1])
    )
    gap, place, *edge = jax.vmap(_to_an_edge, (None, None, None, 0, 0))(
        centre, reach, size, _EDGE_AXES, _EDGE_MIDDLES * size
    )
    end_gap, *from_end = chosen(is_least(at_ends[0]), at_ends)
    place, *edge = chosen(is_least(gap), (place, *edge))
    is_edge = gap.min() < end_gap * (1 - 4 * jnp.finfo(gap.dtype).eps) - 1e-15
    from_edge = place, *_past_an_edge(reach, size, place, *edge)
    first, travel, has_second = (
        jnp.where(is_edge, *x) for x in zip(from_edge, from_end, strict=True)
    )
    gaps = _balls(centre + jnp.stack([first, first + travel])[:, None] * reach, capsule.radius, box)
    shift = apply(box.rotation, shift)
    deeper = dot(gaps.normal, shift)
    point = gaps.point - shift + gaps.normal * deeper[:, None] / 2
    return Gaps(gaps.distance + deeper, point, gaps.normal, jnp.stack([True, has_second]))


def _from_an_end(centre: Array, reach: Array, size: Array, end: Any) -> tuple[Array, ...]:
    """Its squared distance from a face, itself, the way to the second ball, and if there is one."""
    point = centre + end * reach
    is_outside, beyond = abs(point) > size, point - clip(point, -size, size)
    exits = _over(jnp.stack([size - point, -size - point]), -end * reach)
    travel = jnp.where(~is_outside & (exits > 0), exits, 2).min().clip(max=2)
    gap = jnp.where(is_outside.sum() > 1, _FAR, dot(beyond, beyond))
    return gap, end, -end * travel, is_outside.any()


def _to_an_edge(
    centre: Array, reach: Array, size: Array, axis: Any, middle: Array
) -> tuple[Array, ...]:
    """The squared distance, the places on the capsule and the edge, and where that is on the box.

    The last is a sign for each axis. It is 0 along the edge, unless a corner is nearest.
    """
    edge, apart = axis * size, middle - centre
    (ee, er, ea), (rr, ra) = (
        (dot(edge, x) for x in (edge, reach, apart)),
        (dot(reach, x) for x in (reach, apart)),
    )
    determinant = ee * dot(reach * ~axis, reach)
    is_askew = determinant > 1e-15
    on_line = (er * ra - rr * ea) / jnp.where(is_askew, determinant, 1)
    unclamped = (ra + er * clip(on_line, -1, 1)) / rr
    place = clip(unclamped, -1, 1)
    again = jnp.where(abs(unclamped) > 1, (er * place - ea) / ee, on_line)
    corner = jnp.where(abs(again) > 1, jnp.sign(again), jnp.sign(on_line) * (abs(on_line) > 1))
    on_edge = clip(again, -1, 1)
    gap = apart + edge * on_edge - reach * place
    return (
        jnp.where(is_askew, dot(gap, gap), _FAR),
        place,
        on_edge,
        jnp.sign(middle) + axis * corner,
    )


def _past_an_edge(
    reach: Array, size: Array, place: Array, on_edge: Array, signs: Array
) -> tuple[Array, Array]:
    """The way from `place` to the second ball, and whether there is one."""
    heading, along = _signs(reach > 0), signs == 0
    inward = heading * signs < 0  # for each axis: whether going forward leads over the box
    spans, count = _over(2 * size, abs(reach)), inward.sum()

    # From a corner, it follows one edge, or else the face at right angles to that edge.
    way = _signs(count == 1)
    odd = inward == (count == 1)
    follows = dot(odd * reach, reach) > dot(reach, reach) / 2
    way = jnp.where(follows, way, -way)
    room = jnp.where(odd == follows, spans, _FAR).min()

    # From within an edge, it follows the face to which it is more nearly parallel.
    across = is_least(jnp.where(along, 1, -abs(reach)))
    edge_way = _signs((across & inward).any())
    left = (1 - edge_way * heading * on_edge) / 2
    edge_room = jnp.where(across, spans, jnp.where(along, spans * left, _FAR)).min()

    way, room = jnp.where(along.any(), edge_way, way), jnp.where(along.any(), edge_room, room)
    return way * jnp.minimum(1 - way * place, room), (count == 1) | ((count == 2) & ~along.any())


def two_boxes(a: Geom, b: Geom, margin: Array) -> Gaps:
    """By the axis of least overlap: a face's normal, or else one across two edges."""
    other = Geom(a.to_local(b.centre), compose(a.rotation.T, b.rotation), b.size)
    across, sines = normalize(cross(np.eye(3)[:, None], other.rotation.T[None]).reshape(9, 3), 0)
    axes = jnp.concatenate([np.eye(3), other.rotation.T, across])
    in_other = jnp.concatenate([other.rotation, np.eye(3), apply(other.rotation.T, across)])
    gaps = abs(dot(axes, other.centre)) - dot(abs(axes), a.size) - dot(abs(in_other), b.size)
    face_gaps, edge_gaps = (
        gaps[:6],
        jnp.where(sines**2 > jnp.finfo(sines.dtype).eps, gaps[6:], -_FAR),
    )
    face, edges = is_least(-face_gaps), is_least(-edge_gaps)
    face_gap, edge_gap, normal = face_gaps.max(), edge_gaps.max(), chosen(edges, across)

    # A face bears on several points, so as in MuJoCo it wins where the two are nearly the same.
    is_alike = abs(dot(normal, chosen(face, axes[:6]))) > 0.99
    lead = jnp.where(is_alike, 0.05 * abs(face_gap), 1e-6 * abs(edge_gap))
    is_edge = edge_gap > face_gap + lead + 4 * jnp.finfo(sines.dtype).eps * (a.size + b.size).max()
    on_edges = a.to_world(_crossed_edges(a.size, other, edges.reshape(3, 3), normal))

    is_first = face[:3].any()
    base, rider = (
        jax.tree.map(lambda *x: jnp.where(is_first, *x), *pair) for pair in ((a, b), (b, a))
    )
    on_face = _on_a_face(base, rider, face[:3] | face[3:])
    on_face = on_face._replace(normal=on_face.normal * _signs(is_first))
    on_edges = on_edges._replace(share=np.arange(len(on_face.distance)) == 0)
    found: Gaps = jax.tree.map(lambda *x: jnp.where(is_edge, *x), on_edges, on_face)
    return found._replace(share=found.share & (jnp.maximum(face_gap, edge_gap) <= margin))


def _crossed_edges(size: Array, other: Geom, which: Array, normal: Array) -> Gaps:
    """`which` is true for the two edges' axes."""
    own_axis, other_axis = which.any(1), which.any(0)
    normal *= _signs(dot(normal, other.centre) >= 0)
    corner = _signs(apply(other.rotation.T, normal) < 0) * other.size * ~other_axis
    middles = _signs(normal >= 0) * size * ~own_axis, other.centre + apply(other.rotation, corner)
    directions = own_axis.astype(normal.dtype), dot(other.rotation, other_axis)
    lengths = dot(size, own_axis), dot(other.size, other_axis)
    edges = [
        Geom(middle, direction[:, None].repeat(3, 1), length.repeat(3))
        for middle, direction, length in zip(middles, directions, lengths, strict=True)
    ]
    places = nearest_places(edges[0], edges[1])
    own, theirs = (x.centre + x.axis * place for x, place in zip(edges, places, strict=True))
    return Gaps(dot(theirs - own, normal), (own + theirs) / 2, normal)


def _with_axis_last(box: Geom, axis: Array) -> Geom:
    """The same box, with its axes renamed in a cycle."""

    def cycled(x: Array) -> Array:
        return jnp.where(axis[0], jnp.roll(x, -1, -1), jnp.where(axis[1], jnp.roll(x, 1, -1), x))

    return Geom(box.centre, cycled(box.rotation), cycled(box.size))


def _on_a_face(base: Geom, rider: Geom, axis: Array) -> Gaps:
    """The corners of the part of the rider's facing side that is over the base's face."""
    base = _with_axis_last(base, axis)
    base = base._replace(
        rotation=base.rotation * _signs(dot(rider.centre - base.centre, base.axis) >= 0)
    )
    rider = _with_axis_last(rider, is_least(-abs(apply(rider.rotation.T, base.axis))))
    arms = compose(base.rotation.T, rider.rotation) * rider.size
    middle = base.to_local(rider.centre) - arms[:, 2] * _signs(arms[2, 2] > 0)
    corners, half = middle + apply(arms[:, :2], _SQUARE), base.size[:2]
    # Boxes of one width have sides that are in line, but for rounding.
    slack = 256 * jnp.finfo(middle.dtype).eps * (base.size + rider.size).max()

    # Each side of the rider's face, from where it comes over the base's to where it leaves.
    sides = jnp.roll(corners, -1, 0) - corners
    rate = jnp.where(abs(sides[:, :2]) > 1e-15, sides[:, :2], 1e-15)
    limit = (half + slack) * jnp.sign(rate)
    enters = ((-limit - corners[:, :2]) / rate).max(1).clip(min=0)
    leaves = ((limit - corners[:, :2]) / rate).min(1).clip(max=1)
    is_over = enters <= leaves
    cuts = corners + jnp.where(is_over, jnp.stack([enters, leaves]), 0)[..., None] * sides

    # The base's corners that are under the rider's face.
    (ux, vx), (uy, vy) = arms[:2, :2]
    inverse = jnp.array([[vy, -vx], [-uy, ux]]) / (ux * vy - uy * vx)
    within = apply(inverse, _SQUARE * half - middle[:2])
    under = middle + apply(arms[:, :2], within)

    points = jnp.concatenate([*cuts, under])
    is_real = jnp.concatenate([is_over, is_over & (leaves < 1), (abs(within) < 1).all(1)])
    apart = points[:, None, :2] - points[:, :2]
    is_same = dot(apart, apart) < jnp.maximum(1e-14 * dot(half, half), (4 * slack) ** 2)
    is_real &= ~(is_same & is_real & np.tri(len(points), k=-1, dtype=bool)).any(1)
    distance = points[:, 2] - base.size[2]
    point = points - np.eye(3)[2] * (distance / 2)[:, None]
    return base.to_world(Gaps(distance, point, jnp.eye(3)[2], is_real))
