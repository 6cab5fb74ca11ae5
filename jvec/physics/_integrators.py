"""From an acceleration to the next state.

A substep has one stage or four. Each follows an evaluation of the dynamics, and says where the next
one is. One loop runs them all, so the program holds the dynamics once.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._actuators import actuator_damping, next_activation
from jvec.physics._description import EULER, RK4, Description
from jvec.physics._dynamics import Dynamics, State
from jvec.physics._inertia import mass_matrix, solve
from jvec.physics._kinematics import joint_quaternions, subtree_sums
from jvec.physics._model import Model
from jvec.physics._spatial import (
    apply,
    compose,
    cross,
    cross_matrix,
    dot,
    look_up,
    pick,
    sum_by,
    symmetric,
    turn,
)
from jvec.physics._tree import tree_of


class Progress(NamedTuple):
    state: State  # where to evaluate next
    start: State  # of the substep
    travel: Array  # [nv], from that start to `state`
    mean_rates: State  # the stages' weighted sums so far. That of `qpos` is `[nv]`

    @classmethod
    def at(cls, state: State) -> "Progress":
        zeros = jnp.zeros_like(state.qvel)
        return cls(state, state, zeros, State(zeros, zeros, jnp.zeros_like(state.act)))


def count_stages(d: Description) -> int:
    return 4 if d.integrator == RK4 else 1


def advance(
    model: Model, progress: Progress, dynamics: Dynamics, qacc: Array, stage: Array
) -> tuple[Progress, Array]:
    """Also return the `qacc` that MuJoCo reports if this stage ends the substep."""
    d, (qpos, qvel, act), act_dot = model.description, progress.state, dynamics.actuators.act_dot
    if d.integrator == RK4:
        rates = State(_rate_of_travel(d, progress.travel, qvel), qacc, act_dot)
        return _runge_kutta(d, progress, rates, stage % 4)
    qvel += d.timestep * _damped(model, dynamics, qacc)
    after = State(_move(d, qpos, d.timestep * qvel), qvel, next_activation(d, act, act_dot))
    return Progress.at(after), qacc


def _damped(model: Model, dynamics: Dynamics, qacc: Array) -> Array:
    """Damping acts at the new speeds: `(M + h damping) new = M qacc`.

    Euler takes only the joints' that way. `implicitfast` also takes the actuators' and the
    tendons', unless a tendon joins two branches.
    """
    d, system, damping = model.description, dynamics.system, jnp.zeros((model.nv, model.nv))
    if d.integrator == EULER and (model.dof_damping is None or not d.eulerdamp):
        return qacc
    if model.dof_damping is not None:
        damping += model.dof_damping * np.eye(model.nv)
    if d.integrator != EULER:
        rows = jnp.concatenate([dynamics.actuators.moment, dynamics.tendons.jacobian])
        rates = actuator_damping(d, dynamics.actuators, dynamics.qfrc_actuator)
        rates = jnp.concatenate([rates, d.tendon_damping * tree_of(d).is_on_a_chain])
        damping += symmetric(sum_by(rows.T * rates, rows))
    matrix = mass_matrix(d, system.cdof, system.inertias, system.armature) + d.timestep * damping
    qacc -= solve(matrix, apply(d.timestep * damping, qacc))
    if d.integrator == EULER or not len(dofs := tree_of(d).lone_dofs):
        return qacc
    blocks = look_up(symmetric(matrix).ravel(), dofs[..., None] * model.nv + dofs[:, None])
    inertias = look_up(subtree_sums(d, system.inertias), dofs[:, 0])
    own = (look_up(x, dofs) for x in (system.cdof, dynamics.motion.qvel, qacc))
    return qacc.at[dofs].set(jax.vmap(partial(_tumbling, d.timestep))(blocks, inertias, *own))


def _tumbling(
    timestep: Any, matrix: Array, inertia: Array, cdof: Array, qvel: Array, qacc: Array
) -> Array:
    """`implicitfast` takes a lone free body's gyroscopic force at its new spin too."""
    axes, spin, momenta = cdof[3:, :3].T, qvel[3:], apply(inertia, cdof[3:]).T
    linear, angular = momenta[3:], compose(cdof[3:], momenta)  # for a unit of each spin

    def slope(turning: Array, momentum: Array) -> Array:
        """Of the cross product of the two, which are both linear in the spin."""
        first, second = (cross_matrix(apply(x, spin)) for x in (turning, momentum))
        return compose(first, momentum) - compose(second, turning)

    slopes = timestep * jnp.concatenate([slope(axes, linear), slope(jnp.eye(3), angular)])
    changes = jax.vmap(solve, (None, 1), 1)(matrix, slopes)
    columns = (np.eye(3) + changes[3:]).T
    adjugate = cross(jnp.roll(columns, -1, 0), jnp.roll(columns, 1, 0))
    return qacc - apply(changes, apply(adjugate, qacc[3:]) / dot(adjugate[0], columns[0]))


def _runge_kutta(
    d: Description, progress: Progress, rates: State, stage: Array
) -> tuple[Progress, Array]:
    is_last, start = stage == 3, progress.start
    weight = jnp.where((stage == 0) | is_last, 1 / 6, 1 / 3)
    means = jax.tree.map(lambda total, rate: total + weight * rate, progress.mean_rates, rates)
    time = d.timestep * jnp.where(stage < 2, 0.5, 1)
    travel, speeding, act = jax.tree.map(lambda *x: time * jnp.where(is_last, *x), means, rates)
    act = jnp.where(is_last, next_activation(d, start.act, means.act), start.act + act)
    state = State(_move(d, start.qpos, travel), start.qvel + speeding, act)
    rest = jax.tree.map(
        lambda *x: jnp.where(is_last, *x), Progress.at(state)[1:], (start, travel, means)
    )
    return Progress(state, *rest), means.qvel


def _rate_of_travel(d: Description, travel: Array, qvel: Array) -> Array:
    """Turns do not add as vectors, so a quaternion's spin takes Munthe-Kaas's correction."""
    turns = tree_of(d).spins.ravel()
    if not len(turns):
        return qvel
    angle, spin = (pick(x, turns).reshape(-1, 3) for x in (travel, qvel))
    square = dot(angle, angle)[:, None]
    # (1 - a cot a) / 4 a^2, at half the angle
    series = 1 / 12 + square * (1 / 720 + square / 30240)
    correction = cross(angle, spin / 2 + series * cross(angle, spin))
    return qvel + sum_by(np.eye(len(qvel))[:, turns], correction.ravel())


def _move(d: Description, qpos: Array, travel: Array) -> Array:
    """`travel` is `[nv]`. A quaternion turns about the body's own axes."""
    tree = tree_of(d)
    if not tree.has_quaternion.any():
        return qpos + travel
    moved = pick(qpos, tree.plain_qpos) + pick(travel, tree.plain_dofs)
    turned = turn(joint_quaternions(d, qpos), pick(travel, tree.spins.ravel()).reshape(-1, 3))
    order = np.argsort(np.append(tree.plain_qpos, tree.quaternions))
    return pick(jnp.concatenate([moved, turned.ravel()]), order)
