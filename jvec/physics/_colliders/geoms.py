"""What a collider takes and gives."""

from typing import Any, NamedTuple

from jax import Array

from jvec.physics._spatial import apply


class Geom(NamedTuple):
    centre: Array  # [3]
    rotation: Array  # [3, 3]
    size: Array  # [3], as in MuJoCo. A sphere is a capsule of length 0

    @property
    def axis(self) -> Array:
        return self.rotation[..., 2]

    @property
    def radius(self) -> Array:
        return self.size[..., 0]

    @property
    def half_length(self) -> Array:
        return self.size[..., 1]

    def to_local(self, point: Array) -> Array:
        return apply(self.rotation.T, point - self.centre)

    def to_world(self, gaps: "Gaps") -> "Gaps":
        point, normal = (apply(self.rotation, x) for x in (gaps.point, gaps.normal))
        return gaps._replace(point=self.centre + point, normal=normal)


class Gaps(NamedTuple):
    """`[slot, ...]` of each. A field that is the same in every slot may lack that axis."""

    distance: Array  # m; negative where the geoms overlap
    point: Array  # midway between the surfaces
    normal: Array  # from the first geom to the second
    share: Any = 1.0  # of a contact's full stiffness; 0 for a slot that is not needed
    tangent: Array | None = None  # of any length; where it is zero, MuJoCo's usual one is taken
