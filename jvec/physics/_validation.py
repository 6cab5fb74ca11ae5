"""Refusing a model that is impossible or not simulated, whichever kind of file it came from."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jvec.physics._colliders import SHAPES
from jvec.physics._colliders.height_fields import MOST_CELLS, HeightField
from jvec.physics._contact_sensors import FIELD_SIZES, NETFORCE, UNSORTED, matches
from jvec.physics._description import (
    BALL,
    BOX,
    EULER,
    FILTEREXACT,
    FREE,
    HFIELD,
    HINGE,
    IMPLICITFAST,
    JOINTS,
    ON_JOINT,
    ON_TENDON,
    PLANE,
    RK4,
    SLIDE,
    SPHERE,
    TENDONS,
    WELD,
    Description,
)
from jvec.physics._pairs import COUNTS_OF_SIZES, pairs_of
from jvec.physics._sensors import FRAMES, SENSORS

MAX_CONTACTS = 512
# The time to compile grows as the square or the cube of these.
_LIMITS = {"degrees of freedom": 200, "pairs of geoms that can collide": 20_000}
_SHAPES = ("plane", "hfield", "sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh", "sdf")
_MESH_ADVICE = (
    'meshes that collide (give them contype="0" conaffinity="0", and add spheres, capsules or '
    "boxes in their place)"
)
_TINY = 1e-15


def validate(d: Description) -> None:
    """Raise a `ValueError` for what MuJoCo's compiler would refuse, or what is not simulated."""
    if not len(d.jnt_type):
        raise ValueError("it has no joint")
    check_size("degrees of freedom", len(d.dof_jntid))
    check_size("pairs of geoms that can collide", len(d.pairs) + len(d.pair_geoms))
    _require(_indices(d))
    refuse(unsupported(d))
    _require(itertools.chain(_structure(d), _sensors(d), _numbers(d)))
    refuse(_too_fine(d))


def check_size(what: str, count: int) -> None:
    if count > _LIMITS[what]:
        raise ValueError(f"it has more than {_LIMITS[what]:,} {what}, which is the limit")


def refuse(features: Iterable[str]) -> None:
    if names := dict.fromkeys(features):
        raise ValueError(f"jvec.physics does not simulate {'; '.join(names)}")


def unsupported(d: Description) -> Iterator[str]:
    """The refused features that a `Description` can hold."""
    has_quaternion = np.isin(d.jnt_type, (FREE, BALL))
    is_narrow = [
        np.ptp(x, axis=1) < 2 * y
        for x, y in ((d.jnt_range, d.jnt_margin), (d.tendon_range, d.tendon_margin))
    ]
    conditions = {
        "a joint whose margin reaches both ends of its range": (
            d.jnt_limited & ~has_quaternion & is_narrow[0]
        ),
        "a tendon whose margin reaches both ends of its range": d.tendon_limited & is_narrow[1],
        "an actuator on a free or ball joint": (
            has_quaternion[d.actuator_trnid[d.actuator_trntype == ON_JOINT, 0]]
        ),
        "a fluid together with implicitfast": (
            (d.integrator == IMPLICITFAST) & ((d.density != 0) | (d.viscosity != 0))
        ),
    }
    yield from (feature for feature, is_used in conditions.items() if is_used.any())
    for types in np.unique(np.sort(d.geom_type[np.r_[d.pairs, d.pair_geoms]]), axis=0).tolist():
        if tuple(types) not in SHAPES:
            names = [_SHAPES[x] for x in types]
            yield _MESH_ADVICE if "mesh" in names else "contacts of {} and {}".format(*names)
    for kind, (own, reference), (fields, *_) in zip(
        d.sensor_type, d.sensor_objtype, d.sensor_intprm, strict=True
    ):
        if kind not in SENSORS:
            yield f"{kind:.40} sensors"
        elif own not in SENSORS[kind].objects or reference not in ("", *SENSORS[kind].objects):
            yield f"a {kind} sensor on a {reference if own in SENSORS[kind].objects else own:.40}"
        elif kind == "contact" and fields >> len(FIELD_SIZES):
            yield "a contact sensor's velocities"


def _too_fine(d: Description) -> Iterator[str]:
    """The refused features that show only in the tables of a sound model."""
    if any(HeightField.of(d, geom).window.max() > MOST_CELLS for geom in d.hfield_geom.tolist()):
        yield f"a sphere that is wider than {MOST_CELLS - 1} cells of its height field"
    if any(x.margin[d.geom_type[x.geoms[:, 0]] == HFIELD].any() for x in pairs_of(d)):
        yield "a margin against a height field"
    for sensor in np.flatnonzero(d.sensor_type == "contact").tolist():
        fields, reduce, _ = d.sensor_intprm[sensor]
        most = sum(abs(matches(d, sensor, x)) @ x.most_contacts for x in pairs_of(d))
        if reduce == UNSORTED and fields != 1 and most > 1:
            yield 'a contact sensor that lists contacts in no order (give it reduce="mindist")'


