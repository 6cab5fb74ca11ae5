"""Which pairs of geoms in MuJoCo's compiled model can touch."""

import itertools
from typing import Any

import numpy as np

from jvec.physics._colliders import SHAPES
from jvec.physics._description import HFIELD, HINGE, PLANE, SLIDE
from jvec.physics._validation import check_size

_MOST_JOINTS = 2  # between two geoms, for a search of their poses
_POSES = 40  # of each joint, in that search
_OVERSHOOT = 0.25  # rad beyond a limit, which is soft


def pairs_that_can_touch(mujoco: Any, m: Any, filters_parents: bool) -> np.ndarray:
    """`[pair, 2]`, by rising type: those that pass MuJoCo's filters, and are not explicit pairs."""
    geoms = np.flatnonzero(m.geom_contype | m.geom_conaffinity)
    welds = m.body_weldid[m.geom_bodyid]
    parents, can_move = m.body_weldid[m.body_parentid[welds]], m.body_treeid[m.geom_bodyid] >= 0
    explicit = np.sort(np.c_[m.pair_geom1, m.pair_geom2]) @ [m.ngeom, 1]
    types, affinities = m.geom_contype, m.geom_conaffinity
    found, count = [np.zeros((0, 2), int)], 0
    for a in geoms[can_move[geoms]]:
        b = geoms[(geoms > a) | ~can_move[geoms]]
        b = b[(types[a] & affinities[b] | types[b] & affinities[a]) != 0]
        is_family = (welds[b] > 0) & ((parents[a] == welds[b]) | (parents[b] == welds[a]))
        b = b[(welds[a] != welds[b]) & ~(is_family & filters_parents)]
        pairs = np.sort(np.c_[0 * b + a, b])
        is_excluded = np.isin(np.sort(m.geom_bodyid[pairs]) @ [1 << 16, 1], m.exclude_signature)
        found.append(pairs[~is_excluded & ~np.isin(pairs @ [m.ngeom, 1], explicit)])
        check_size("pairs of geoms that can collide", count := count + len(found[-1]))
    pairs = np.unique(np.concatenate(found), axis=0)
    pairs = np.where(np.greater(*m.geom_type[pairs].T)[:, None], pairs[:, ::-1], pairs)

    mujoco.mj_kinematics(m, data := mujoco.MjData(m))
    is_kept = np.ones(len(pairs), bool)
    for index in np.flatnonzero(m.geom_type[pairs[:, 0]] == PLANE):
        is_kept[index] = not _only_slides(m, data, *pairs[index])
    for pair, shapes in enumerate(m.geom_type[pairs].tolist()):
        if tuple(shapes) not in SHAPES:
            if not _stay_apart(mujoco, m, *pairs[pair]):
                break  # the model will be refused
            is_kept[pair] = False
    return pairs[is_kept]


def _joints_above(m: Any, geom: int) -> np.ndarray:
    """`[joint]`: whether it moves the geom."""
    bodies = [m.geom_bodyid[geom]]
    while bodies[-1]:
        bodies.append(m.body_parentid[bodies[-1]])
    return np.isin(m.jnt_bodyid, bodies)


def _only_slides(m: Any, data: Any, plane: int, geom: int) -> bool:
    """Whether a geom only slides along a fixed, frictionless plane, which then cannot move it."""
    _, condim = max((m.geom_priority[x], m.geom_condim[x]) for x in (plane, geom))
    if condim != 1 or (m.body_mocapid[m.body_rootid[m.geom_bodyid[[plane, geom]]]] >= 0).any():
        return False
    joints = _joints_above(m, geom)
    rises = data.xaxis[joints] @ data.geom_xmat[plane, 2::3]
    return bool((m.jnt_type[joints] == SLIDE).all() and not rises.any())


def _stay_apart(mujoco: Any, m: Any, a: int, b: int) -> bool:
    """Whether only a few hinges lie between two geoms, and no turn within their limits joins them.

    Such a pair needs no collider. A gap between the poses that are tried is allowed for.
    """
    joints = np.flatnonzero(_joints_above(m, a) != _joints_above(m, b))
    is_mocap = (m.body_mocapid[m.body_rootid[m.geom_bodyid[[a, b]]]] >= 0).any()
    is_simple = len(joints) <= _MOST_JOINTS and (m.jnt_type[joints] == HINGE).all()
    if not is_simple or is_mocap or m.geom_type[a] <= HFIELD:
        return False
    flags = int(mujoco.mjtDisableBit.mjDSBL_LIMIT) | int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    is_limited = m.jnt_limited[joints, None] & (not m.opt.disableflags & flags)
    ranges = np.where(is_limited, m.jnt_range[joints] + [-_OVERSHOOT, _OVERSHOOT], [-np.pi, np.pi])
    data, half_steps = mujoco.MjData(m), np.ptp(ranges, axis=1) / (2 * _POSES - 2)
    moved = np.array([_joints_above(m, x)[joints] for x in (a, b)])
    angles = np.linspace(ranges[:, 0], ranges[:, 1], _POSES).T
    for data.qpos[m.jnt_qposadr[joints]] in itertools.product(*angles):
        mujoco.mj_kinematics(m, data)
        arms = np.linalg.norm(data.geom_xpos[[a, b], None] - data.xanchor[joints], axis=2)
        room = ((arms + m.geom_rbound[[a, b], None]) * moved * half_steps).sum()
        room += m.geom_margin[[a, b]].sum()
        if mujoco.mj_geomDistance(m, data, a, b, 2 * room, None) <= room:
            return False
    return True
