"""The table of colliders. Each finds the contacts of one pair of geoms, in a fixed number of slots.

To add a pair of shapes, write `(first, second, margin) -> Gaps` and give it a row in `COLLIDERS`.
"""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from jvec.physics._colliders import boxes, capsules, cylinders, height_fields, planes
from jvec.physics._colliders.geoms import Gaps, Geom
from jvec.physics._description import (
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    HFIELD,
    PLANE,
    SPHERE,
    Description,
)


class Collider(NamedTuple):
    collide: Callable[[Geom, Geom, Array], Gaps]
    most_contacts: int


COLLIDERS = {
    (PLANE, SPHERE): Collider(planes.sphere, 1),
    (PLANE, CAPSULE): Collider(planes.capsule, 2),
    (PLANE, ELLIPSOID): Collider(planes.ellipsoid, 1),
    (PLANE, CYLINDER): Collider(planes.cylinder, 4),
    (PLANE, BOX): Collider(planes.box, 4),
    (SPHERE, SPHERE): Collider(capsules.two_capsules, 1),
    (SPHERE, CAPSULE): Collider(capsules.two_capsules, 1),
    (SPHERE, CYLINDER): Collider(cylinders.capsule_and_cylinder, 1),
    (SPHERE, BOX): Collider(boxes.sphere_and_box, 1),
    (CAPSULE, CAPSULE): Collider(capsules.two_capsules, 2),
    (CAPSULE, CYLINDER): Collider(cylinders.capsule_and_cylinder, 2),
    (CAPSULE, BOX): Collider(boxes.capsule_and_box, 2),
    (BOX, BOX): Collider(boxes.two_boxes, 8),
}
SHAPES = {*COLLIDERS, (HFIELD, SPHERE)}
"""The pairs of types that `collider_for` takes."""


def collider_for(d: Description, first: int, second: int) -> Collider:
    """A height field has a collider of its own, which holds its heights."""
    if d.geom_type[first] == HFIELD:
        return Collider(height_fields.HeightField.of(d, first), 6)  # triangles around a vertex
    return COLLIDERS[d.geom_type[first], d.geom_type[second]]