Rules = Iterator[tuple[str, Any, str]]  # a field, whether each of its rows is right, and the rule


def _require(rules: Rules) -> None:
    """A rule may rely on those before it."""
    for name, holds, wanted in rules:
        if len(wrong := np.argwhere(~np.asarray(holds))):
            row = f"[{wrong[0, 0]}]" if np.ndim(holds) else ""
            raise ValueError(f"its {name}{row} must {wanted}")


def _indices(d: Description) -> Rules:
    bodies, joints, geoms = map(len, (d.body_name, d.jnt_type, d.geom_type))
    sites, tendons = len(d.site_bodyid), len(d.tendon_name)
    choices = {
        "integrator": (EULER, RK4, IMPLICITFAST),
        "jnt_type": (FREE, BALL, SLIDE, HINGE),
        "geom_condim": (1, 3, 4, 6),
        "pair_dim": (1, 3, 4, 6),
        "actuator_trntype": (ON_JOINT, ON_TENDON),
    }
    for name, known in choices.items():
        yield name, np.isin(getattr(d, name), known), f"be one of {known}"
    is_joint, is_tendon = d.eq_type == JOINTS, d.eq_type == TENDONS
    joined = np.select([is_joint, is_tendon], [joints, tendons], bodies)[:, None]
    for name, index, low, count in (
        ("max_contacts", d.max_contacts, 0, MAX_CONTACTS + 1),
        ("geom_type", d.geom_type, 0, len(_SHAPES)),
        ("site_type", d.site_type, SPHERE, BOX + 1),
        ("eq_type", d.eq_type, 0, TENDONS + 1),
        ("actuator_dyntype", d.actuator_dyntype, 0, FILTEREXACT + 1),
        ("jnt_bodyid", d.jnt_bodyid, 1, bodies),
        ("geom_bodyid", d.geom_bodyid, 0, bodies),
        ("site_bodyid", d.site_bodyid, 0, bodies),
        ("pairs", d.pairs, 0, geoms),
        ("pair_geoms", d.pair_geoms, 0, geoms),
        ("tendon_segments", d.tendon_segments, 0, np.array([tendons, sites, sites])),
        ("eq_objid", d.eq_objid, -np.outer(is_joint | is_tendon, [0, 1]), joined),
        (
            "actuator_trnid",
            d.actuator_trnid[:, 0],
            0,
            np.where(d.actuator_trntype, tendons, joints),
        ),
    ):
        span = (
            f"from {low} to {count - 1}" if np.ndim(count) == 0 else "an index that the model has"
        )
        yield name, (low <= index) & (index < count), f"be {span}"
    is_earlier = (d.body_parentid >= 0) & (d.body_parentid < np.arange(bodies).clip(1))
    yield "body_parentid", is_earlier, "be an earlier body"


def _structure(d: Description) -> Rules:
    is_free, joints = d.jnt_type == FREE, np.arange(len(d.jnt_type))
    yield "jnt_bodyid", np.diff(d.jnt_bodyid, prepend=0) >= 0, "not fall"
    is_alone = np.bincount(d.jnt_bodyid)[d.jnt_bodyid] == 1
    is_root = d.body_parentid[d.jnt_bodyid] == 0
    yield "jnt_type", ~is_free | (is_alone & is_root), "be free only as a root body's one joint"
    yield "jnt_limited", ~(is_free & d.jnt_limited), "be false for a free joint"
    is_still = ~np.isin(np.arange(len(d.body_name)), [0, *d.jnt_bodyid]) & (d.body_parentid == 0)
    yield "body_is_mocap", ~d.body_is_mocap | is_still, "be true only for a root body with no joint"
    positions, dofs = np.array([[7, 4, 1, 1], [6, 3, 1, 1]])[:, d.jnt_type]
    for name, sizes in ("jnt_qposadr", positions), ("jnt_dofadr", dofs):
        yield name, getattr(d, name) == np.cumsum(sizes) - sizes, "follow the joint before it"
    yield "qpos0", len(d.qpos0) == positions.sum(), f"have {positions.sum()} numbers"
    yield "dof_jntid", np.array_equal(d.dof_jntid, joints.repeat(dofs)), "give each dof's joint"

    welds = _welds(d)[d.geom_bodyid]
    yield "geom_type", d.geom_type <= BOX, f"be from 0 to {BOX}"
    yield "geom_type", (d.geom_type != PLANE) | (welds == 0), "be a plane only if it cannot move"
    for name in "pairs", "pair_geoms":
        first, second = getattr(d, name).T
        yield name, d.geom_type[first] <= d.geom_type[second], "have the lower geom_type first"
    yield "pairs", np.not_equal(*welds[d.pairs].T), "have a joint between its geoms"
    yield "pairs", len(np.unique(np.sort(d.pairs), axis=0)) == len(d.pairs), "all differ"
    is_field = np.array_equal(d.hfield_geom, np.flatnonzero(d.geom_type == HFIELD))
    yield "hfield_geom", is_field, "list the height fields"
    yield "hfield_shape", d.hfield_shape >= 2, "be at least 2"
    yield "hfield_data", len(d.hfield_data) == d.hfield_shape.prod(1).sum(), "fill hfield_shape"
    for name in (x.name for x in dataclasses.fields(d) if x.name.endswith("_name")):
        names = [*filter(None, getattr(d, name))]
        yield name, len(set(names)) == len(names), "not repeat a name"


