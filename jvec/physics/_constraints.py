"""Stage 5: joint limits and contacts as rows of MuJoCo's soft constraints.

A row pushes with `weight * (target - acceleration)`, if that is positive. MuJoCo calls the weight
`efc_D`, and the target `efc_aref`.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._collision import collide
from jvec.physics._contacts import contacts_of
from jvec.physics._description import Description
from jvec.physics._invweight import Invweights
from jvec.physics._kinematics import Pose
from jvec.physics._model import Model
from jvec.physics._spatial import clip, cross, dot, pick, spatial, sum_by

_DEFAULT_SOLREF = 0.02, 1


class Rows(NamedTuple):
    """The limits' rows, and then the contacts'."""

    weight: Array  # [row]; 0 where there is no touch
    target: Array  # [row]
    sign: Array  # [limit]: the way that it pushes its dof
    wrench: Array  # [contact row, 6]: what a unit of force does to the second body


def count_rows(d: Description) -> int:
    return len(limited_dofs(d)) + len(contacts_of(d).contact)


def limited_dofs(d: Description) -> np.ndarray:
    return d.jnt_dofadr[d.jnt_limited]


def make_rows(
    model: Model, invweights: Invweights, pose: Pose, qpos: Array, qvel: Array, cvel: Array
) -> Rows:
    *limits, sign = _limit_rows(model.description, invweights.dof, qpos, qvel)
    *contacts, wrench = _contact_rows(model, invweights.body, pose, cvel)
    weight, target = map(jnp.concatenate, zip(limits, contacts, strict=True))
    return Rows(weight, target, sign, wrench)


def along_rows(d: Description, rows: Rows, rates: Array, motions: Array) -> Array:
    """`[row]`: the Jacobian times the dofs' `rates`, which give the bodies these `motions`."""
    contacts = dot(rows.wrench, sum_by(contacts_of(d).moving_sides, motions))
    return jnp.concatenate([rows.sign * pick(rates, limited_dofs(d)), contacts])


def row_forces(d: Description, rows: Rows, force: Array) -> tuple[Array, Array]:
    """What forces along the rows do: to `[dof]` by the limits, and to `[body, 6]` by contacts."""
    limits, contacts = jnp.split(force, [len(rows.sign)])
    on_dofs = sum_by(np.eye(len(d.dof_jntid))[:, limited_dofs(d)], limits * rows.sign)
    return on_dofs, sum_by(contacts_of(d).sides.T, contacts[:, None] * rows.wrench)


def _limit_rows(
    d: Description, dof_invweight: Array, qpos: Array, qvel: Array
) -> tuple[Array, Array, Array]:
    """One row serves both ends of a range, since only the nearer one can act."""
    joints, dofs = np.flatnonzero(d.jnt_limited), limited_dofs(d)
    (low, high), position = d.jnt_range[joints].T, pick(qpos, d.jnt_qposadr[joints])
    is_low = position < (low + high) / 2
    depth = d.jnt_margin[joints] - jnp.where(is_low, position - low, high - position)
    sign = jnp.where(is_low, 1.0, -1.0).astype(qpos.dtype)
    weight, push, damping = _soften(
        d, depth, d.jnt_solref[joints], d.jnt_solimp[joints], pick(dof_invweight, dofs)
    )
    return weight, push - damping * sign * pick(qvel, dofs), sign


def _contact_rows(
    model: Model, body_invweight: Array, pose: Pose, cvel: Array
) -> tuple[Array, Array, Array]:
    d, contacts = model.description, contacts_of(model.description)
    if not len(contacts.contact):
        return jnp.zeros(0), jnp.zeros(0), jnp.zeros((0, 6))
    frictions = pick(model.geom_friction, contacts.geoms.ravel()).reshape(2, -1)
    friction = jnp.maximum((frictions * contacts.counts).max(0), 1e-5)
    pyramid = 2 * friction**2 * (1 + friction**2) / d.impratio
    invweight = sum_by(contacts.moving_bodies, body_invweight)
    invweight *= jnp.where(contacts.has_friction, pyramid, 1)

    gaps, index = collide(d, pose), contacts.contact
    depth = contacts.margin - gaps.distance
    weight, push, damping = _soften(d, depth, contacts.solref, contacts.solimp, invweight)
    tangent, binormal = (pick(friction[:, None] * x, index) for x in (gaps.tangent, gaps.binormal))
    lean = contacts.lean[:, :1] * tangent + contacts.lean[:, 1:] * binormal
    direction = pick(gaps.normal, index) + lean
    wrench = spatial(cross(pick(gaps.point, index), direction), direction)
    speed = dot(wrench, sum_by(contacts.moving_sides, cvel))
    return pick(weight * gaps.share, index), pick(push, index) - damping[index] * speed, wrench


def _soften(
    d: Description, depth: Array, solref: np.ndarray, solimp: np.ndarray, invweight: Array
) -> tuple[Array, Array, np.ndarray]:
    """The weight, the target at rest, and how much the target falls for each unit of speed."""
    shallow, deep, midpoint = solimp[:, [0, 1, 3]].clip(1e-4, 0.9999).T
    width, power = solimp[:, 2], solimp[:, 4].clip(1)
    x = clip(depth / width.clip(1e-15), 1e-12, 1 - 1e-12 * (power < 2))
    is_early = x <= midpoint
    curve = jnp.where(is_early, x, 1 - x)
    curve = curve * curve if (power == 2).all() else curve**power
    early, late = curve * midpoint ** (1 - power), 1 - curve * (1 - midpoint) ** (1 - power)
    share = jnp.where(width > 1e-15, jnp.where(is_early, early, late), 0.5)
    impedance = shallow + (deep - shallow) * share

    # Positive numbers are a time constant and a damping ratio; negative ones are the gains.
    # For one of each, MuJoCo takes its default.
    solref = np.where((solref[:, :1] > 0) == (solref[:, 1:] > 0), solref, _DEFAULT_SOLREF)
    time, is_direct = solref[:, 0].clip(2 * d.timestep), solref[:, 0] <= 0
    spring = 1 / ((time * solref[:, 1]) ** 2).clip(1e-15)
    stiffness = np.where(is_direct, -solref[:, 0], spring) / deep**2
    damping = np.where(is_direct, -solref[:, 1], 2 / time) / deep
    weight = impedance / ((1 - impedance) * jnp.maximum(invweight, 1e-15))
    return jnp.where(depth > 0, weight, 0), stiffness * impedance * depth, damping
