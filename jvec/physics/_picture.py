"""Pictures by casting rays on the host, with no OpenGL."""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import numpy as np
from PIL import Image

from jvec.extend import as_count
from jvec.physics._description import HFIELD, SPHERE, Description
from jvec.physics._kinematics import pose_of
from jvec.physics._model import Model
from jvec.physics._pipeline import as_vector
from jvec.physics._rays import half_extents, intersect
from jvec.physics._tree import tree_of

_FINE = 2  # rays along each side of a pixel
_SPREAD = 0.36  # the tangent of half the angle of view
_TILE = 0.5  # m
_SUN = np.array([-0.3, -0.4, 0.866], np.float32)  # towards it
_SKY = np.array([0.9, 0.94, 0.98], np.float32)
_TILES = np.array([[0.86, 0.88, 0.9], [0.7, 0.74, 0.79]], np.float32)
_MARKER = (0.85, 0.25, 0.2, 1)
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


class _Shapes(NamedTuple):
    """`[shape, ...]` of each. Positions are relative to the camera."""

    kinds: np.ndarray
    sizes: np.ndarray
    colours: np.ndarray
    positions: np.ndarray
    rotations: np.ndarray

    def with_balls(self, centres: np.ndarray, radii: np.ndarray) -> "_Shapes":
        balls: Any = SPHERE, radii[:, None], _MARKER, centres, np.eye(3)
        return _Shapes._make(
            np.concatenate(
                [old, np.broadcast_to(new, (len(radii), *old.shape[1:]))], dtype=old.dtype
            )
            for old, new in zip(self, balls, strict=True)
        )


class _Camera(NamedTuple):
    axes: np.ndarray  # [3, 3]: right, down and ahead. Points are relative to the camera
    rays: np.ndarray  # [row, column, 3]

    def window(self, points: np.ndarray) -> tuple[slice, ...]:
        """The rays that can meet the hull of the points."""
        seen, side = points @ self.axes.T, len(self.rays)
        if seen[:, 2].min() < 1e-3:
            return np.s_[:, :]
        pixels = ((seen[:, 1::-1] / seen[:, 2:] / _SPREAD + 1) * side / 2).clip(0, side)
        return tuple(slice(int(x.min()), int(x.max()) + 1) for x in pixels.T)


def render(
    model: Model,
    qpos: Any,
    *,
    distance: float = 4,
    azimuth: float = 90,
    elevation: float = 12,
    height: float | None = None,
    lookat: Any = None,
    size: int = 256,
    markers: Any = (),
) -> np.ndarray:
    """Draw shaded bodies and their shadows on a chequered ground, as uint8 `[size, size, 3]`.

    The camera follows the bodies' centre of mass, at a fixed `height` if one is given, or else
    stays on the point `lookat`. It is `distance` metres away, `elevation` degrees up, and faces
    `azimuth` degrees anticlockwise from the x axis. Each of the `markers`, an x, y, z and radius,
    is drawn as a red ball.
    """
    d, side = model.description, _FINE * as_count("size", size, maximum=2048)
    placed = _place(d, as_vector("qpos", qpos, (model.nq,)))
    origin, centre, positions, rotations = map(np.asarray, placed)
    colours = np.tile(_SKY, (side, side, 1))
    if abs(np.append(positions, origin)).max() < 1e10:  # a diverged world shows only the sky
        target = centre if lookat is None else np.subtract(lookat, origin)
        if height is not None:
            target = np.append(target[:2], height - origin[2])
        camera = _aim(azimuth, elevation, side)
        eye = target - distance * camera.axes[2]
        positions, rotations = (x.astype(np.float32) for x in (positions - eye, rotations))
        shapes = _Shapes(d.geom_type, d.geom_size, d.geom_rgba, positions, rotations)
        balls = np.array(markers, float).reshape(len(markers), 4)
        _draw(
            shapes.with_balls(balls[:, :3] - origin - eye, balls[:, 3]), camera, colours, distance
        )
    picture = Image.fromarray((255 * colours.clip(0, 1)).astype(np.uint8))
    return np.array(picture.reduce(_FINE))


