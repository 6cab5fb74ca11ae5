"""Refusing a model that is impossible or not simulated, whichever kind of file it came from."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jvec.physics._description import (
    BALL,
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    EULER,
    FREE,
    HINGE,
    PLANE,
    RK4,
    SLIDE,
    SPHERE,
    Description,
)

_SHAPES = ("plane", "hfield", "sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh", "sdf")
_COUNT_OF_SIZES = {PLANE: 0, SPHERE: 1, CAPSULE: 2, CYLINDER: 2, ELLIPSOID: 3, BOX: 3}
_COLLIDERS = {*itertools.product((PLANE, SPHERE, CAPSULE), (SPHERE, CAPSULE))}
_COLLIDERS |= {(SPHERE, CYLINDER), (CAPSULE, CYLINDER)}
_TINY = 1e-15


def validate(d: Description) -> None:
    """Raise a `ValueError` for what MuJoCo's compiler would refuse, or what is not simulated."""
    if not len(d.jnt_type):
        raise ValueError("it has no joint")
    _require(_indices(d))
    refuse(unsupported(d, d.pairs, d.actuator_trnid[:, 0]))
    _require(itertools.chain(_structure(d), _numbers(d)))


def refuse(features: Iterable[str]) -> None:
    if names := dict.fromkeys(features):
        raise ValueError(f"jvec.physics does not simulate {'; '.join(names)}")


def unsupported(m: Any, pairs: Iterable[Any], motor_joints: np.ndarray) -> Iterator[str]:
    """The refused features that a `Description` can hold. `m` may also be MuJoCo's `MjModel`."""
    is_free, (low, high) = m.jnt_type == FREE, m.jnt_range.T
    conditions = {
        "ball joints": m.jnt_type == BALL,
        "a spring on a free joint": is_free & (m.jnt_stiffness != 0),
        "a joint whose margin reaches both ends of its range": (
            m.jnt_limited & (abs(high - low) < 2 * m.jnt_margin)
        ),
        "a motor on a free joint": is_free[motor_joints],
    }
    yield from (feature for feature, is_used in conditions.items() if is_used.any())
    for pair in pairs:
        types = sorted(m.geom_type[geom] for geom in pair)
        if tuple(types) not in _COLLIDERS:
            yield "contacts of {} and {}".format(*(_SHAPES[x] for x in types))
        if (condim := condim_of(m, *pair)) > 3:
            yield f"torsional or rolling friction (condim {condim})"


def condim_of(m: Any, *geoms: int) -> int:
    return int(max((m.geom_priority[geom], m.geom_condim[geom]) for geom in geoms)[1])


Rules = Iterator[tuple[str, Any, str]]  # a field, whether each of its rows is right, and the rule


def _require(rules: Rules) -> None:
    """A rule may rely on those before it."""
    for name, holds, wanted in rules:
        if len(wrong := np.argwhere(~np.asarray(holds))):
            row = f"[{wrong[0, 0]}]" if np.ndim(holds) else ""
            raise ValueError(f"its {name}{row} must {wanted}")


def _indices(d: Description) -> Rules:
    bodies, joints, geoms = map(len, (d.body_name, d.jnt_type, d.geom_type))
    choices = {
        "integrator": (EULER, RK4),
        "jnt_type": (FREE, BALL, SLIDE, HINGE),
        "geom_type": tuple(sorted(_COUNT_OF_SIZES)),
        "geom_condim": (1, 3, 4, 6),
    }
    for name, known in choices.items():
        yield name, np.isin(getattr(d, name), known), f"be one of {known}"
    for name, index, low, count in (
        ("jnt_bodyid", d.jnt_bodyid, 1, bodies),
        ("geom_bodyid", d.geom_bodyid, 0, bodies),
        ("site_bodyid", d.site_bodyid, 0, bodies),
        ("pairs", d.pairs, 0, geoms),
        ("actuator_trnid", d.actuator_trnid[:, 0], 0, joints),
    ):
        yield name, (low <= index) & (index < count), f"be from {low} to {count - 1}"
    is_earlier = (d.body_parentid >= 0) & (d.body_parentid < np.arange(bodies).clip(1))
    yield "body_parentid", is_earlier, "be an earlier body"


