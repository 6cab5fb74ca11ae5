"""The nearest points of a segment and a cylinder, which have no closed form."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jvec.extend import vary_like
from jvec.physics._spatial import clip, cross, dot, normalize, pick

_X = np.array([1, 0, 0], np.float32)
_SAMPLES = 16  # of a quarter turn, before bisection
_CAP_SIDES = 16  # MuJoCo takes a cap for such a polygon


class Shapes(NamedTuple):
    """`[pair]` of each: all within `radius` of a segment, or else a cylinder around it."""

    centre: Array
    axis: Array
    radius: np.ndarray
    half_length: np.ndarray

    def some(self, index: np.ndarray) -> "Shapes":
        centre, axis = pick(self.centre, index), pick(self.axis, index)
        return Shapes(centre, axis, self.radius[index], self.half_length[index])


def nearest_to_cylinder(segment: Shapes, cylinder: Shapes) -> tuple[Array, Array, Array]:
    """The segment's nearest point, the way out of the cylinder, and the signed distance.

    A segment that enters the cylinder is first moved out by the shortest way. Outside, the distance
    is convex along the segment.
    """
    way, clearance = _shortest_way_out(segment, cylinder)
    moved = jnp.where(clearance < 0, segment.radius - clearance, 0)

    def at(place: Array) -> Array:
        return segment.centre + way * moved[:, None] + segment.axis * place[:, None]

    def slope(place: Array) -> Array:
        return dot(_outside(cylinder, at(place))[0], segment.axis)

    end = jnp.asarray(segment.half_length)
    nearest = at(_zero_of(slope, -end, end))
    outward, distance = _outside(cylinder, nearest)
    return nearest - way * moved[:, None], outward, distance - moved


def chord_on_cap(line: Shapes, cylinder: Shapes, rotation: Array) -> tuple[Array, Array]:
    """`[2, pair, 3]`: the ends of the part of a segment over the cap. Also whether there is one."""
    angles = 2 * np.pi / _CAP_SIDES * (np.arange(_CAP_SIDES)[:, None] + 0.5)

    def towards_sides(vector: Array) -> Array:
        x, y = dot(vector, rotation[..., 0]), dot(vector, rotation[..., 1])
        return np.cos(angles) * x + np.sin(angles) * y

    inradius = cylinder.radius * np.cos(np.pi / _CAP_SIDES)
    room, rate = inradius - towards_sides(line.centre - cylinder.centre), towards_sides(line.axis)
    reach = room / jnp.where(abs(rate) > 1e-9, rate, 1e-9)
    low = jnp.where(rate < -1e-9, reach, -np.inf).max(0).clip(min=-line.half_length)
    high = jnp.where(rate < -1e-9, np.inf, reach).min(0).clip(max=line.half_length)
    return line.centre + line.axis * jnp.stack([low, high])[..., None], low <= high


def _outside(cylinder: Shapes, point: Array) -> tuple[Array, Array]:
    """The way out of the cylinder, and the distance from it, which is 0 inside."""
    apart = point - cylinder.centre
    height = dot(apart, cylinder.axis)[..., None]
    radial, radius = normalize(apart - cylinder.axis * height, _X)
    side = jnp.maximum(radius - cylinder.radius, 0)[..., None]
    half = cylinder.half_length[:, None]
    return normalize(radial * side + cylinder.axis * (height - clip(height, -half, half)), radial)


def _shortest_way_out(segment: Shapes, cylinder: Shapes) -> tuple[Array, Array]:
    """The direction along which the two are farthest apart or overlap least, and that distance."""
    apart = segment.centre - cylinder.centre
    reach = segment.axis * segment.half_length[:, None]
    ends = segment.centre + jnp.stack([reach, -reach])
    axial = jnp.where(dot(apart, cylinder.axis)[:, None] < 0, -cylinder.axis, cylinder.axis)
    level = ends - axial * dot(ends - cylinder.centre, axial)[..., None]
    others = jnp.stack([axial, _way_across(segment, cylinder)])
    ways = jnp.concatenate([_outside(cylinder, jnp.concatenate([ends, level]))[0], others])

    _, sine = normalize(cross(ways, cylinder.axis), _X)
    extent = cylinder.half_length * abs(dot(ways, cylinder.axis)) + cylinder.radius * sine
    clearances = dot(ways, apart) - abs(dot(ways, reach)) - extent
    is_best = np.arange(len(ways))[:, None] == clearances.argmax(0)
    return jnp.where(is_best[..., None], ways, 0).sum(0), clearances.max(0)


def _way_across(segment: Shapes, cylinder: Shapes) -> Array:
    """The best way at right angles to the segment, along which each rim looks like an ellipse."""
    apart = segment.centre - cylinder.centre
    radial, _ = normalize(apart - segment.axis * dot(apart, segment.axis)[:, None], _X)
    wide, sine = normalize(cross(cylinder.axis, segment.axis), radial)
    axes = jnp.stack([wide, cross(segment.axis, wide)])
    axes = jnp.where(dot(axes, apart)[..., None] < 0, -axes, axes)
    x, y = dot(axes[0], apart), dot(axes[1], apart) - cylinder.half_length * sine
    major, minor = cylinder.radius**2, (cylinder.radius * dot(cylinder.axis, segment.axis)) ** 2

    def ellipse(angle: Array) -> tuple[Array, Array, Array]:
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        return cos, sin, jnp.sqrt(major * cos**2 + minor * sin**2 + 1e-30)

    def fall(angle: Array) -> Array:
        cos, sin, extent = ellipse(angle)
        return x * sin - y * cos - (major - minor) * sin * cos / extent

    spacing = np.pi / 2 / _SAMPLES
    cos, sin, extent = ellipse(spacing * jnp.arange(_SAMPLES + 1.0)[:, None])
    best = spacing * (x * cos + y * sin - extent).argmax(0)
    angle = _zero_of(fall, jnp.maximum(best - spacing, 0), jnp.minimum(best + spacing, np.pi / 2))
    return jnp.cos(angle)[:, None] * axes[0] + jnp.sin(angle)[:, None] * axes[1]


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
