"""The stages up to the solver, in order: from a state to the system that gives its acceleration."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jvec.physics import _forces
from jvec.physics._actuators import Actuators, actuate, actuator_forces
from jvec.physics._collision import collide
from jvec.physics._contacts import Contacts, Scene
from jvec.physics._inertia import body_inertias
from jvec.physics._invweight import Invweights
from jvec.physics._kinematics import Motion, body_motions, dof_motions, drifts, pose_of
from jvec.physics._model import Model
from jvec.physics._rows import KINDS, Given, Rows
from jvec.physics._solver import System
from jvec.physics._spatial import force_about, sum_by
from jvec.physics._tendons import Tendons, tendons_of
from jvec.physics._tree import tree_of


class State(NamedTuple):
    qpos: Array
    qvel: Array
    act: Array


class Inputs(NamedTuple):
    """What stays the same through a step's substeps."""

    ctrl: Array
    qfrc_applied: Array
    xfrc_applied: Array
    mocap_pos: Array
    mocap_quat: Array


class Dynamics(NamedTuple):
    motion: Motion
    tendons: Tendons
    actuators: Actuators
    qfrc_actuator: Array
    applied: Array  # [body, 6]: `xfrc_applied`, as spatial forces
    system: System

    @property
    def contacts(self) -> list[Contacts]:
        return [x for x in self.system.constraints if isinstance(x, Contacts)]

    @property
    def too_many_contacts(self) -> Array:
        counts = (x.count > x.pairs.capacity for x in self.contacts if x.count is not None)
        return next(counts, jnp.array(False))


@jax.jit  # `forward` and `step` share the trace
def dynamics_of(model: Model, weights: Invweights, state: State, inputs: Inputs) -> Dynamics:
    d, tree, qvel = model.description, tree_of(model.description), state.qvel
    pose = pose_of(d, state.qpos, inputs.mocap_pos, inputs.mocap_quat)
    cdof, centres = dof_motions(d, pose), pose.positions(tree.bodies, model.body_ipos)
    motion = Motion(pose, qvel, cdof, body_motions(d, cdof, qvel), drifts(d, cdof, qvel), centres)
    inertias, tendons = body_inertias(model, pose, centres), tendons_of(d, motion)

    actuators = actuate(model, motion, tendons, inputs.ctrl, state.act)
    compensation = _forces.gravity_compensation(model, motion)
    qfrc_actuator = actuator_forces(d, actuators, compensation)
    dof_forces = qfrc_actuator + inputs.qfrc_applied + _forces.spring_forces(d, state.qpos)
    dof_forces += compensation * ~d.jnt_actgravcomp[d.dof_jntid]
    dof_forces += sum_by(tendons.jacobian.T, _forces.tendon_forces(d, tendons))
    if model.dof_damping is not None:
        dof_forces -= model.dof_damping * qvel
    applied = force_about(jnp.roll(inputs.xfrc_applied, 3, 1), -centres)
    body_forces = applied - _forces.inertial_forces(model, inertias, motion.cvel, motion.drift)
    if d.density or d.viscosity:
        body_forces += _forces.fluid_forces(model, motion)

    rows = (kind(Given(model, weights, motion, tendons)) for kind in KINDS)
    frictions = jnp.concatenate([model.geom_friction, model.pair_friction.ravel()])
    geoms = pose.positions(tree.geoms), pose.rotations(tree.geoms)
    contacts = collide(d, Scene(*geoms, frictions, weights.body[:, 0], motion.cvel))
    constraints: list[Rows | Contacts] = [*(x for x in rows if x is not None), *contacts]
    system = System(cdof, inertias, model.dof_armature, dof_forces, body_forces, constraints)
    return Dynamics(motion, tendons, actuators, qfrc_actuator, applied, system)