@functools.partial(jax.jit, static_argnums=0)
def _place(d: Description, qpos: jax.Array) -> tuple[jax.Array, ...]:
    mocap = d.body_pos[d.body_is_mocap], d.body_quat[d.body_is_mocap]
    pose, tree = pose_of(d, qpos, *map(jax.numpy.asarray, mocap)), tree_of(d)
    mass = d.body_mass * tree.moves.any(1)
    centre = mass / mass.sum() @ pose.positions(tree.inertias)
    return pose.origin, centre, pose.positions(tree.geoms), pose.rotations(tree.geoms)


@functools.lru_cache(4)
def _aim(azimuth: float, elevation: float, side: int) -> _Camera:
    turn, tilt = np.radians([azimuth, elevation])
    right = np.array([np.sin(turn), -np.cos(turn), 0])
    ahead = np.array([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), -np.sin(tilt)])
    axes = np.stack([right, np.cross(ahead, right), ahead])
    offsets = ((np.arange(side) + 0.5) * 2 / side - 1) * _SPREAD
    rays = ahead + offsets[:, None] * right + offsets[:, None, None] * axes[1]
    return _Camera(axes, (rays / np.linalg.norm(rays, axis=-1, keepdims=True)).astype(np.float32))


def _draw(shapes: _Shapes, camera: _Camera, colours: np.ndarray, distance: float) -> None:
    kinds, sizes, rgba, positions, rotations = shapes
    solids = np.flatnonzero((kinds > HFIELD) & (rgba[:, 3] > 0)).tolist()
    depths = np.full(colours.shape[:2], np.inf, np.float32)

    def corners(geom: int) -> np.ndarray:
        extents = half_extents(kinds[geom], sizes[geom])
        return positions[geom] + _CORNERS * extents @ rotations[geom].T

    def cast(geom: int, starts: np.ndarray, directions: np.ndarray) -> Any:
        local = ((starts - positions[geom]) @ rotations[geom], directions @ rotations[geom])
        return intersect(kinds[geom], sizes[geom], *np.broadcast_arrays(*local))

    for plane in np.flatnonzero(
        (kinds <= HFIELD) & (rgba[:, 3] > 0)
    ):  # a height field is drawn level
        normal, rays = rotations[plane][:, 2], camera.rays
        with np.errstate(all="ignore"):
            reach = positions[plane] @ normal / (rays @ normal)
        is_seen = (reach > 0) & (reach < np.minimum(depths, 100 * distance))
        points = np.where(is_seen, reach, 0)[..., None] * rays
        is_shaded = np.zeros_like(is_seen)
        for geom in solids:
            box = corners(geom)
            drop = (box - positions[plane]) @ normal / max(_SUN @ normal, 0.1)
            window = camera.window(box - drop[:, None] * _SUN)
            gaps = cast(geom, points[window].reshape(-1, 3), _SUN)[0]
            is_shaded[window] |= ((gaps > 0) & (gaps < np.inf)).reshape(is_shaded[window].shape)
        ground = _chequer((points[is_seen] - positions[plane]) @ rotations[plane], distance)
        haze = (1 - np.exp(-((reach[is_seen] / (5 * distance)) ** 2)))[:, None]
        colours[is_seen] = ground * (1 - 0.3 * is_shaded[is_seen, None]) * (1 - haze) + _SKY * haze
        depths[is_seen] = reach[is_seen]

    for geom in solids:
        window = camera.window(corners(geom))
        rays = camera.rays[window].reshape(-1, 3)
        reach, normals = cast(geom, np.zeros(3, np.float32), rays)
        is_seen = (reach > 0) & (reach < depths[window].ravel())
        where = is_seen.reshape(depths[window].shape)
        normals = normals[is_seen] @ rotations[geom].T
        colours[window][where] = _shade(rgba[geom, :3], normals, rays[is_seen])
        depths[window][where] = reach[is_seen]


def _chequer(points: np.ndarray, distance: float) -> np.ndarray:
    cells = np.floor(points[:, :2] / (_TILE if distance > 2.5 else _TILE / 4))
    return _TILES[cells.sum(1).astype(int) % 2]


def _shade(colour: np.ndarray, normals: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Lit by the sun and from the camera, with a highlight."""
    normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    sun, facing = normals @ _SUN, -np.vecdot(normals, rays)
    highlight = (2 * sun * facing + rays @ _SUN).clip(0) ** 24
    return colour * (0.3 + 0.5 * sun.clip(0) + 0.4 * facing)[:, None] + 0.3 * highlight[:, None]
