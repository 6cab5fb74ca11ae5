"""A model's numbers, under the names that MuJoCo's compiler gives them."""

import dataclasses
import functools
import hashlib
import json
from typing import Any

import numpy as np

FREE, BALL, SLIDE, HINGE = 0, 1, 2, 3  # jnt_type
PLANE, HFIELD, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX = range(7)  # geom_type, site_type
EULER, RK4, IMPLICITFAST = 0, 1, 3  # integrator
NO_DYNAMICS, INTEGRATOR, FILTER, FILTEREXACT = range(4)  # actuator_dyntype
ON_JOINT, ON_TENDON = 0, 3  # actuator_trntype
CONNECT, WELD, JOINTS, TENDONS = range(4)  # eq_type
SOLREF, SOLIMP = (0.02, 1), (0.9, 0.95, 0.001, 0.5, 2)  # MuJoCo's defaults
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


def _added(*shape: int | str, default: Any = 0.0, is_switch: bool = True) -> Any:
    """A field that format 1 lacks. Unless it `is_switch`, it acts only where another says so."""
    dtype = type(default) if np.isscalar(default) else float
    metadata = {"shape": shape, "dtype": dtype, "default": default, "is_switch": is_switch}
    return dataclasses.field(metadata=metadata)


def _detail(*shape: int | str, default: Any = 0.0) -> Any:
    return _added(*shape, default=default, is_switch=False)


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
    is_elliptic: np.ndarray = _added(default=False)  # the cone of friction
    eulerdamp: np.ndarray = _added(default=True)  # MuJoCo's flags of these names
    refsafe: np.ndarray = _added(default=True)
    max_contacts: np.ndarray = _detail(default=0)  # 0 derives it from the model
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
    body_gravcomp: np.ndarray = _added("body")
    body_is_mocap: np.ndarray = _added("body", default=False)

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
    jnt_name: np.ndarray = _detail("joint", default="")
    jnt_actfrclimited: np.ndarray = _added("joint", default=False)
    jnt_actfrcrange: np.ndarray = _detail("joint", 2)
    jnt_actgravcomp: np.ndarray = _detail("joint", default=False)

    dof_jntid: np.ndarray = _array("nv", dtype=int)
    dof_armature: np.ndarray = _array("nv")
    dof_damping: np.ndarray = _array("nv")
    dof_invweight0: np.ndarray = _array("nv")
    dof_frictionloss: np.ndarray = _added("nv")
    dof_solref: np.ndarray = _detail("nv", 2, default=SOLREF)
    dof_solimp: np.ndarray = _detail("nv", 5, default=SOLIMP)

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
    geom_name: np.ndarray = _detail("geom", default="")
    pairs: np.ndarray = _array("pair", 2, dtype=int)  # geoms that can collide, by rising type

    pair_geoms: np.ndarray = _added("explicit", 2, default=0)  # more, with their own parameters
    pair_dim: np.ndarray = _added("explicit", default=0)
    pair_friction: np.ndarray = _added("explicit", 5)
    pair_margin: np.ndarray = _added("explicit")
    pair_solref: np.ndarray = _added("explicit", 2)
    pair_solimp: np.ndarray = _added("explicit", 5)

    hfield_geom: np.ndarray = _added("hfield", default=0)  # a row for each geom of that type
    hfield_shape: np.ndarray = _added("hfield", 2, default=0)  # rows and columns
    hfield_size: np.ndarray = _added("hfield", 4)
    hfield_data: np.ndarray = _added("height")  # one field after another

    site_bodyid: np.ndarray = _array("site", dtype=int)
    site_pos: np.ndarray = _array("site", 3)
    site_name: np.ndarray = _detail("site", default="")
    site_quat: np.ndarray = _detail("site", 4, default=(1, 0, 0, 0))
    site_type: np.ndarray = _detail("site", default=SPHERE)
    site_size: np.ndarray = _detail("site", 3, default=0.005)

    tendon_coefficients: np.ndarray = _array("tendon", "joint")
    tendon_segments: np.ndarray = _added("segment", 3, default=0)  # a tendon, and two sites
    tendon_name: np.ndarray = _detail("tendon", default="")
    tendon_stiffness: np.ndarray = _added("tendon")
    tendon_lengthspring: np.ndarray = _detail("tendon", 2)
    tendon_damping: np.ndarray = _added("tendon")
    tendon_frictionloss: np.ndarray = _added("tendon")
    tendon_solref_fri: np.ndarray = _detail("tendon", 2, default=SOLREF)
    tendon_solimp_fri: np.ndarray = _detail("tendon", 5, default=SOLIMP)
    tendon_limited: np.ndarray = _added("tendon", default=False)
    tendon_range: np.ndarray = _detail("tendon", 2)
    tendon_margin: np.ndarray = _detail("tendon")
    tendon_solref_lim: np.ndarray = _detail("tendon", 2, default=SOLREF)
    tendon_solimp_lim: np.ndarray = _detail("tendon", 5, default=SOLIMP)
    tendon_length0: np.ndarray = _detail("tendon")
    tendon_invweight0: np.ndarray = _detail("tendon")

    # Only the active ones. One that joins two sites is written for their bodies.
    eq_type: np.ndarray = _added("equality", default=0)
    eq_objid: np.ndarray = _added("equality", 2, default=0)
    eq_data: np.ndarray = _added("equality", 11)
    eq_solref: np.ndarray = _added("equality", 2)
    eq_solimp: np.ndarray = _added("equality", 5)

    actuator_trnid: np.ndarray = _array("nu", 2, dtype=int)
    actuator_gear: np.ndarray = _array("nu", 6)
    actuator_ctrllimited: np.ndarray = _array("nu", dtype=bool)
    actuator_ctrlrange: np.ndarray = _array("nu", 2)
    actuator_name: np.ndarray = _detail("nu", default="")
    actuator_trntype: np.ndarray = _added("nu", default=ON_JOINT)
    actuator_gainprm: np.ndarray = _added("nu", 3, default=(1, 0, 0))  # of 1, length and speed
    actuator_biasprm: np.ndarray = _added("nu", 3)
    actuator_forcelimited: np.ndarray = _added("nu", default=False)
    actuator_forcerange: np.ndarray = _detail("nu", 2)
    actuator_dyntype: np.ndarray = _added("nu", default=NO_DYNAMICS)
    actuator_timeconst: np.ndarray = _detail("nu", default=1.0)
    actuator_actearly: np.ndarray = _detail("nu", default=False)
    actuator_actlimited: np.ndarray = _detail("nu", default=False)
    actuator_actrange: np.ndarray = _detail("nu", 2)

    sensor_name: np.ndarray = _added("sensor", default="")
    sensor_type: np.ndarray = _added("sensor", default="")  # MuJoCo's, such as "gyro"
    sensor_objtype: np.ndarray = _added("sensor", 2, default="")  # its object, and any reference
    sensor_objid: np.ndarray = _added("sensor", 2, default=0)
    sensor_dim: np.ndarray = _added("sensor", default=0)
    sensor_cutoff: np.ndarray = _added("sensor")
    sensor_intprm: np.ndarray = _added("sensor", 3, default=0)  # a contact's data, reduce and num

    key_name: np.ndarray = _detail("key", default="")
    key_qpos: np.ndarray = _detail("key", "nq")
    key_qvel: np.ndarray = _detail("key", "nv")
    key_ctrl: np.ndarray = _detail("key", "nu")
    key_act: np.ndarray = _detail("key", "nu")  # 0 for an actuator that has no activation

    @classmethod
    def of(cls, values: dict[str, Any], *, fills_in: bool = False) -> "Description":
        """From arrays or nested lists, whose types and shapes are checked.

        If it `fills_in`, the fields that format 1 lacks may be left out.
        """
        arrays: dict[str, np.ndarray] = {}
        lengths: dict[Any, int] = {}
        for field in dataclasses.fields(cls):
            axes, value = field.metadata["shape"], values.get(field.name)
            if field.name not in values:
                if not (fills_in and "default" in field.metadata):
                    raise ValueError(f"it has no {field.name}")
                sizes = [lengths.get(x, 0) if isinstance(x, str) else x for x in axes]
                value = np.full(sizes, field.metadata["default"])
            array = _as_array(field.name, value, field.metadata["dtype"])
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
        """A digest of what is simulated, which ignores how a machine rounds.

        A model that format 1 could hold has the digest that it had then.
        """
        values, added = self.as_lists(), {name: getattr(self, name) for name in ADDED_FIELDS}
        is_newer = any(
            field["is_switch"] and (added[name] != field["default"]).any()
            for name, field in ADDED_FIELDS.items()
        )
        for name in added:
            if not is_newer or name.endswith("_name") or name.startswith("key_"):
                del values[name]
        for name in "geom_rgba", "body_invweight0", "dof_invweight0", "tendon_invweight0":
            values.pop(name, None)  # the weights are derived
        # Rounding chooses the principal axes of a round body, but not its inertia.
        axes = rotation_matrices(np.array(values.pop("body_iquat")))
        values["body_inertia"] = axes * self.body_inertia[:, None] @ axes.mT
        digest = hashlib.sha256(json.dumps(values.pop("body_name")).encode())
        for name, value in sorted(values.items()):
            digest.update(f"{name}{np.shape(value)}".encode())
            array = np.array(value)
            is_text = array.dtype.kind == "U"
            data = array.astype("S") if is_text else array.astype(float).round(12).astype("<f4") + 0
            digest.update(data.tobytes())  # adding 0 turns -0 into 0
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


ADDED_FIELDS = {
    x.name: x.metadata for x in dataclasses.fields(Description) if "default" in x.metadata
}


def bounds(is_limited: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """`[n, 2]`, infinite where there is no limit."""
    return np.where(is_limited[:, None], ranges, [-np.inf, np.inf])
