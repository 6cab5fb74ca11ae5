"""`forward` and `step`."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jvec.extend import MAX_COUNT, as_count, is_traced, sparse, vary_like
from jvec.physics._data import Data, read_out
from jvec.physics._dynamics import Dynamics, Inputs, State, dynamics_of
from jvec.physics._integrators import Progress, advance, count_stages
from jvec.physics._invweight import Masses, invweights
from jvec.physics._model import Model
from jvec.physics._solver import States, accelerate, blank_hints


def forward(
    model: Model,
    qpos: Any,
    qvel: Any,
    ctrl: Any = None,
    *,
    act: Any = None,
    qfrc_applied: Any = None,
    xfrc_applied: Any = None,
    mocap_pos: Any = None,
    mocap_quat: Any = None,
) -> Data:
    """Evaluate the dynamics of one world, like `mj_forward`. The arguments are those of `step`."""
    inputs = _inputs(model, ctrl, qfrc_applied, xfrc_applied, mocap_pos, mocap_quat)
    return _forward(_checked(model), _state(model, qpos, qvel, act), inputs)


def step(
    model: Model,
    qpos: Any,
    qvel: Any,
    ctrl: Any = None,
    substeps: int = 1,
    *,
    act: Any = None,
    qfrc_applied: Any = None,
    xfrc_applied: Any = None,
    mocap_pos: Any = None,
    mocap_quat: Any = None,
) -> Data:
    """Advance one world by `substeps` timesteps under the same controls, like `mj_step`.

    Args:
        ctrl: `[nu]`; zeros by default.
        act: `[na]`: the activations, which a model that has any needs. Pass on `Data.act`.
        qfrc_applied: `[nv]`: forces of your own on the dofs.
        xfrc_applied: `[body, 6]`: a force and a torque at each centre of mass, in the world's axes.
        mocap_pos: `[mocap body, 3]`; by default as in the file.
        mocap_quat: `[mocap body, 4]`.
    """
    substeps = as_count("substeps", substeps, maximum=MAX_COUNT // 4)
    inputs = _inputs(model, ctrl, qfrc_applied, xfrc_applied, mocap_pos, mocap_quat)
    return _step(_checked(model), _state(model, qpos, qvel, act), inputs, substeps)


def as_vector(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    array = jnp.asarray(value, float)
    if array.shape != shape:
        raise ValueError(
            f"{name} must have the shape {shape}, got {array.shape}. Physics is written for one "
            "world; for several, use jax.vmap"
        )
    return array


def _checked(model: Model) -> Model:
    """Damping or friction loss that is known to be zero becomes None, and its stage is left out."""
    nominal, arrays = Model.of(model.description), dict[str, Array | None]()
    for name in (field.name for field in dataclasses.fields(model)[1:]):
        arrays[name] = as_vector(name, value := getattr(model, name), getattr(nominal, name).shape)
        if name in ("dof_damping", "dof_frictionloss") and not (is_traced(value) or np.any(value)):
            arrays[name] = None
    return model.replace(**arrays)


def _state(model: Model, qpos: Any, qvel: Any, act: Any) -> State:
    if act is None and model.na:
        raise ValueError(
            f"this model's actuators have activations, so pass act=: zeros({model.na}) at the "
            "start, and then the last step's data.act"
        )
    values, sizes = (qpos, qvel, () if act is None else act), (model.nq, model.nv, model.na)
    return State(*map(as_vector, State._fields, values, zip(sizes)))


def _inputs(model: Model, *values: Any) -> Inputs:
    if not isinstance(model, Model):
        raise TypeError(f"model must be what jvec.physics.load returns, got {model!r:.200}")
    d = model.description
    zeros = np.zeros(model.nu), np.zeros(model.nv), np.zeros((len(d.body_name), 6))
    defaults = *zeros, d.body_pos[d.body_is_mocap], d.body_quat[d.body_is_mocap]
    given = zip(Inputs._fields, values, defaults, strict=True)
    return Inputs(
        *(as_vector(name, usual if x is None else x, usual.shape) for name, x, usual in given)
    )


@functools.partial(jax.jit, static_argnums=0)  # `forward` and `step` share the trace
def _accelerate(d: Any, dynamics: Dynamics, hints: States) -> tuple[Array, States]:
    """A world whose contacts do not fit in its list gets NaN, as one that has diverged."""
    qacc, hints = accelerate(d, dynamics.system, hints)
    return qacc + jnp.sqrt(-dynamics.too_many_contacts.astype(qacc.dtype)), hints


@sparse
def _forward(model: Model, state: State, inputs: Inputs) -> Data:
    d = model.description
    dynamics = dynamics_of(model, invweights(d, Masses.of(model)), state, inputs)
    qacc, _ = _accelerate(d, dynamics, blank_hints(dynamics.system))
    return read_out(model, state, dynamics, qacc)


@functools.partial(sparse, static_argnums=3)
def _step(model: Model, state: State, inputs: Inputs, substeps: int) -> Data:
    d = model.description
    weights, stages = invweights(d, Masses.of(model)), substeps * count_stages(d)

    def run_stage(stage: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        progress, hints, data = carry
        dynamics = dynamics_of(model, weights, progress.state, inputs)
        qacc, hints = _accelerate(d, dynamics, hints)

        def read_if(is_due: Array, *names: str) -> dict[str, Array]:
            def read() -> dict[str, Array]:
                found = read_out(model, progress.state, dynamics, qacc)
                return vary_like({name: getattr(found, name) for name in names}, data)

            return lax.cond(is_due, read, lambda: {name: getattr(data, name) for name in names})

        # As in MuJoCo, sensors read the first stage of a substep, and all else the last.
        readings = read_if(stage == stages - 1, *Data._fields)
        if count_stages(d) > 1 and len(d.sensor_type):
            readings |= read_if(stage == stages - count_stages(d), "sensordata")
        readings["too_many_contacts"] = data.too_many_contacts | dynamics.too_many_contacts
        progress, readings["qacc"] = advance(model, progress, dynamics, qacc, stage)
        return vary_like(progress, data), hints, Data(**readings)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(_forward, model, state, inputs))
    hints = blank_hints(dynamics_of.eval_shape(model, weights, state, inputs).system)
    start = vary_like((Progress.at(state), hints, blank), model, inputs)
    progress, _, data = lax.fori_loop(0, stages, run_stage, start)
    return data._replace(**progress.state._asdict())