def _sensors(d: Description) -> Rules:
    tables = (
        d.body_name,
        d.body_name,
        d.geom_name,
        d.site_name,
        d.jnt_name,
        d.tendon_name,
        d.actuator_name,
    )
    counts = dict(zip((*FRAMES, "joint", "tendon", "actuator"), map(len, tables), strict=True))
    limits = np.array([counts.get(x, 0) for x in d.sensor_objtype.ravel()]).reshape(-1, 2)
    is_there = (d.sensor_objid >= 0) & (d.sensor_objid < limits)
    yield "sensor_objid", is_there | (d.sensor_objtype == ""), "be an index that the model has"
    is_contact, (fields, reduce, slots) = d.sensor_type == "contact", d.sensor_intprm.T
    is_sound = (
        (fields > 0) & (reduce >= 0) & (reduce <= NETFORCE) & (slots > 0) & (slots <= MAX_CONTACTS)
    )
    yield "sensor_intprm", ~is_contact | is_sound, "be a contact sensor's data, reduce and num"
    in_a_slot = (fields[:, None] >> np.arange(len(FIELD_SIZES)) & 1) @ [*FIELD_SIZES.values()]
    sizes = np.where(is_contact, slots * in_a_slot, [SENSORS[x].size or 0 for x in d.sensor_type])
    yield "sensor_dim", d.sensor_dim == sizes, "be that of its type"
    on_joint = d.sensor_objtype[:, 0] == "joint"
    needs_ball = d.jnt_type[d.sensor_objid[:, 0] * on_joint] == BALL
    yield (
        "sensor_objid",
        ~on_joint | (needs_ball == (sizes > 1)),
        "be a joint of that sensor's kind",
    )


def _numbers(d: Description) -> Rules:
    for field in dataclasses.fields(d):
        if field.metadata["dtype"] is float:
            x = getattr(d, field.name)
            is_number = ~np.isnan(x) if field.name.endswith("range") else np.isfinite(x)
            yield field.name, is_number, "be finite"
    for name in "timestep", "impratio":
        yield name, getattr(d, name) > 0, "be positive"
    for name in "body_mass", "body_inertia", "dof_frictionloss", "tendon_frictionloss":
        yield name, getattr(d, name) >= 0, "not be negative"
    moments = np.sort(d.body_inertia)
    is_possible = moments[:, :2].sum(1) >= moments[:, 2] * (1 - 1e-6)  # float32 may have rounded
    yield "body_inertia", is_possible, "have no moment above the sum of the other two"
    welds, everybody = _welds(d), np.arange(len(d.body_name))
    is_solid = (d.body_mass >= _TINY) & (moments[:, 0] >= _TINY)
    is_fine = ~np.isin(everybody, d.jnt_bodyid) | np.isin(everybody, welds[is_solid])
    yield "body_mass", is_fine, "be positive, with its inertia, as the body has a joint"

    for name in "body_quat", "body_iquat", "geom_quat", "site_quat":
        yield name, np.linalg.norm(getattr(d, name), axis=1) > _TINY, "not be zero"
    yield "jnt_axis", abs(np.linalg.norm(d.jnt_axis, axis=1) - 1) < 1e-6, "have length 1"
    is_turn = np.linalg.norm(d.eq_data[:, 6:10], axis=1) > _TINY
    yield "eq_data", (d.eq_type != WELD) | is_turn, "have a weld's quaternion"
    yield "hfield_size", d.hfield_size > 0, "be positive"
    counts, touching = COUNTS_OF_SIZES[d.geom_type], np.r_[d.pairs, d.pair_geoms]
    is_used = np.isin(np.arange(len(counts)), touching)[:, None] & (np.arange(3) < counts[:, None])
    yield "geom_size", np.where(is_used, d.geom_size > 0, d.geom_size >= 0), "be positive"
    for name, limited in (
        ("jnt_range", d.jnt_limited),
        ("actuator_ctrlrange", d.actuator_ctrllimited),
        ("actuator_forcerange", d.actuator_forcelimited),
        ("actuator_actrange", d.actuator_actlimited),
        ("jnt_actfrcrange", d.jnt_actfrclimited),
        ("tendon_range", d.tendon_limited),
    ):
        yield name, ~limited | np.less(*getattr(d, name).T), "rise"


def _welds(d: Description) -> np.ndarray:
    """`[body]`: itself if it has a joint, or else the nearest ancestor that has, or the world."""
    welds = np.arange(len(d.body_name))
    for body in np.setdiff1d(welds, d.jnt_bodyid):
        welds[body] = welds[d.body_parentid[body]]
    return welds
