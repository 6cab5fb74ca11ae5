"""Where rays meet shapes, in NumPy. Each shape is in its own frame, with its axis along z.

`start` and the unit `direction` are `[ray, 3]`. A distance is infinite or NaN for a miss.
"""

import numpy as np

from jvec.physics._description import BOX, CAPSULE, CYLINDER, SPHERE

Hits = tuple[np.ndarray, np.ndarray]  # distances, and normals of any length

_ACROSS, _ALONG = np.array([[1, 1, 0], [0, 0, 1]], np.float32)


def half_extents(kind: int, size: np.ndarray) -> np.ndarray:
    """Of the box around a shape."""
    radius, half = size[:2]
    lengths = {SPHERE: radius, CAPSULE: radius + half, CYLINDER: half}
    return np.array([radius, radius, lengths[kind]]) if kind in lengths else size


def intersect(kind: int, size: np.ndarray, start: np.ndarray, direction: np.ndarray) -> Hits:
    extents = half_extents(kind, size).astype(np.float32)
    with np.errstate(all="ignore"):
        if kind == BOX:
            return _box(extents, start, direction)
        if kind == CYLINDER:
            return _cylinder(extents, start, direction)
        if kind == CAPSULE:
            return _capsule(float(size[0]), float(size[1]), start, direction)
        distance, _ = _unit_ball(start / extents, direction / extents)
        return distance, (start + distance[:, None] * direction) / extents**2


def _unit_ball(start: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each ray enters and leaves."""
    a, b, c = (np.vecdot(*x) for x in ((direction,) * 2, (start, direction), (start,) * 2))
    reach = np.sqrt(b * b - a * (c - 1))
    return (-b - reach) / a, (-b + reach) / a


def _slabs(extents: np.ndarray, start: np.ndarray, direction: np.ndarray) -> Hits:
    """`[ray, 3]`: where each ray enters and leaves the space between each pair of faces."""
    middle, reach = -start / direction, extents / abs(direction)
    return middle - reach, middle + reach


def _box(extents: np.ndarray, start: np.ndarray, direction: np.ndarray) -> Hits:
    enters, leaves = _slabs(extents, start, direction)
    distance = enters.max(1)
    normal = -direction * (enters == distance[:, None])
    return np.where(distance <= leaves.min(1), distance, np.inf), normal


def _cylinder(extents: np.ndarray, start: np.ndarray, direction: np.ndarray) -> Hits:
    side, side_exit = _unit_ball(start * _ACROSS / extents, direction * _ACROSS / extents)
    cap, cap_exit = (x[:, 2] for x in _slabs(extents, start, direction))
    distance = np.maximum(side, cap)
    outward = (start + distance[:, None] * direction) * _ACROSS
    normal = np.where((side > cap)[:, None], outward, -direction * _ALONG)
    return np.where(distance <= np.minimum(side_exit, cap_exit), distance, np.inf), normal


def _capsule(radius: float, half: float, start: np.ndarray, direction: np.ndarray) -> Hits:
    """A ray meets the ball on the axis that is level with where it meets the endless tube."""
    tube, _ = _unit_ball(start * _ACROSS / radius, direction * _ACROSS / radius)
    start = start - _ALONG * np.clip(start[:, 2] + tube * direction[:, 2], -half, half)[:, None]
    distance, _ = _unit_ball(start / radius, direction / radius)
    return distance, start + distance[:, None] * direction
