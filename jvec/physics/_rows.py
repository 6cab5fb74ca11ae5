"""Constraints that are rows of a Jacobian: limits, friction loss and equalities.

Each kind is a function that gives `Rows`, or None if the model has none. `KINDS` lists them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._description import CONNECT, JOINTS, TENDONS, WELD
from jvec.physics._invweight import Invweights
from jvec.physics._kinematics import Motion, jacobians, joint_quaternions
from jvec.physics._laws import Friction, Law, Pyramid
from jvec.physics._model import Model
from jvec.physics._softness import Softness
from jvec.physics._spatial import (
    apply,
    conjugate,
    cross,
    dot,
    motion_at,
    multiply_quaternions,
    normalize,
    pick,
    rotation_vector_of,
    spatial,
    sum_by,
)
from jvec.physics._tendons import Tendons
from jvec.physics._tree import tree_of


class Rows(NamedTuple):
    law: Law
    target: Array  # [row, 1]
    jacobian: Array  # [row, dof]
    wrenches: Array | None = None  # [row, body, 6], for a unit of force, if it joins two bodies


class Given(NamedTuple):
    model: Model
    invweights: Invweights
    motion: Motion
    tendons: Tendons


def _joint_limits(given: Given) -> Rows | None:
    d = given.model.description
    if not len(joints := np.flatnonzero(d.jnt_limited & ~tree_of(d).is_ball)):
        return None
    dofs, position = d.jnt_dofadr[joints], pick(given.motion.pose.qpos, d.jnt_qposadr[joints])
    gap, sign = _nearer_end(position, d.jnt_range[joints])
    jacobian, invweight = sign * np.eye(given.model.nv)[dofs], pick(given.invweights.dof, dofs)
    softness = Softness.of(d, d.jnt_solref[joints], d.jnt_solimp[joints])
    return _limits(given, softness, d.jnt_margin[joints] - gap, jacobian, invweight)


def _ball_limits(given: Given) -> Rows | None:
    d = given.model.description
    tree = tree_of(d)
    if not len(joints := np.flatnonzero(d.jnt_limited & tree.is_ball)):
        return None
    own = np.cumsum(tree.has_quaternion)[joints] - 1
    turned = rotation_vector_of(pick(joint_quaternions(d, given.motion.pose.qpos), own))
    axis, angle = normalize(turned, np.eye(3)[0])
    jacobian = -apply(np.eye(given.model.nv)[tree.spins[own]].mT, axis)
    depth = d.jnt_margin[joints] + angle - d.jnt_range[joints].max(1)
    softness = Softness.of(d, d.jnt_solref[joints], d.jnt_solimp[joints])
    return _limits(given, softness, depth, jacobian, pick(given.invweights.dof, tree.spins[own, 0]))


def _tendon_limits(given: Given) -> Rows | None:
    d = given.model.description
    if not len(own := np.flatnonzero(d.tendon_limited)):
        return None
    gap, sign = _nearer_end(pick(given.tendons.length, own), d.tendon_range[own])
    jacobian, invweight = sign * pick(given.tendons.jacobian, own), given.invweights.tendon
    softness = Softness.of(d, d.tendon_solref_lim[own], d.tendon_solimp_lim[own])
    rows = _limits(given, softness, d.tendon_margin[own] - gap, jacobian, pick(invweight, own))
    return rows._replace(wrenches=sign[..., None] * pick(given.tendons.wrenches, own))


def _nearer_end(position: Array, ranges: np.ndarray) -> tuple[Array, Array]:
    """The room that is left, and the way to push. One row serves both ends, as only one can act."""
    low, high = ranges.T
    is_low = position < (low + high) / 2
    sign = jnp.where(is_low, 1.0, -1.0).astype(position.dtype)
    return jnp.where(is_low, position - low, high - position), sign[:, None]


def _limits(
    given: Given, softness: Softness, depth: Array, jacobian: Array, invweight: Array
) -> Rows:
    weight, stiffness = softness.at(depth, invweight)
    target = stiffness * depth - softness.damping * dot(jacobian, given.motion.qvel)
    law = Pyramid(jnp.where(depth > 0, weight, 0), jnp.zeros((len(depth), 0)))
    return Rows(law, target[:, None], jacobian)


def _joint_friction(given: Given) -> Rows | None:
    d, loss = given.model.description, given.model.dof_frictionloss
    if loss is None:
        return None
    softness = Softness.of(d, d.dof_solref, d.dof_solimp)
    return _friction(given, softness, loss, jnp.eye(len(loss)), given.invweights.dof)


def _tendon_friction(given: Given) -> Rows | None:
    d = given.model.description
    if not d.tendon_frictionloss.any():
        return None
    softness = Softness.of(d, d.tendon_solref_fri, d.tendon_solimp_fri)
    loss, jacobian = jnp.asarray(d.tendon_frictionloss), given.tendons.jacobian
    rows = _friction(given, softness, loss, jacobian, given.invweights.tendon)
    return rows._replace(wrenches=given.tendons.wrenches)


def _friction(
    given: Given, softness: Softness, loss: Array, jacobian: Array, invweight: Array
) -> Rows:
    weight, _ = softness.at(jnp.zeros_like(loss), invweight)
    target = -softness.damping * dot(jacobian, given.motion.qvel)
    return Rows(Friction(jnp.where(loss > 0, weight, 0), loss), target[:, None], jacobian)


def _couplings(given: Given) -> Rows | None:
    """A joint or tendon is a quartic of another, or a constant. Both count from `qpos0`."""
    d, tendons, invweights = given.model.description, given.tendons, given.invweights
    if not len(own := np.flatnonzero(np.isin(d.eq_type, (JOINTS, TENDONS)))):
        return None
    joints = pick(given.motion.pose.qpos, d.jnt_qposadr) - d.qpos0[d.jnt_qposadr]
    positions = jnp.concatenate([joints, tendons.length - d.tendon_length0])
    rows = jnp.concatenate([np.eye(given.model.nv)[d.jnt_dofadr], tendons.jacobian])
    weights = jnp.concatenate([pick(invweights.dof, d.jnt_dofadr), invweights.tendon])
    first, second = (d.eq_objid[own].clip(0) + len(joints) * (d.eq_type[own, None] == TENDONS)).T
    has_second = d.eq_objid[own, 1] >= 0

    x, value, slope = pick(positions, second) * has_second, jnp.zeros(len(own)), jnp.zeros(len(own))
    for coefficient in d.eq_data[own, 4::-1].T:
        value, slope = value * x + coefficient, slope * x + value
    error = pick(positions, first) - value
    each = np.eye(len(positions))
    shares = each[first] - (slope * has_second)[:, None] * each[second]
    invweight = pick(weights, first) + pick(weights, second) * has_second
    coupled = _equalities(given, own, error[:, None], sum_by(shares, rows), invweight[:, None])
    return coupled._replace(wrenches=sum_by(shares[:, len(joints) :], tendons.wrenches))


def _connections(given: Given) -> Rows | None:
    """A point of one body stays on a point of another."""
    d = given.model.description
    if not len(own := np.flatnonzero(d.eq_type == CONNECT)):
        return None
    error, wrenches, drift = _anchors(given, own, d.eq_data[own, :3], d.eq_data[own, 3:6])
    return _between_bodies(given, own, error, wrenches, drift)


def _welds(given: Given) -> Rows | None:
    """The same, and the two keep their relative turn."""
    d, motion = given.model.description, given.motion
    if not len(own := np.flatnonzero(d.eq_type == WELD)):
        return None
    data, bodies = d.eq_data[own], d.eq_objid[own].T
    first, second = (motion.pose.quaternions(d, tree_of(d).bodies[x]) for x in bodies)
    held, undone = multiply_quaternions(first, data[:, 6:10]), conjugate(second) * data[:, 10:]

    def sandwich(quaternion: Any) -> Array:
        return multiply_quaternions(multiply_quaternions(undone, quaternion), held)[..., 1:]

    # The error is a quaternion's axis. It changes by these for a unit of spin about x, y and z.
    torques = jnp.stack([sandwich(np.tile(x, (len(own), 1)) / 2) for x in np.eye(4)[1:]], -1)
    twist = spatial(torques, jnp.zeros_like(torques))
    a, b = (jnp.pad(pick(motion.cvel, x)[:, :3], ((0, 0), (1, 0))) for x in bodies)
    curving = sandwich(multiply_quaternions(a - b, a) - multiply_quaternions(b, a - b)) / 4
    drift = apply(twist, pick(motion.drift, bodies[0]) - pick(motion.drift, bodies[1])) + curving

    turns = multiply_quaternions(undone, held)[:, 1:], jnp.stack([twist, -twist]), drift
    places = _anchors(given, own, data[:, 3:6], data[:, :3])
    parts = zip(places, turns, (1, 2, 1), strict=True)
    return _between_bodies(given, own, *(jnp.concatenate([x, y], axis) for x, y, axis in parts))


def _anchors(given: Given, own: np.ndarray, *offsets: np.ndarray) -> tuple[Array, Array, Array]:
    """The error, `[side, equality, 3, 6]` wrenches, and its acceleration if no dof has one."""
    d, motion = given.model.description, given.motion
    points, wrenches, drifts = [], [], []
    for bodies, offset in zip(d.eq_objid[own].T, offsets, strict=True):
        points.append(point := motion.pose.positions(tree_of(d).bodies[bodies], offset))
        axes = jnp.tile(np.eye(3), (len(own), 1, 1))
        wrenches.append(spatial(cross(point[:, None], axes), axes))
        spin, speed = jnp.split(motion_at(pick(motion.cvel, bodies), point), 2, -1)
        drifts.append(motion_at(pick(motion.drift, bodies), point)[:, 3:] + cross(spin, speed))
    return points[0] - points[1], jnp.stack([wrenches[0], -wrenches[1]]), drifts[0] - drifts[1]


def _between_bodies(
    given: Given, own: np.ndarray, error: Array, wrenches: Array, drift: Array
) -> Rows:
    d, count = given.model.description, error.shape[1]
    bodies, wrenches = d.eq_objid[own].T.repeat(count, 1), wrenches.reshape(2, -1, 6)
    first, second = (
        jacobians(d, given.motion.cdof, *x) for x in zip(bodies, wrenches, strict=True)
    )
    is_joined = np.eye(len(d.body_name))[d.eq_objid[own]].sum(1)
    invweight = sum_by(is_joined, given.invweights.body).repeat(3, 1)[:, :count]
    rows = _equalities(given, own, error, first + second, invweight)
    on_bodies = (np.eye(len(d.body_name))[bodies][..., None] * wrenches[:, :, None]).sum(0)
    return rows._replace(target=rows.target - drift.reshape(-1, 1), wrenches=on_bodies)


def _equalities(
    given: Given, own: np.ndarray, error: Array, jacobian: Array, invweight: Array
) -> Rows:
    """`error` and `invweight` are `[equality, row]`. An equality's rows share one impedance."""
    d, count = given.model.description, error.shape[1]
    softness = Softness.of(d, d.eq_solref[own.repeat(count)], d.eq_solimp[own.repeat(count)])
    weight, stiffness = softness.at(normalize(error, 0)[1].repeat(count), invweight.ravel())
    target = -stiffness * error.ravel() - softness.damping * dot(jacobian, given.motion.qvel)
    return Rows(Law(weight), target[:, None], jacobian)


KINDS: tuple[Callable[[Given], Rows | None], ...] = (
    _joint_limits,
    _ball_limits,
    _tendon_limits,
    _joint_friction,
    _tendon_friction,
    _couplings,
    _connections,
    _welds,
)
