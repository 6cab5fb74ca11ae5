"""What a caller can read of the dynamics, in MuJoCo's terms."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._dynamics import Dynamics, State
from jvec.physics._inertia import body_inertias
from jvec.physics._model import Model
from jvec.physics._outcome import outcome_of
from jvec.physics._sensors import read_sensors
from jvec.physics._spatial import force_about, motion_at, pick
from jvec.physics._tree import tree_of

# Where the ten numbers of `cinert` are in a 6 x 6 inertia.
_CINERT = np.array([0, 7, 14, 1, 2, 8, 16, 5, 9, 35])


class Data(NamedTuple):
    """The results of `step` or `forward`, with fields named as in MuJoCo's `MjData`.

    A field that is not read costs nothing. After `step`, as in MuJoCo, only `qpos`, `qvel` and
    `act` are new. The others are from the last evaluation of the dynamics, which came before the
    last integration.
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
    """`[body, 3, 3]`: each body's rotation matrix, whose columns are its axes."""
    xipos: Array
    """`[body, 3]`: each body's centre of mass."""
    site_xpos: Array
    """`[site, 3]`."""
    cinert: Array
    """`[body, 10]`: each body's inertia about the centre of mass of its kinematic tree."""
    cvel: Array
    """`[body, 6]`: each body's angular and linear velocity, at its tree's centre of mass."""
    cfrc_ext: Array
    """`[body, 6]`: the external torque, about the tree's centre of mass, and force on each body."""
    qfrc_actuator: Array
    """`[nv]`: the actuators' forces."""
    qfrc_constraint: Array
    """`[nv]`: the forces of contacts, limits, friction loss and equalities."""
    ten_length: Array
    """`[tendon]`."""
    ten_velocity: Array
    """`[tendon]`."""
    act: Array
    """`[na]`: the actuators' activations."""
    sensordata: Array
    """All sensors' readings, concatenated. `Model.sensor_slice` locates each sensor's."""
    actuator_force: Array
    """`[nu]`: each actuator's force, before it is multiplied by the gear."""
    xquat: Array
    """`[body, 4]`: the rotation of `xmat`, as a quaternion."""
    site_xmat: Array
    """`[site, 3, 3]`."""
    geom_xpos: Array
    """`[geom, 3]`."""
    geom_xmat: Array
    """`[geom, 3, 3]`."""
    subtree_com: Array
    """`[body, 3]`: the centre of mass of a body and all below it."""
    too_many_contacts: Array
    """Whether the world had more than `Model.max_contacts` in any substep. It then diverges."""
    ncon: Array
    """How many contacts there are."""

    @property
    def diverged(self) -> Array:
        """Whether a position or speed is NaN or past 1e10, where MuJoCo too gives up."""
        return ~(abs(jnp.concatenate([self.qpos, self.qvel], -1)) < 1e10).all(-1)


@jax.jit  # `forward` and `step` share the trace
def read_out(model: Model, state: State, dynamics: Dynamics, qacc: Array) -> Data:
    d, tree, motion = model.description, tree_of(model.description), dynamics.motion
    pose, outcome = motion.pose, outcome_of(model, dynamics, qacc)
    subtree_com = outcome.subtree_means(motion.centres)
    tree_centres = jnp.concatenate([motion.centres[:1], pick(subtree_com, tree.roots[1:])])
    inertias = body_inertias(model, pose, motion.centres - tree_centres)
    return Data(
        **state._asdict(),
        qacc=qacc,
        xpos=pose.origin + pose.positions(tree.bodies),
        xmat=pose.rotations(tree.bodies),
        xquat=pose.quaternions(d, tree.bodies),
        xipos=pose.origin + motion.centres,
        site_xpos=pose.origin + pose.positions(tree.sites),
        site_xmat=pose.rotations(tree.sites),
        geom_xpos=pose.origin + pose.positions(tree.geoms),
        geom_xmat=pose.rotations(tree.geoms),
        subtree_com=pose.origin + subtree_com,
        cinert=pick(inertias.reshape(-1, 36).T, _CINERT).T,
        cvel=motion_at(motion.cvel, tree_centres),
        cfrc_ext=force_about(outcome.external, tree_centres),
        actuator_force=dynamics.actuators.force,
        qfrc_actuator=dynamics.qfrc_actuator,
        qfrc_constraint=outcome.qfrc_constraint,
        ten_length=dynamics.tendons.length,
        ten_velocity=dynamics.tendons.velocity,
        sensordata=read_sensors(outcome),
        too_many_contacts=dynamics.too_many_contacts,
        ncon=sum(
            ((x.law.weight > 0).sum(dtype=jnp.int32) for x in dynamics.contacts), jnp.int32(0)
        ),
    )
