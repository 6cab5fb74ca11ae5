"""Passive forces: springs, dampers, gravity and its compensation, and drag."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._description import Description
from jvec.physics._kinematics import Motion, joint_quaternions, subtree_sums
from jvec.physics._model import Model
from jvec.physics._spatial import (
    apply,
    clip,
    conjugate,
    cross,
    cross_force,
    dot,
    force_about,
    motion_at,
    multiply_quaternions,
    pick,
    rotation_vector_of,
    spatial,
    sum_by,
)
from jvec.physics._tendons import Tendons
from jvec.physics._tree import tree_of


def spring_forces(d: Description, qpos: Array) -> Array:
    """`[dof]`: of the joints."""
    tree, places = tree_of(d), np.eye(len(d.dof_jntid))
    stretch = pick(qpos, tree.plain_qpos) - d.qpos_spring[tree.plain_qpos]
    stretch = sum_by(places[:, tree.plain_dofs], stretch)
    if d.jnt_stiffness[tree.has_quaternion].any():
        relaxed = conjugate(d.qpos_spring[tree.quaternions])
        twist = rotation_vector_of(multiply_quaternions(relaxed, joint_quaternions(d, qpos)))
        stretch += sum_by(places[:, tree.spins.ravel()], twist.ravel())
    return -d.jnt_stiffness[d.dof_jntid] * stretch


def tendon_forces(d: Description, tendons: Tendons) -> Array:
    """`[tendon]`: of their springs, which are slack between two lengths, and their dampers."""
    stretch = tendons.length - clip(tendons.length, *d.tendon_lengthspring.T)
    return -(d.tendon_stiffness * stretch + d.tendon_damping * tendons.velocity)


def gravity_compensation(model: Model, motion: Motion) -> Array:
    """`[dof]`."""
    d = model.description
    if not d.body_gravcomp.any():
        return jnp.zeros(model.nv)
    lift = -(d.body_gravcomp * model.body_mass)[:, None] * model.gravity
    return dot(motion.cdof, subtree_sums(d, spatial(cross(motion.centres, lift), lift)))


def inertial_forces(model: Model, inertias: Array, cvel: Array, acceleration: Array) -> Array:
    """`[body, 6]`: what would give each body this spatial acceleration, against gravity."""
    acceleration -= spatial(np.zeros(3), model.gravity)
    return apply(inertias, acceleration) + cross_force(cvel, apply(inertias, cvel))


def fluid_forces(model: Model, motion: Motion) -> Array:
    """`[body, 6]`: drag on the box that has each body's inertia."""
    d, centres = model.description, motion.centres
    has_mass = (tree_of(d).moves.any(1) & (model.body_mass > 1e-15))[:, None]
    moments = model.body_inertia / jnp.where(has_mass, model.body_mass[:, None], 1)
    sides = jnp.sqrt(jnp.maximum(6 * (moments.sum(1, keepdims=True) - 2 * moments), 1e-15))
    second, third = jnp.roll(sides, 1, 1), jnp.roll(sides, 2, 1)
    diameter = sides.mean(1, keepdims=True)

    rotation = motion.pose.rotations(tree_of(d).inertias)
    spin, speed = jnp.split(motion_at(motion.cvel, centres), 2, -1)
    spin, speed = apply(rotation.mT, spin), apply(rotation.mT, speed - d.wind)
    stokes = np.pi * d.viscosity * diameter
    torque = -(stokes * diameter**2 + d.density / 64 * sides * (second**4 + third**4) * abs(spin))
    force = -(3 * stokes + d.density / 2 * second * third * abs(speed))
    wrench = spatial(apply(rotation, torque * spin), apply(rotation, force * speed))
    return force_about(wrench, -centres) * has_mass
