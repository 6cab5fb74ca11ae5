"""Stage 3: the forces that no constraint causes."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._kinematics import Pose
from jvec.physics._model import Model
from jvec.physics._spatial import (
    apply,
    clip,
    cross_force,
    cross_motion,
    force_about,
    motion_at,
    pick,
    spatial,
    sum_by,
)
from jvec.physics._tree import tree_of


def motor_forces(model: Model, ctrl: Array) -> Array:
    """`[dof]`."""
    d = model.description
    places = np.eye(model.nv)[:, d.jnt_dofadr[d.actuator_trnid[:, 0]]]
    return sum_by(places, model.actuator_gear * clip(ctrl, *model.ctrlrange.T))


def joint_forces(model: Model, qpos: Array, qvel: Array) -> Array:
    """`[dof]`: springs and dampers."""
    d = model.description
    coordinates = d.jnt_qposadr[d.dof_jntid]
    stretch = pick(qpos, coordinates) - d.qpos_spring[coordinates]
    return -d.jnt_stiffness[d.dof_jntid] * stretch - d.dof_damping * qvel


def bias_forces(model: Model, cdof: Array, qvel: Array, inertias: Array, cvel: Array) -> Array:
    """`[body, 6]`: what would hold the joints' speeds, against gravity and the motion itself."""
    tree, motions = tree_of(model.description), cdof * qvel[:, None]
    drift = sum_by(tree.moves, cross_motion(sum_by(tree.carriers, motions), motions))
    acceleration = drift - spatial(np.zeros(3), model.gravity)
    return apply(inertias, acceleration) + cross_force(cvel, apply(inertias, cvel))


def fluid_forces(model: Model, pose: Pose, centres: Array, cvel: Array) -> Array:
    """`[body, 6]`: drag on the box that has each body's inertia."""
    d = model.description
    has_mass = (tree_of(d).moves.any(1) & (model.body_mass > 1e-15))[:, None]
    moments = model.body_inertia / jnp.where(has_mass, model.body_mass[:, None], 1)
    sides = jnp.sqrt(jnp.maximum(6 * (moments.sum(1, keepdims=True) - 2 * moments), 1e-15))
    second, third = jnp.roll(sides, 1, 1), jnp.roll(sides, 2, 1)
    diameter = sides.mean(1, keepdims=True)

    rotation = pose.rotations(tree_of(d).inertias)
    spin, speed = jnp.split(motion_at(cvel, centres), 2, -1)
    spin, speed = apply(rotation.mT, spin), apply(rotation.mT, speed - d.wind)
    stokes = np.pi * d.viscosity * diameter
    torque = -(stokes * diameter**2 + d.density / 64 * sides * (second**4 + third**4) * abs(spin))
    force = -(3 * stokes + d.density / 2 * second * third * abs(speed))
    wrench = spatial(apply(rotation, torque * spin), apply(rotation, force * speed))
    return force_about(wrench, -centres) * has_mass
