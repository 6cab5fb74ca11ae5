"""Reading MuJoCo's compiled model, and refusing what is not simulated."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jvec.physics._description import (
    BOX,
    CONNECT,
    EULER,
    FILTEREXACT,
    HFIELD,
    IMPLICITFAST,
    ON_JOINT,
    ON_TENDON,
    RK4,
    TENDONS,
    WELD,
    Description,
)
from jvec.physics._mjcf_pairs import pairs_that_can_touch
from jvec.physics._tree import quaternion_products
from jvec.physics._validation import check_size, refuse, unsupported, validate

# Fields of a compiled model that must be all zero, and the features that would set them.
_ABSENT = {
    "nflex": "flexes",
    "nplugin": "plugins",
    "nplastic": "plastic springs (springyield)",
    "ncap": "capstans",
    "jnt_stiffnesspoly": "polynomial stiffness",
    "dof_dampingpoly": "polynomial damping",
    "geom_adhesion": "geom adhesion",
    "geom_fluid": "the ellipsoid fluid model (fluidshape)",
    "geom_gap": "a geom's gap",
    "geom_surfacevel": "a geom's surfacevel",
    "pair_adhesion": "a pair's adhesion",
    "pair_gap": "a pair's gap",
    "pair_solreffriction": "a pair's solreffriction",
    "tendon_stiffnesspoly": "polynomial stiffness",
    "tendon_dampingpoly": "polynomial damping",
    "tendon_armature": "tendon armature",
    "tendon_tensionref": "tendon tensionref",
    "tendon_actfrclimited": "a tendon's actuatorfrcrange",
    "actuator_armature": "actuator armature",
    "actuator_damping": "actuator damping",
    "actuator_dampingpoly": "actuator damping",
    "actuator_delay": "actuator delay",
    "sensor_delay": "sensor delay",
    "sensor_interval": "sensor intervals",
}
_DEFAULT_OPTIONS = "noslip_iterations", "disableactuator", "fricmix", "solmix"
# Flags that say how MuJoCo works its answer out, and not what the answer is.
_HARMLESS_FLAGS = {"autoreset", "energy", "fwdinv", "island", "midphase", "warmstart"}
# Flags that turn something off, and the fields that then become zero.
_ZEROED = {
    "gravity": "gravity",
    "spring": "jnt_stiffness tendon_stiffness",
    "damper": "dof_damping tendon_damping",
    "frictionloss": "dof_frictionloss tendon_frictionloss",
    "limit": "jnt_limited tendon_limited",
    "clampctrl": "actuator_ctrllimited",
    "actuation": "actuator_gainprm actuator_biasprm actuator_forcelimited jnt_actfrclimited",
    "eulerdamp": "eulerdamp",
    "refsafe": "refsafe",
}
_OTHER_FLAGS = {"constraint", "contact", "equality", "filterparent", "sensor"}

Values = dict[str, Any]


def read_mjcf(source: Any) -> Description:
    """From a `Path`, MJCF in a string, an `MjSpec` or an `MjModel`."""
    try:
        import mujoco
    except ImportError as error:
        raise ImportError(
            'reading MJCF needs MuJoCo: in a clone of jvec, pip install ".[mujoco]"'
        ) from error
    if (version := mujoco.mj_version()) < 4_002_000:
        raise ImportError(f"reading MJCF needs MuJoCo 4.2 or later, but this is {version}")
    m = _compile(mujoco, source)
    if not m.nv:
        raise ValueError("it has no joint")
    check_size("degrees of freedom", m.nv)
    flags = _changed_flags(mujoco, m)

    names = [field.name for field in dataclasses.fields(Description)]
    values = {name: getattr(x, name) for name in names for x in (m, m.opt) if hasattr(x, name)}
    values |= {
        "is_elliptic": m.opt.cone == 1,
        "eulerdamp": True,
        "refsafe": True,
        "max_contacts": 0,
    }
    for prefix in "body", "jnt", "geom", "site", "tendon", "actuator", "sensor", "key":
        count = getattr(m, f"n{prefix}")
        values[f"{prefix}_name"] = [getattr(m, prefix)(i).name for i in range(count)]
    values["body_is_mocap"] = m.body_mocapid >= 0
    values |= _tendons(mujoco, m) | _equalities(mujoco, m, "equality" in flags)
    values |= _sensors(mujoco, m, "sensor" in flags) | _contacts(mujoco, m, flags)
    refused = [*_unsupported(mujoco, m, flags)]
    values |= _actuators(m)
    for flag in flags & _ZEROED.keys():
        values |= {name: np.zeros_like(values[name]) for name in _ZEROED[flag].split()}
    if {"spring", "damper"} <= flags:  # MuJoCo then has no passive force at all
        values |= {"body_gravcomp": 0 * m.body_gravcomp, "density": 0, "viscosity": 0}
    if refused:
        refuse([*refused, *_also_unsupported(values)])
    validate(description := Description.of(values))
    return description


def _compile(mujoco: Any, source: Any) -> Any:
    match source:
        case Path():
            return mujoco.MjModel.from_xml_path(str(source))
        case str():
            return mujoco.MjModel.from_xml_string(source.lstrip("\ufeff \t\r\n"))
        case mujoco.MjSpec():
            return source.copy().compile()
        case mujoco.MjModel():
            return source
    raise TypeError(
        f"load takes a path, MJCF in a string, an MjModel or an MjSpec; got {source!r:.200}"
    )


def _also_unsupported(values: Values) -> list[str]:
    """So that one error names all. Some features leave the numbers in no form to tell."""
    try:
        return [*unsupported(Description.of(values))]
    except (ValueError, IndexError):
        return []


def _word(member: Any) -> str:
    return str(member.name.partition("_")[2].lower())


def _changed_flags(mujoco: Any, m: Any) -> set[str]:
    kinds = (mujoco.mjtDisableBit, m.opt.disableflags), (mujoco.mjtEnableBit, m.opt.enableflags)
    flags = {_word(kind(1 << bit)) for kind, bits in kinds for bit in range(32) if bits >> bit & 1}
    return flags | (
        {"contact", "equality", "frictionloss", "limit"} if "constraint" in flags else set()
    )


def _contacts(mujoco: Any, m: Any, flags: set[str]) -> Values:
    explicit = np.c_[m.pair_geom1, m.pair_geom2]
    is_swapped = np.greater(*m.geom_type[explicit].T)[:, None]
    values = {
        "pair_geoms": np.where(is_swapped, explicit[:, ::-1], explicit),
        "pairs": explicit[:0],
    }
    if "contact" in flags:
        names = "dim", "friction", "margin", "solref", "solimp"
        values |= {"pair_geoms": explicit[:0]} | {
            f"pair_{x}": getattr(m, f"pair_{x}")[:0] for x in names
        }
    else:
        values["pairs"] = pairs_that_can_touch(mujoco, m, "filterparent" not in flags)

    # Any other shape that collides with nothing is drawn as the box around it.
    collides = np.isin(np.arange(m.ngeom), np.append(values["pairs"], values["pair_geoms"]))
    is_odd = (m.geom_type > BOX) | (m.geom_type == HFIELD)
    values["geom_type"] = np.where(is_odd & ~collides, BOX, m.geom_type)
    values["site_type"] = m.site_type.clip(max=BOX)
    geoms = np.flatnonzero(values["geom_type"] == HFIELD)
    fields = [m.hfield(i) for i in m.geom_dataid[geoms]]
    return values | {
        "hfield_geom": geoms,
        "hfield_shape": [x.data.shape for x in fields],
        "hfield_size": [x.size for x in fields],
        "hfield_data": np.concatenate([[], *(x.data.ravel() for x in fields)]),
    }


def _tendons(mujoco: Any, m: Any) -> Values:
    tendon = np.repeat(np.arange(m.ntendon), m.tendon_num)
    coefficients = np.zeros((m.ntendon, m.njnt))
    is_joint, is_site = (
        m.wrap_type == int(x) for x in (mujoco.mjtWrap.mjWRAP_JOINT, mujoco.mjtWrap.mjWRAP_SITE)
    )
    np.add.at(coefficients, (tendon[is_joint], m.wrap_objid[is_joint]), m.wrap_prm[is_joint])
    first = np.flatnonzero(is_site[:-1] & is_site[1:] & (tendon[:-1] == tendon[1:]))
    segments = np.c_[tendon[first], m.wrap_objid[first], m.wrap_objid[first + 1]]
    return {"tendon_coefficients": coefficients, "tendon_segments": segments}


def _equalities(mujoco: Any, m: Any, is_off: bool) -> Values:
    ids, data = np.c_[m.eq_obj1id, m.eq_obj2id], m.eq_data[:, :11].copy()
    for index in np.flatnonzero(m.eq_objtype == int(mujoco.mjtObj.mjOBJ_SITE)):
        sites = ids[index].copy()
        ids[index], points = m.site_bodyid[sites], m.site_pos[sites]
        first, second = m.site_quat[sites, None]
        data[index, :6] = (points if m.eq_type[index] == CONNECT else points[::-1]).ravel()
        if m.eq_type[index] == WELD:
            data[index, 6:10] = quaternion_products(first, second * [1, -1, -1, -1])[0]
    columns = {
        "type": m.eq_type,
        "objid": ids,
        "data": data,
        "solref": m.eq_solref,
        "solimp": m.eq_solimp,
    }
    return {
        f"eq_{name}": x[m.eq_active0.astype(bool) & (not is_off)] for name, x in columns.items()
    }


def _actuators(m: Any) -> Values:
    gain_terms = np.arange(3) < np.where(m.actuator_gaintype, 3, 1)[:, None]
    return {
        "actuator_gainprm": np.where(gain_terms, m.actuator_gainprm[:, :3], 0),
        "actuator_biasprm": np.where(m.actuator_biastype[:, None], m.actuator_biasprm[:, :3], 0),
        "actuator_timeconst": m.actuator_dynprm[:, 0],
        "key_act": np.c_[m.key_act, np.zeros(m.nkey)][:, m.actuator_actadr],
    }


def _sensors(mujoco: Any, m: Any, is_off: bool) -> Values:
    kinds = [
        [_word(mujoco.mjtObj(x)) if x else "" for x in pair]
        for pair in np.c_[m.sensor_objtype, m.sensor_reftype].tolist()
    ]
    values = {
        "sensor_name": [m.sensor(i).name for i in range(m.nsensor)],
        "sensor_type": [_word(mujoco.mjtSensor(x)) for x in m.sensor_type.tolist()],
        "sensor_objtype": kinds,
        "sensor_objid": np.c_[m.sensor_objid, m.sensor_refid],
        "sensor_dim": m.sensor_dim,
        "sensor_cutoff": m.sensor_cutoff,
        "sensor_intprm": m.sensor_intprm[:, :3],
    }
    return {name: x[: 0 if is_off else None] for name, x in values.items()}


def _unsupported(mujoco: Any, m: Any, flags: set[str]) -> Iterator[str]:
    """The refused features that a `Description` cannot hold."""
    yield from (feature for field, feature in _ABSENT.items() if np.any(getattr(m, field)))
    for option in _DEFAULT_OPTIONS:
        if getattr(m.opt, option) != getattr(mujoco.MjOption(), option):
            yield f"the option {option}"
    if m.opt.integrator not in (EULER, RK4, IMPLICITFAST):
        yield f"the {_word(mujoco.mjtIntegrator(m.opt.integrator))} integrator (try implicitfast)"
    for flag in sorted(flags - _HARMLESS_FLAGS - _OTHER_FLAGS - _ZEROED.keys()):
        yield f"a change to the flag {flag}"
    if "actuation" in flags and (m.na or m.jnt_actgravcomp.any()):
        yield "the flag actuation together with activations or actuatorgravcomp"

    for field, kind, known, feature in (
        ("actuator_trntype", mujoco.mjtTrn, (ON_JOINT, ON_TENDON), "actuators on a {}"),
        ("actuator_dyntype", mujoco.mjtDyn, range(FILTEREXACT + 1), "the actuator dyntype {}"),
        ("actuator_gaintype", mujoco.mjtGain, (0, 1), "the actuator gaintype {}"),
        ("actuator_biastype", mujoco.mjtBias, (0, 1), "the actuator biastype {}"),
        ("eq_type", mujoco.mjtEq, range(TENDONS + 1), "{} equalities"),
        ("wrap_type", mujoco.mjtWrap, (1, 3), "tendons over a {}"),
    ):
        for value in np.setdiff1d(getattr(m, field), known).tolist():
            yield feature.format(_word(kind(value)))
    if not m.nu == m.nactuator == m.nout or (m.actuator_actnum > 1).any():
        yield "actuators with several controls, outputs or activations"
