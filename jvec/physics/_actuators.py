"""Actuators: a force that is affine in the control or activation, the length and the speed."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._description import (
    FILTEREXACT,
    INTEGRATOR,
    NO_DYNAMICS,
    ON_TENDON,
    Description,
    bounds,
)
from jvec.physics._kinematics import Motion
from jvec.physics._model import Model
from jvec.physics._spatial import clip, dot, pick, sum_by
from jvec.physics._tendons import Tendons
from jvec.physics._tree import tree_of


class Actuators(NamedTuple):
    length: Array  # [nu]
    velocity: Array
    force: Array
    damping: Array  # how much the force falls for each unit of speed
    moment: Array  # [nu, dof]
    act_dot: Array  # [na]


def actuate(model: Model, motion: Motion, tendons: Tendons, ctrl: Array, act: Array) -> Actuators:
    d, gear = model.description, model.actuator_gear
    target = d.actuator_trnid[:, 0] + len(d.jnt_type) * (d.actuator_trntype == ON_TENDON)
    lengths = jnp.concatenate([pick(motion.pose.qpos, d.jnt_qposadr), tendons.length])
    jacobian = jnp.concatenate([np.eye(model.nv)[d.jnt_dofadr], tendons.jacobian])
    length, moment = gear * pick(lengths, target), gear[:, None] * pick(jacobian, target)
    velocity, signal, act_dot = dot(moment, motion.qvel), clip(ctrl, *model.ctrlrange.T), act

    if model.na:
        own = _with_activation(d)
        wanted, rate = pick(signal, own), 1 / d.actuator_timeconst[own].clip(1e-15)
        act_dot = jnp.where(d.actuator_dyntype[own] == INTEGRATOR, wanted, (wanted - act) * rate)
        act = jnp.where(d.actuator_actearly[own], next_activation(d, act, act_dot), act)
        signal = signal.at[own].set(act)

    factors = jnp.stack([jnp.ones_like(length), length, velocity], 1)
    coefficients = model.actuator_gainprm * signal[:, None] + model.actuator_biasprm
    force = dot(coefficients, factors)
    low, high = bounds(d.actuator_forcelimited, d.actuator_forcerange).T
    is_saturated = d.actuator_forcelimited & ((force <= low) | (force >= high))
    force = jnp.where(d.actuator_forcelimited, clip(force, low, high), force)
    damping = jnp.where(is_saturated, 0, -coefficients[:, 2])
    return Actuators(length, velocity, force, damping, moment, act_dot)


def actuator_forces(d: Description, actuators: Actuators, compensation: Array) -> Array:
    """`[dof]`, with the `compensation` of gravity that counts towards a joint's force range."""
    forces = sum_by(actuators.moment.T, actuators.force)
    forces += compensation * d.jnt_actgravcomp[d.dof_jntid]
    is_limited = d.jnt_actfrclimited[d.dof_jntid]
    return jnp.where(is_limited, clip(forces, *d.jnt_actfrcrange[d.dof_jntid].T), forces)


def actuator_damping(d: Description, actuators: Actuators, qfrc_actuator: Array) -> Array:
    """`[nu]`. None at the end of a joint's force range, or on a tendon that joins two branches."""
    is_branching = np.isin(d.actuator_trnid[:, 0], np.flatnonzero(~tree_of(d).is_on_a_chain))
    damping = actuators.damping * ~(is_branching & (d.actuator_trntype == ON_TENDON))
    joints = d.actuator_trnid[:, 0] * (d.actuator_trntype != ON_TENDON)
    force, (low, high) = pick(qfrc_actuator, d.jnt_dofadr[joints]), d.jnt_actfrcrange[joints].T
    is_limited = d.jnt_actfrclimited[joints] & (d.actuator_trntype != ON_TENDON)
    return jnp.where(is_limited & ((force <= low) | (force >= high)), 0, damping)


def next_activation(d: Description, act: Array, act_dot: Array) -> Array:
    """After one timestep."""
    own = _with_activation(d)
    tau = d.actuator_timeconst[own].clip(1e-15)
    is_exact = d.actuator_dyntype[own] == FILTEREXACT
    time = np.where(is_exact, -tau * np.expm1(-d.timestep / tau), d.timestep)
    return clip(act + time * act_dot, *bounds(d.actuator_actlimited, d.actuator_actrange)[own].T)


def _with_activation(d: Description) -> np.ndarray:
    return np.flatnonzero(d.actuator_dyntype != NO_DYNAMICS)
