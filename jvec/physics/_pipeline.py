"""The stages in order: `forward` and `step`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jvec.extend import MAX_COUNT, as_count, sparse, vary_like
from jvec.physics import _forces, _integrators
from jvec.physics._constraints import count_rows, make_rows
from jvec.physics._data import Data, Dynamics, read_out
from jvec.physics._inertia import body_inertias
from jvec.physics._invweight import Invweights, invweights
from jvec.physics._kinematics import body_motions, dof_motions, pose_of
from jvec.physics._model import Model
from jvec.physics._solver import System, accelerate
from jvec.physics._tree import tree_of


def forward(model: Model, qpos: Any, qvel: Any, ctrl: Any = None) -> Data:
    """Evaluate the dynamics of one world, like `mj_forward`. Without `ctrl`, the controls are 0."""
    return _forward(*_checked(model, qpos, qvel, ctrl))


def step(model: Model, qpos: Any, qvel: Any, ctrl: Any = None, substeps: int = 1) -> Data:
    """Advance one world by `substeps` timesteps under the same controls, like `mj_step`."""
    substeps = as_count("substeps", substeps, maximum=MAX_COUNT // 4)
    return _step(*_checked(model, qpos, qvel, ctrl), substeps)


def as_vector(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    array = jnp.asarray(value, float)
    if array.shape != shape:
        raise ValueError(
            f"{name} must have the shape {shape}, got {array.shape}. Physics is written for one "
            "world; for several, use jax.vmap"
        )
    return array


def _checked(model: Model, qpos: Any, qvel: Any, ctrl: Any) -> tuple[Model, Array, Array, Array]:
    if not isinstance(model, Model):
        raise TypeError(f"model must be what jvec.physics.load returns, got {model!r:.200}")
    fields = vars(Model.of(model.description)).items()
    arrays = {n: as_vector(n, getattr(model, n), x.shape) for n, x in fields if n != "description"}
    return (
        model.replace(**arrays),
        as_vector("qpos", qpos, (model.nq,)),
        as_vector("qvel", qvel, (model.nv,)),
        as_vector("ctrl", np.zeros(model.nu) if ctrl is None else ctrl, (model.nu,)),
    )


@jax.jit  # `forward` and `step` share the trace
def _evaluate(
    model: Model, weights: Invweights, qpos: Array, qvel: Array, ctrl: Array, guess: Array
) -> Dynamics:
    d = model.description
    pose = pose_of(d, qpos)
    cdof, centres = dof_motions(d, pose), pose.positions(tree_of(d).inertias)
    cvel, inertias = body_motions(d, cdof, qvel), body_inertias(model, pose, centres)

    dof_forces = _forces.motor_forces(model, ctrl) + _forces.joint_forces(model, qpos, qvel)
    body_forces = -_forces.bias_forces(model, cdof, qvel, inertias, cvel)
    if d.density or d.viscosity:
        body_forces += _forces.fluid_forces(model, pose, centres, cvel)

    rows = make_rows(model, weights, pose, qpos, qvel, cvel)
    system = System(cdof, inertias, dof_forces, body_forces, rows)
    return Dynamics(qpos, qvel, pose, system, *accelerate(d, system, guess))


_read_out = jax.jit(read_out)


@sparse
def _forward(model: Model, qpos: Array, qvel: Array, ctrl: Array) -> Data:
    guess = jnp.ones(count_rows(model.description), bool)
    weights = invweights(model.description, model.body_mass, model.body_inertia)
    return _read_out(model, ctrl, _evaluate(model, weights, qpos, qvel, ctrl, guess))


@functools.partial(sparse, static_argnums=4)
def _step(model: Model, qpos: Array, qvel: Array, ctrl: Array, substeps: int) -> Data:
    d = model.description
    stages = substeps * _integrators.count_stages(d)
    weights = invweights(d, model.body_mass, model.body_inertia)

    def run_stage(stage: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        progress, guess, data = carry
        found = _evaluate(model, weights, progress.qpos, progress.qvel, ctrl, guess)

        def read() -> Data:
            return vary_like(_read_out(model, ctrl, found), data)

        data = lax.cond(stage == stages - 1, read, lambda: data)
        guess = found.pushes | ~(found.system.rows.weight > 0)  # a new touch probably pushes
        progress, qacc = _integrators.advance(d, progress, found, stage)
        return progress, guess, data._replace(qacc=qacc)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(_forward, model, qpos, qvel, ctrl))
    start = _integrators.Progress.start(qpos, qvel), jnp.ones(count_rows(d), bool), blank
    progress, _, data = lax.fori_loop(0, stages, run_stage, vary_like(start, model, ctrl))
    return data._replace(qpos=progress.qpos, qvel=progress.qvel)
