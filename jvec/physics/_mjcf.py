"""Reading MJCF with MuJoCo's own compiler, and refusing what is not simulated."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jvec.physics._description import BOX, EULER, PLANE, RK4, SLIDE, Description
from jvec.physics._validation import condim_of, refuse, unsupported, validate

# Fields of a compiled model that must be all zero, and the features that would set them.
_ABSENT = {
    "neq": "equality constraints",
    "npair": "explicit contact pairs",
    "nflex": "flexes",
    "nmocap": "mocap bodies",
    "nplugin": "plugins",
    "nplastic": "plastic springs (springyield)",
    "nsensor": "sensors",
    "body_gravcomp": "gravity compensation (gravcomp)",
    "jnt_actfrclimited": "a joint's actuatorfrcrange",
    "jnt_stiffnesspoly": "polynomial stiffness",
    "dof_dampingpoly": "polynomial damping",
    "dof_frictionloss": "joint frictionloss",
    "geom_adhesion": "geom adhesion",
    "geom_fluid": "the ellipsoid fluid model (fluidshape)",
    "geom_gap": "a geom's gap",
    "geom_surfacevel": "a geom's surfacevel",
    "tendon_limited": "tendon limits",
    "tendon_stiffness": "tendon stiffness",
    "tendon_stiffnesspoly": "tendon stiffness",
    "tendon_damping": "tendon damping",
    "tendon_dampingpoly": "tendon damping",
    "tendon_frictionloss": "tendon frictionloss",
    "tendon_armature": "tendon armature",
    "tendon_tensionref": "tendon tensionref",
    "actuator_trntype": "actuators on anything but a joint",
    "actuator_dyntype": "actuators with dynamics (dyntype)",
    "actuator_gaintype": "actuators other than motors (gaintype)",
    "actuator_biastype": "actuators other than motors, such as position and velocity servos",
    "actuator_forcelimited": "an actuator's forcerange",
    "actuator_armature": "actuator armature",
    "actuator_damping": "actuator damping",
    "actuator_dampingpoly": "actuator damping",
    "actuator_delay": "actuator delay",
}
_DEFAULT_OPTIONS = "cone", "noslip_iterations", "disableactuator", "fricmix", "solmix"
# Flags that say how MuJoCo works its answer out, and not what the answer is.
_HARMLESS_FLAGS = "AUTORESET ENERGY FWDINV ISLAND MIDPHASE SENSOR WARMSTART"


def read_mjcf(path: Path) -> Description:
    try:
        import mujoco
    except ImportError as error:
        raise ImportError(
            f'reading {path.name} needs MuJoCo: in a clone of jvec, pip install ".[mujoco]"'
        ) from error
    if (version := mujoco.mj_version()) < 4_002_000:
        raise ImportError(f"reading MJCF needs MuJoCo 4.2 or later, but this is {version}")
    m = mujoco.MjModel.from_xml_path(str(path))
    if not m.nv:
        raise ValueError("it has no joint")
    pairs = [pair for pair in _candidate_pairs(m) if not _is_inert(mujoco, m, *pair)]
    refuse(_unsupported(mujoco, m, pairs))

    names = [field.name for field in dataclasses.fields(Description)]
    values = {name: getattr(x, name) for name in names for x in (m, m.opt) if hasattr(x, name)}
    coefficients = np.zeros((m.ntendon, m.njnt))
    np.add.at(
        coefficients, (np.repeat(np.arange(m.ntendon), m.tendon_num), m.wrap_objid), m.wrap_prm
    )
    values |= {"pairs": pairs, "tendon_coefficients": coefficients}
    values["body_name"] = [m.body(body).name for body in range(m.nbody)]
    # Any other shape collides with nothing here. It is drawn as the box around it.
    values["geom_type"] = np.where((m.geom_type > BOX) | (m.geom_type == 1), BOX, m.geom_type)
    validate(description := Description.of(values))
    return description


def _candidate_pairs(m: Any) -> Iterator[tuple[int, int]]:
    """The pairs of geoms that pass MuJoCo's filters."""
    welds = m.body_weldid[m.geom_bodyid]
    parents = m.body_weldid[m.body_parentid[welds]]
    for a, b in itertools.combinations(range(m.ngeom), 2):
        matches = m.geom_contype[[a, b]] & m.geom_conaffinity[[b, a]]
        is_family = welds[a] and welds[b] and (parents[a] == welds[b] or parents[b] == welds[a])
        is_excluded = (m.geom_bodyid[a] << 16) + m.geom_bodyid[b] in m.exclude_signature
        if matches.any() and welds[a] != welds[b] and not is_family and not is_excluded:
            yield (a, b) if m.geom_type[a] <= m.geom_type[b] else (b, a)


def _is_inert(mujoco: Any, m: Any, first: int, second: int) -> bool:
    """Whether a geom only slides along a fixed, frictionless plane, which then cannot move it."""
    if m.geom_type[first] != PLANE or condim_of(m, first, second) != 1:
        return False
    bodies = [m.geom_bodyid[second]]
    while bodies[-1]:
        bodies.append(m.body_parentid[bodies[-1]])
    data, joints = mujoco.MjData(m), np.isin(m.jnt_bodyid, bodies)
    mujoco.mj_kinematics(m, data)
    rises = data.xaxis[joints] @ data.geom_xmat[first, 2::3]
    return bool((m.jnt_type[joints] == SLIDE).all() and not rises.any())


def _unsupported(mujoco: Any, m: Any, pairs: list[tuple[int, int]]) -> Iterator[str]:
    def word(member: Any) -> str:
        return str(member.name.partition("_")[2].lower())

    yield from (feature for field, feature in _ABSENT.items() if np.any(getattr(m, field)))
    for option in _DEFAULT_OPTIONS:
        if getattr(m.opt, option) != getattr(mujoco.MjOption(), option):
            yield "elliptic cones" if option == "cone" else f"the option {option}"
    if m.opt.integrator not in (EULER, RK4):
        yield f"the {word(mujoco.mjtIntegrator(m.opt.integrator))} integrator"
    kinds = (mujoco.mjtDisableBit, m.opt.disableflags), (mujoco.mjtEnableBit, m.opt.enableflags)
    for kind, flags in kinds:
        for flag in (word(kind(1 << bit)) for bit in range(32) if flags >> bit & 1):
            if flag.upper() not in _HARMLESS_FLAGS.split():
                yield f"a change to the flag {flag}"

    if (m.wrap_type != mujoco.mjtWrap.mjWRAP_JOINT.value).any():
        yield "spatial tendons"
    if (m.actuator_gainprm[:, 0] != 1).any():
        yield "actuators other than motors (gainprm)"
    yield from unsupported(m, pairs, m.actuator_trnid[m.actuator_trntype == 0, 0])
