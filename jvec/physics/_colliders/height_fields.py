"""Spheres against a height field. As in MuJoCo, each triangle may have a contact of its own."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._colliders.geoms import Gaps, Geom
from jvec.physics._description import Description, Tables
from jvec.physics._spatial import chosen, clip, cross, dot, is_least, look_up, normalize

MOST_CELLS = 4  # along each axis, that a sphere may reach at once
_TRIANGLES = np.array([[[0, 0], [1, 1], [0, 1]], [[0, 0], [1, 0], [1, 1]]])  # anticlockwise
# Each triangle's corners, and then the far corner of its neighbour across each side.
_CORNERS = np.hstack(
    [_TRIANGLES, _TRIANGLES + np.roll(_TRIANGLES, -1, 1) - np.roll(_TRIANGLES, 1, 1)]
)
_MOST_DEEPENING = 7  # MuJoCo drops a contact whose plane the sphere enters so many times deeper


@dataclasses.dataclass(frozen=True, eq=False)
class HeightField(Tables):
    heights: np.ndarray  # [y, x], in m
    size: np.ndarray  # half its sides, its greatest height, and the depth of its base
    reach: float  # the radius of the largest sphere

    @staticmethod
    @functools.lru_cache(64)
    def of(d: Description, geom: int) -> "HeightField":
        (own,), ends = np.flatnonzero(d.hfield_geom == geom), np.cumsum(d.hfield_shape.prod(1))
        heights = np.split(d.hfield_data, ends)[own].reshape(d.hfield_shape[own])
        pairs = np.concatenate([d.pairs, d.pair_geoms])
        reach = d.geom_size[pairs[pairs[:, 0] == geom, 1], 0].max(initial=0)
        return HeightField(heights * d.hfield_size[own, 2], d.hfield_size[own], reach)

    @property
    def cells(self) -> np.ndarray:
        """Along x and y."""
        return np.array(self.heights.shape[::-1]) - 1

    @property
    def window(self) -> np.ndarray:
        """The cells that a sphere may reach at once."""
        spanned = np.ceil(self.reach * self.cells / self.size[:2]).astype(int) + 1
        return np.minimum(spanned, self.cells)

    def __call__(self, field: Geom, sphere: Geom, margin: Array) -> Gaps:
        centre, spacing = field.to_local(sphere.centre), 2 * self.size[:2] / self.cells
        first = jnp.floor((centre[:2] - self.reach + self.size[:2]) / spacing)
        first = jnp.where(first > 0, jnp.minimum(first, self.cells - self.window), 0)
        cells = np.array(list(itertools.product(*map(range, self.window))))
        places = first + (cells[:, None, None] + _CORNERS).reshape(-1, 6, 2)
        on_grid = clip(places, 0, self.cells)
        x, y = jnp.unstack(on_grid.astype(jnp.int32), axis=-1)
        heights = look_up(self.heights.ravel(), y * self.heights.shape[1] + x)
        points = jnp.concatenate([places * spacing - self.size[:2], heights[..., None]], -1)
        has_neighbour = (places == on_grid).all(-1)[:, 3:]
        gaps, is_ridge = jax.vmap(_on_a_triangle, (0, 0, None))(
            points - centre, has_neighbour, sphere.radius
        )
        apart = gaps.normal[:, None] - gaps.normal
        is_same = is_ridge & (dot(apart, apart) < jnp.finfo(apart.dtype).eps)
        is_repeat = is_ridge & (is_same & np.tri(len(apart), k=-1, dtype=bool)).any(1)
        share = gaps.share & ~is_repeat & (centre[2] > -self.size[3] - sphere.radius)
        return field.to_world(Gaps(gaps.distance, centre + gaps.point, gaps.normal, share))


def _on_a_triangle(points: Array, has_neighbour: Array, radius: Array) -> tuple[Gaps, Array]:
    """For a sphere at the origin. Also whether it is on a ridge, which neighbours report too.

    On a ridge the normal points to the centre. At any other side that would be a bump which the
    ground does not have, so the normal is the triangle's.
    """
    corners, sides = points[:3], jnp.roll(points[:3], -1, 0) - points[:3]
    up, _ = normalize(cross(sides[0], sides[1]), 0)
    outward, height = cross(sides, up[None]), -dot(corners[0], up)

    def is_over(point: Array) -> Array:
        return (dot(point - corners, outward) <= 0).all()

    squares = dot(sides, sides)
    shares = clip(-dot(corners, sides) / squares, 0, 1)
    on_sides = corners + shares[:, None] * sides
    side = is_least(dot(on_sides, on_sides))
    away, length = normalize(-chosen(side, on_sides), up)
    is_under = (cross(corners, sides)[:, 2] >= 0).all()
    is_face = jnp.where(height < 0, is_under, is_over(jnp.zeros(3)))
    away, length = jnp.where(is_face, up, away), jnp.where(is_face, height, length)

    touched = side | jnp.roll(side & (shares == 0), -1) | jnp.roll(side & (shares == 1), 1)
    beyond = points[3:] - corners
    beyond -= sides * (dot(beyond, sides) / squares)[:, None]
    leans_over = has_neighbour & (dot(outward, away) > 0) & (dot(beyond, away) > 0)
    is_ridge = ~is_face & ~(touched & leans_over).any()

    deepest, depth = -radius * away, radius - length
    normal = jnp.where(is_ridge, away, up)
    distance = jnp.where(is_ridge, -depth, height + dot(deepest, up))
    is_flat = is_over(deepest) & (radius - height <= _MOST_DEEPENING * depth + 1e-5)
    share = is_face | ((depth > 0) & (is_ridge | is_flat))
    return Gaps(distance, deepest - normal * distance / 2, normal, share), is_ridge