def _structure(d: Description) -> Rules:
    is_free, joints = d.jnt_type == FREE, np.arange(len(d.jnt_type))
    yield "jnt_bodyid", np.diff(d.jnt_bodyid, prepend=0) >= 0, "not fall"
    is_alone = np.bincount(d.jnt_bodyid)[d.jnt_bodyid] == 1
    is_root = d.body_parentid[d.jnt_bodyid] == 0
    yield "jnt_type", ~is_free | (is_alone & is_root), "be free only as a root body's one joint"
    yield "jnt_limited", ~(is_free & d.jnt_limited), "be false for a free joint"
    positions, dofs = np.where(is_free, 7, 1), np.where(is_free, 6, 1)
    for name, sizes in ("jnt_qposadr", positions), ("jnt_dofadr", dofs):
        yield name, getattr(d, name) == np.cumsum(sizes) - sizes, "follow the joint before it"
    yield "qpos0", len(d.qpos0) == positions.sum(), f"have {positions.sum()} numbers"
    yield "dof_jntid", np.array_equal(d.dof_jntid, joints.repeat(dofs)), "give each dof's joint"

    welds, (first, second) = _welds(d)[d.geom_bodyid], d.pairs.T
    yield "pairs", d.geom_type[first] <= d.geom_type[second], "have the lower geom_type first"
    yield "pairs", welds[first] != welds[second], "have a joint between its geoms"
    yield "pairs", len(np.unique(np.sort(d.pairs), axis=0)) == len(d.pairs), "all differ"
    names = d.body_name[d.body_name != ""]
    yield "body_name", len(set(names)) == len(names), "not repeat a name"


def _numbers(d: Description) -> Rules:
    for field in dataclasses.fields(d):
        if field.metadata["dtype"] is float:
            x = getattr(d, field.name)
            is_number = ~np.isnan(x) if field.name.endswith("range") else np.isfinite(x)
            yield field.name, is_number, "be finite"
    for name in "timestep", "impratio":
        yield name, getattr(d, name) > 0, "be positive"
    for name in "body_mass", "body_inertia":
        yield name, getattr(d, name) >= 0, "not be negative"
    moments = np.sort(d.body_inertia)
    is_possible = moments[:, :2].sum(1) >= moments[:, 2] * (1 - 1e-6)  # float32 may have rounded
    yield "body_inertia", is_possible, "have no moment above the sum of the other two"
    welds, everybody = _welds(d), np.arange(len(d.body_name))
    is_solid = (d.body_mass >= _TINY) & (moments[:, 0] >= _TINY)
    is_fine = ~np.isin(everybody, d.jnt_bodyid) | np.isin(everybody, welds[is_solid])
    yield "body_mass", is_fine, "be positive, with its inertia, as the body has a joint"

    for name in "body_quat", "body_iquat", "geom_quat":
        yield name, np.linalg.norm(getattr(d, name), axis=1) > _TINY, "not be zero"
    yield "jnt_axis", abs(np.linalg.norm(d.jnt_axis, axis=1) - 1) < 1e-6, "have length 1"
    counts = np.array([_COUNT_OF_SIZES[shape] for shape in d.geom_type], int)
    is_used = np.isin(np.arange(len(counts)), d.pairs)[:, None] & (np.arange(3) < counts[:, None])
    yield "geom_size", np.where(is_used, d.geom_size > 0, d.geom_size >= 0), "be positive"
    for name, limited in (
        ("jnt_range", d.jnt_limited),
        ("actuator_ctrlrange", d.actuator_ctrllimited),
    ):
        yield name, ~limited | np.less(*getattr(d, name).T), "rise"


def _welds(d: Description) -> np.ndarray:
    """`[body]`: itself if it has a joint, or else the nearest ancestor that has, or the world."""
    welds = np.arange(len(d.body_name))
    for body in np.setdiff1d(welds, d.jnt_bodyid):
        welds[body] = welds[d.body_parentid[body]]
    return welds
