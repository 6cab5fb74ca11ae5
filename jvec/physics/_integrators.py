"""Stage 7: from an acceleration to the next state.

A substep has one stage or four. Each follows an evaluation of the dynamics, and says where the next
one is. One loop runs them all, so the program holds the dynamics once.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._data import Dynamics
from jvec.physics._description import EULER, Description
from jvec.physics._inertia import mass_matrix, solve
from jvec.physics._spatial import cross, dot, pick, sum_by, turn
from jvec.physics._tree import tree_of


class Progress(NamedTuple):
    qpos: Array  # where to evaluate next
    qvel: Array
    start_qpos: Array  # of the substep
    start_qvel: Array
    travel: Array  # [nv], from that start to `qpos`
    mean_qvel: Array  # the stages' weighted sums so far
    mean_qacc: Array

    @classmethod
    def start(cls, qpos: Array, qvel: Array) -> "Progress":
        return cls(qpos, qvel, qpos, qvel, *[jnp.zeros_like(qvel)] * 3)


def count_stages(d: Description) -> int:
    return 1 if d.integrator == EULER else 4


def advance(
    d: Description, progress: Progress, evaluation: Dynamics, stage: Array
) -> tuple[Progress, Array]:
    """Also return the `qacc` that MuJoCo reports if this stage ends the substep."""
    if d.integrator == EULER:
        return _euler(d, evaluation), evaluation.qacc
    return _runge_kutta(d, progress, evaluation.qacc, stage % 4)


def _euler(d: Description, evaluation: Dynamics) -> Progress:
    """Semi-implicit, with implicit damping: `(M + h damping) new = M qacc`."""
    system, qacc, damping = evaluation.system, evaluation.qacc, d.timestep * d.dof_damping
    if damping.any():
        matrix = mass_matrix(d, system.cdof, system.inertias) + np.diag(damping)
        qacc -= solve(matrix, damping * qacc)
    qvel = evaluation.qvel + d.timestep * qacc
    return Progress.start(_move(d, evaluation.qpos, d.timestep * qvel), qvel)


def _runge_kutta(
    d: Description, progress: Progress, qacc: Array, stage: Array
) -> tuple[Progress, Array]:
    is_last = stage == 3
    weight = jnp.where((stage == 0) | is_last, 1 / 6, 1 / 3)
    rate = _rate_of_travel(d, progress.travel, progress.qvel)
    mean_qvel = progress.mean_qvel + weight * rate
    mean_qacc = progress.mean_qacc + weight * qacc
    time = d.timestep * jnp.where(stage < 2, 0.5, 1)
    travel = time * jnp.where(is_last, mean_qvel, rate)
    qpos = _move(d, progress.start_qpos, travel)
    qvel = progress.start_qvel + time * jnp.where(is_last, mean_qacc, qacc)
    within = progress.start_qpos, progress.start_qvel, travel, mean_qvel, mean_qacc
    after = Progress.start(qpos, qvel)[2:]
    rest = (jnp.where(is_last, *pair) for pair in zip(after, within, strict=True))
    return Progress(qpos, qvel, *rest), mean_qacc


def _rate_of_travel(d: Description, travel: Array, qvel: Array) -> Array:
    """Turns do not add as vectors, so a free joint's spin takes Munthe-Kaas's correction."""
    turns = tree_of(d).free_dofs[:, 3:].ravel()
    if not len(turns):
        return qvel
    angle, spin = (pick(x, turns).reshape(-1, 3) for x in (travel, qvel))
    square = dot(angle, angle)[:, None]
    series = 1 / 12 + square * (
        1 / 720 + square / 30240
    )  # (1 - a cot a) / 4 a^2, at half the angle
    correction = cross(angle, spin / 2 + series * cross(angle, spin))
    return qvel + sum_by(np.eye(len(qvel))[:, turns], correction.ravel())


def _move(d: Description, qpos: Array, travel: Array) -> Array:
    """`travel` is `[nv]`. A free joint's turn is about the body's own axes."""
    tree = tree_of(d)
    if not tree.is_free.any():
        return qpos + travel
    quaternions, turns = tree.free_qpos[:, 3:].ravel(), tree.free_dofs[:, 3:].ravel()
    coordinates = np.setdiff1d(np.arange(len(qpos)), quaternions)
    moved = pick(qpos, coordinates) + pick(travel, np.setdiff1d(np.arange(len(travel)), turns))
    turned = turn(pick(qpos, quaternions).reshape(-1, 4), pick(travel, turns).reshape(-1, 3))
    order = np.argsort(np.concatenate([coordinates, quaternions]))
    return pick(jnp.concatenate([moved, turned.ravel()]), order)
