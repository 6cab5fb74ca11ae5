"""Spheres and capsules against a cylinder. Their nearest points have no closed form."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jvec.extend import vary_like
from jvec.physics._colliders.capsules import ENDS, are_parallel
from jvec.physics._colliders.geoms import Gaps, Geom
from jvec.physics._spatial import chosen, clip, cross, dot, is_least, normalize

_X = np.array([1, 0, 0], np.float32)
_SAMPLES = 16  # of a quarter turn, before bisection
_CAP_SIDES = 16  # MuJoCo takes a cap for such a polygon
_FLAT = 0.0888  # the sine of the angle within which a capsule lies on a cap, as in MuJoCo
_FACING = 0.996  # the cosine of the angle within which its normal must then be the cap's


def capsule_and_cylinder(capsule: Geom, cylinder: Geom, margin: Array) -> Gaps:
    """A capsule that lies on a cap, or along the side, touches at both ends of that line.

    On the side MuJoCo has one contact, on which a capsule rocks. Two of half the stiffness carry
    it at the same depth.
    """
    nearest, outward, length = _nearest(capsule, cylinder)
    rise, cosine = dot(outward, cylinder.axis), dot(capsule.axis, cylinder.axis)

    height, half = dot(capsule.centre - cylinder.centre, cylinder.axis), capsule.half_length
    is_beside = (abs(rise) < _FLAT) & (abs(height) < cylinder.half_length + half)
    on_side = are_parallel(capsule, cylinder) & is_beside
    place = clip((ENDS * cylinder.half_length - height) * jnp.sign(cosine), -half, half)
    point = jnp.where(on_side, capsule.centre + capsule.axis * place[:, None], nearest)
    distance = length - capsule.radius + dot(point - nearest, outward)
    point -= outward * (capsule.radius + distance / 2)[:, None]

    # The line is on the capsule's surface, grown by half the margin.
    up = jnp.where(rise < 0, -cylinder.axis, cylinder.axis)
    line = capsule._replace(centre=capsule.centre - up * (capsule.radius + margin / 2))
    ends, is_over = _chord_on_cap(line, cylinder)
    gaps = dot(ends - cylinder.centre, up) - cylinder.half_length + margin / 2
    is_level = (half > 0) & (abs(cosine) < _FLAT) & (abs(rise) > _FACING)
    on_cap = is_level & is_over & (gaps.min() <= margin)
    return Gaps(
        jnp.where(on_cap, gaps, distance),
        jnp.where(on_cap, ends + up * (margin - gaps)[:, None] / 2, point),
        -jnp.where(on_cap, up, outward),
        jnp.where(on_side, 0.5, on_cap | (ENDS > 0)),
    )


def _nearest(segment: Geom, cylinder: Geom) -> tuple[Array, Array, Array]:
    """The segment's nearest point, the way out of the cylinder, and the signed distance.

    A segment that enters the cylinder is first moved out by the shortest way. Outside, the distance
    is convex along the segment.
    """
    way, clearance = _shortest_way_out(segment, cylinder)
    moved = jnp.where(clearance < 0, segment.radius - clearance, 0)

    def at(place: Array) -> Array:
        return segment.centre + way * moved + segment.axis * place

    def slope(place: Array) -> Array:
        return dot(_outside(cylinder, at(place))[0], segment.axis)

    nearest = at(_zero_of(slope, -segment.half_length, segment.half_length))
    outward, distance = _outside(cylinder, nearest)
    return nearest - way * moved, outward, distance - moved


def _chord_on_cap(line: Geom, cylinder: Geom) -> tuple[Array, Array]:
    """`[2, 3]`: the ends of the part of a segment over the cap. Also whether there is one."""
    angles = 2 * np.pi / _CAP_SIDES * (np.arange(_CAP_SIDES) + 0.5)

    def towards_sides(vector: Array) -> Array:
        x, y = dot(vector, cylinder.rotation[:, 0]), dot(vector, cylinder.rotation[:, 1])
        return np.cos(angles) * x + np.sin(angles) * y

    inradius = cylinder.radius * np.cos(np.pi / _CAP_SIDES)
    room, rate = inradius - towards_sides(line.centre - cylinder.centre), towards_sides(line.axis)
    reach = room / jnp.where(abs(rate) > 1e-9, rate, 1e-9)
    low = jnp.where(rate < -1e-9, reach, -np.inf).max().clip(min=-line.half_length)
    high = jnp.where(rate < -1e-9, np.inf, reach).min().clip(max=line.half_length)
    return line.centre + line.axis * jnp.stack([low, high])[:, None], low <= high


def _outside(cylinder: Geom, point: Array) -> tuple[Array, Array]:
    """The way out of the cylinder, and the distance from it, which is 0 inside."""
    apart, half = point - cylinder.centre, cylinder.half_length
    height = dot(apart, cylinder.axis)[..., None]
    radial, radius = normalize(apart - cylinder.axis * height, _X)
    side = jnp.maximum(radius - cylinder.radius, 0)[..., None]
    return normalize(radial * side + cylinder.axis * (height - clip(height, -half, half)), radial)


def _shortest_way_out(segment: Geom, cylinder: Geom) -> tuple[Array, Array]:
    """The direction along which the two are farthest apart or overlap least, and that distance."""
    apart, reach = segment.centre - cylinder.centre, segment.axis * segment.half_length
    ends = segment.centre + jnp.stack([reach, -reach])
    axial = jnp.where(dot(apart, cylinder.axis) < 0, -cylinder.axis, cylinder.axis)
    level = ends - axial * dot(ends - cylinder.centre, axial)[:, None]
    others = jnp.stack([axial, _way_across(segment, cylinder)])
    ways = jnp.concatenate([_outside(cylinder, jnp.concatenate([ends, level]))[0], others])

    _, sine = normalize(cross(ways, cylinder.axis[None]), _X)
    extent = cylinder.half_length * abs(dot(ways, cylinder.axis)) + cylinder.radius * sine
    clearances = dot(ways, apart) - abs(dot(ways, reach)) - extent
    return chosen(is_least(-clearances), ways), clearances.max()


def _way_across(segment: Geom, cylinder: Geom) -> Array:
    """The best way at right angles to the segment, along which each rim looks like an ellipse."""
    apart = segment.centre - cylinder.centre
    radial, _ = normalize(apart - segment.axis * dot(apart, segment.axis), _X)
    wide, sine = normalize(cross(cylinder.axis, segment.axis), radial)
    axes = jnp.stack([wide, cross(segment.axis, wide)])
    axes = jnp.where(dot(axes, apart)[:, None] < 0, -axes, axes)
    x, y = dot(axes[0], apart), dot(axes[1], apart) - cylinder.half_length * sine
    major, minor = cylinder.radius**2, (cylinder.radius * dot(cylinder.axis, segment.axis)) ** 2

    def ellipse(angle: Array) -> tuple[Array, Array, Array]:
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        return cos, sin, jnp.sqrt(major * cos**2 + minor * sin**2 + 1e-30)

    def fall(angle: Array) -> Array:
        cos, sin, extent = ellipse(angle)
        return x * sin - y * cos - (major - minor) * sin * cos / extent

    spacing = np.pi / 2 / _SAMPLES
    cos, sin, extent = ellipse(spacing * jnp.arange(_SAMPLES + 1.0))
    best = spacing * (x * cos + y * sin - extent).argmax()
    angle = _zero_of(fall, jnp.maximum(best - spacing, 0), jnp.minimum(best + spacing, np.pi / 2))
    return jnp.cos(angle) * axes[0] + jnp.sin(angle) * axes[1]


def _zero_of(rising: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """By bisection, or else a bound. A secant then doubles the digits, and has the derivative."""

    def halve(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bracket[0] + bracket[1]) / 2
        is_past = rising(middle) > 0
        return jnp.where(is_past, bracket[0], middle), jnp.where(is_past, middle, bracket[1])

    start = vary_like((low, high), rising(low))
    low, high = lax.fori_loop(0, jnp.finfo(low.dtype).nmant // 2, halve, start)
    at_low = rising(low)
    rise = rising(high) - at_low
    return clip(low - at_low * (high - low) / jnp.where(rise > 1e-14, rise, 1e-14), low, high)
