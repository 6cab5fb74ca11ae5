"""A model's numbers, under the names that MuJoCo's compiler gives them."""

import dataclasses
import functools
import hashlib
import json
from typing import Any

import numpy as np

FREE, BALL, SLIDE, HINGE = 0, 1, 2, 3  # jnt_type
PLANE, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX = 0, 2, 3, 4, 5, 6  # geom_type
EULER, RK4 = 0, 1  # integrator
_KINDS: dict[type, tuple[str, str]] = {
    float: ("iuf", "numbers"),
    int: ("iu", "integers"),
    bool: ("biu", "true and false"),
    str: ("U", "strings"),
}


class Tables:
    """Gives out its arrays as new views.

    JAX remembers the dtype that it chose for an array object, and fails when x64 then changes.
    """

    def __getattribute__(self, name: str) -> Any:
        value = object.__getattribute__(self, name)
        return value.view() if type(value) is np.ndarray else value


def rotation_matrices(quaternions: np.ndarray) -> np.ndarray:
    """SciPy has this too, but takes longer to import than a model takes to trace."""
    unit = quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)
    skew = np.cross(np.eye(3), unit[:, None, 1:])
    return np.eye(3) + 2 * (unit[:, :1, None] * skew + skew @ skew)


def _array(*shape: int | str, dtype: type = float) -> Any:
    """A field whose axes have these lengths. A name stands for a length that fields share."""
    return dataclasses.field(metadata={"shape": shape, "dtype": dtype})


def _as_array(name: str, value: Any, dtype: type) -> np.ndarray:
    kinds, wanted = _KINDS[dtype]
    try:
        array = np.array(value)
    except ValueError:
        raise ValueError(f"the rows of its {name} differ in length") from None
    if array.size and array.dtype.kind not in kinds:
        raise ValueError(f"its {name} must hold only {wanted}")
    return array.astype(dtype)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Description(Tables):
    """Constants of a compiled program. Descriptions with the same numbers are equal."""

    timestep: np.ndarray = _array()
    integrator: np.ndarray = _array(dtype=int)
    gravity: np.ndarray = _array(3)
    density: np.ndarray = _array()
    viscosity: np.ndarray = _array()
    wind: np.ndarray = _array(3)
    impratio: np.ndarray = _array()
    qpos0: np.ndarray = _array("nq")
    qpos_spring: np.ndarray = _array("nq")

    body_name: np.ndarray = _array("body", dtype=str)
    body_parentid: np.ndarray = _array("body", dtype=int)
    body_pos: np.ndarray = _array("body", 3)
    body_quat: np.ndarray = _array("body", 4)
    body_ipos: np.ndarray = _array("body", 3)
    body_iquat: np.ndarray = _array("body", 4)
    body_mass: np.ndarray = _array("body")
    body_inertia: np.ndarray = _array("body", 3)
    body_invweight0: np.ndarray = _array("body", 2)

    jnt_type: np.ndarray = _array("joint", dtype=int)
    jnt_bodyid: np.ndarray = _array("joint", dtype=int)
    jnt_qposadr: np.ndarray = _array("joint", dtype=int)
    jnt_dofadr: np.ndarray = _array("joint", dtype=int)
    jnt_pos: np.ndarray = _array("joint", 3)
    jnt_axis: np.ndarray = _array("joint", 3)
    jnt_stiffness: np.ndarray = _array("joint")
    jnt_limited: np.ndarray = _array("joint", dtype=bool)
    jnt_range: np.ndarray = _array("joint", 2)
    jnt_margin: np.ndarray = _array("joint")
    jnt_solref: np.ndarray = _array("joint", 2)
    jnt_solimp: np.ndarray = _array("joint", 5)

    dof_jntid: np.ndarray = _array("nv", dtype=int)
    dof_armature: np.ndarray = _array("nv")
    dof_damping: np.ndarray = _array("nv")
    dof_invweight0: np.ndarray = _array("nv")

    geom_type: np.ndarray = _array("geom", dtype=int)
    geom_bodyid: np.ndarray = _array("geom", dtype=int)
    geom_pos: np.ndarray = _array("geom", 3)
    geom_quat: np.ndarray = _array("geom", 4)
    geom_size: np.ndarray = _array("geom", 3)
    geom_rgba: np.ndarray = _array("geom", 4)
    geom_friction: np.ndarray = _array("geom", 3)
    geom_condim: np.ndarray = _array("geom", dtype=int)
    geom_priority: np.ndarray = _array("geom", dtype=int)
    geom_margin: np.ndarray = _array("geom")
    geom_solref: np.ndarray = _array("geom", 2)
    geom_solimp: np.ndarray = _array("geom", 5)
    pairs: np.ndarray = _array("pair", 2, dtype=int)  # geoms that can collide, by rising type

    site_bodyid: np.ndarray = _array("site", dtype=int)
    site_pos: np.ndarray = _array("site", 3)
    tendon_coefficients: np.ndarray = _array("tendon", "joint")

    actuator_trnid: np.ndarray = _array("nu", 2, dtype=int)
    actuator_gear: np.ndarray = _array("nu", 6)
    actuator_ctrllimited: np.ndarray = _array("nu", dtype=bool)
    actuator_ctrlrange: np.ndarray = _array("nu", 2)

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Description":
        """From arrays or nested lists, whose types and shapes are checked."""
        arrays: dict[str, np.ndarray] = {}
        lengths: dict[Any, int] = {}
        for field in dataclasses.fields(cls):
            if field.name not in values:
                raise ValueError(f"it has no {field.name}")
            array = _as_array(field.name, values[field.name], field.metadata["dtype"])
            axes = field.metadata["shape"]
            if axes and isinstance(axes[0], str) and array.ndim:
                lengths.setdefault(axes[0], len(array))
            shape = tuple(lengths.get(axis, axis) for axis in axes)
            if array.shape != shape and (array.size or 0 not in shape):
                raise ValueError(f"its {field.name} should have the shape {shape}: {array.shape}")
            arrays[field.name] = array.reshape(shape)
            arrays[field.name].flags.writeable = False
        return cls(**arrays)

    def as_lists(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name).tolist() for f in dataclasses.fields(self)}

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of all but the colours, which ignores how a machine rounds."""
        values = self.as_lists()
        for name in "geom_rgba", "body_invweight0", "dof_invweight0":  # the last two are derived
            del values[name]
        # Rounding chooses the principal axes of a round body, but not its inertia.
        axes = rotation_matrices(np.array(values.pop("body_iquat")))
        values["body_inertia"] = axes * self.body_inertia[:, None] @ axes.mT
        digest = hashlib.sha256(json.dumps(values.pop("body_name")).encode())
        for name, value in sorted(values.items()):
            digest.update(f"{name}{np.shape(value)}".encode())
            digest.update(
                (np.array(value, float).round(12).astype("<f4") + 0).tobytes()
            )  # -0 becomes 0
        return digest.hexdigest()[:16]

    @functools.cached_property
    def _text(self) -> str:
        return json.dumps(self.as_lists())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Description) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return f"Description({len(self.body_name)} bodies, {len(self.jnt_type)} joints)"
