"""What a caller can read of the dynamics, in MuJoCo's terms."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._constraints import row_forces
from jvec.physics._forces import motor_forces
from jvec.physics._inertia import body_inertias
from jvec.physics._kinematics import Pose, body_motions, subtree_sums
from jvec.physics._model import Model
from jvec.physics._solver import System, shortfall
from jvec.physics._spatial import dot, force_about, motion_at, pick, sum_by
from jvec.physics._tree import tree_of

# Where the ten numbers of `cinert` are in a 6 x 6 inertia.
_CINERT = np.array([0, 7, 14, 1, 2, 8, 16, 5, 9, 35])


class Data(NamedTuple):
    """The fields of MuJoCo's `MjData` that have these names. What is not read costs nothing.

    After `step`, as in MuJoCo, only `qpos` and `qvel` are new. The others are from the last
    evaluation of the dynamics, which came before the last integration.
    """

    qpos: Array
    """`[nq]`."""
    qvel: Array
    """`[nv]`."""
    qacc: Array
    """`[nv]`."""
    xpos: Array
    """`[body, 3]`: each body's origin."""
    xmat: Array
    """`[body, 3, 3]`: its axes, as columns."""
    xipos: Array
    """`[body, 3]`: its centre of mass."""
    site_xpos: Array
    """`[site, 3]`."""
    cinert: Array
    """`[body, 10]`: its inertia about the centre of mass of its whole tree."""
    cvel: Array
    """`[body, 6]`: its angular and linear velocity at that point."""
    cfrc_ext: Array
    """`[body, 6]`: the torque about that point, and the force, of its contacts."""
    qfrc_actuator: Array
    """`[nv]`: the motors' forces."""
    qfrc_constraint: Array
    """`[nv]`: the forces of limits and contacts."""
    ten_length: Array
    """`[tendon]`."""
    ten_velocity: Array
    """`[tendon]`."""

    @property
    def diverged(self) -> Array:
        """Whether a position or speed is NaN or past 1e10, where MuJoCo too gives up."""
        return ~(abs(jnp.concatenate([self.qpos, self.qvel], -1)) < 1e10).all(-1)


class Dynamics(NamedTuple):
    """The dynamics in one state."""

    qpos: Array
    qvel: Array
    pose: Pose
    system: System
    qacc: Array
    pushes: Array  # [row]


def read_out(model: Model, ctrl: Array, evaluation: Dynamics) -> Data:
    d, tree = model.description, tree_of(model.description)
    qpos, qvel, pose, system, qacc, pushes = evaluation
    centres, mass = pose.positions(tree.inertias), model.body_mass[:, None]
    tree_mass = jnp.maximum(sum_by(tree.same_tree, mass), 1e-15)
    tree_centres = sum_by(tree.same_tree, mass * centres) * (1 / tree_mass)
    inertias = body_inertias(model, pose, centres - tree_centres)

    force = jnp.where(pushes, system.rows.weight * shortfall(d, system, qacc), 0)
    on_dofs, on_bodies = row_forces(d, system.rows, force)
    is_body = np.arange(len(mass))[:, None] > 0
    return Data(
        qpos=qpos,
        qvel=qvel,
        qacc=qacc,
        xpos=pose.origin + pose.positions(tree.bodies),
        xmat=pose.rotations(tree.bodies),
        xipos=pose.origin + centres,
        site_xpos=pose.origin + pose.positions(tree.sites),
        cinert=pick(inertias.reshape(-1, 36).T, _CINERT).T,
        cvel=motion_at(body_motions(d, system.cdof, qvel), tree_centres),
        cfrc_ext=force_about(on_bodies * is_body, tree_centres),
        qfrc_actuator=motor_forces(model, ctrl),
        qfrc_constraint=on_dofs + dot(system.cdof, subtree_sums(d, on_bodies)),
        ten_length=sum_by(d.tendon_coefficients, pick(qpos, d.jnt_qposadr)),
        ten_velocity=sum_by(d.tendon_coefficients, pick(qvel, d.jnt_dofadr)),
    )
