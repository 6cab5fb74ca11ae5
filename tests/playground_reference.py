"""MuJoCo Playground's own task code, with converged C MuJoCo in the place of MJX."""

import contextlib
from unittest import mock

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct

from contenders.robots import reference_name
from mujoco_reference import converge
from reference_models import playground_model, playground_task

_INPUTS = "qpos", "qvel", "ctrl", "xfrc_applied", "mocap_pos", "mocap_quat"


class Data(struct.PyTreeNode):
    """What the tasks use of MJX's."""

    qpos: jax.Array
    qvel: jax.Array
    ctrl: jax.Array
    xfrc_applied: jax.Array
    mocap_pos: jax.Array
    mocap_quat: jax.Array
    qacc: jax.Array
    sensordata: jax.Array
    actuator_force: jax.Array
    xpos: jax.Array
    xmat: jax.Array
    site_xpos: jax.Array
    site_xmat: jax.Array

    @classmethod
    def of(cls, data):
        arrays = {name: np.array(getattr(data, name)) for name in cls.__dataclass_fields__}
        return cls(**arrays | {x: arrays[x].reshape(-1, 3, 3) for x in ("xmat", "site_xmat")})


def _in_mujoco(model, data, substeps):
    def run(bits):
        given, own = jax.tree.map(lambda x: np.array(x).view(float), bits), mujoco.MjData(model)
        for name in _INPUTS:
            setattr(own, name, getattr(given, name))
        mujoco.mj_step(model, own, substeps) if substeps else mujoco.mj_forward(model, own)
        return jax.tree.map(lambda x: x.view(np.uint32), Data.of(own))

    # As bits, since the callback's thread does not have x64 on.
    bits = jax.tree.map(lambda x: jnp.asarray(x, float).view(jnp.uint32), data)
    bits = jax.pure_callback(run, bits, bits, vmap_method="sequential")
    return jax.tree.map(lambda x: x.view(float), bits)


@contextlib.contextmanager
def playground(id, **overrides):
    """Playground's environment for one of our ids. It needs x64."""
    from mujoco import mjx
    from mujoco_playground import step

    model = converge(playground_model(id))

    def make_data(_, **given):
        given = {name: given[name] for name in _INPUTS if name in given}
        return jax.tree.map(jnp.asarray, Data.of(mujoco.MjData(model)).replace(**given))

    def advance(_, data, ctrl, substeps):
        return _in_mujoco(model, data.replace(ctrl=ctrl), substeps)

    with (
        mock.patch.multiple(step.__module__, make_data=make_data, step=advance),
        mock.patch.object(mjx, "forward", lambda _, data: _in_mujoco(model, data, 0)),
    ):
        yield playground_task(reference_name(id), model, **overrides)
