"""MuJoCo as the reference for `jvec.physics`."""

import gymnasium
import jax
import mujoco
import numpy as np
from scipy import stats

import jvec
from jvec import physics

IDS = [id for id in jvec.list_envs() if id.endswith("-v5")]


def converge(model):
    """Have MuJoCo solve its constraints, and find its nearest points, as exactly as it can."""
    option = model.opt
    option.solver = mujoco.mjtSolver.mjSOL_NEWTON
    option.tolerance, option.iterations = 0, 100
    option.ls_tolerance, option.ls_iterations = 1e-8, 100
    option.ccd_tolerance, option.ccd_iterations = 1e-14, 1000
    return model


def make_converged(id, **options):
    reference = gymnasium.make(id, **options).unwrapped
    converge(reference.model)
    return reference


def scale_masses(model, factor):
    """By one factor or one for each body, with all that MuJoCo derives from them."""
    model.body_mass *= factor
    model.body_inertia *= np.reshape(factor, (-1, 1))
    mujoco.mj_setConst(model, mujoco.MjData(model))


def load(text):
    """Our model and MuJoCo's."""
    return physics.load(text), converge(mujoco.MjModel.from_xml_string(text))


@jax.jit
def accelerations(model, qpos, qvel):
    """Ours. The other readings are not compiled."""
    return physics.forward(model, qpos, qvel).qacc


def in_mujoco(reference, qpos, qvel, ctrl, substeps, **inputs):
    data = mujoco.MjData(reference)
    data.qpos, data.qvel, data.ctrl = qpos, qvel, ctrl
    for name, value in inputs.items():
        setattr(data, name, value)
    if substeps:
        mujoco.mj_step(reference, data, substeps)
    else:
        mujoco.mj_forward(reference, data)
    mujoco.mj_rnePostConstraint(reference, data)
    return data


def assert_equals_mujoco(got, expected):
    """A batch of our `Data`, and a list of MuJoCo's."""
    fields = got._asdict()
    assert not fields.pop("too_many_contacts").any()
    touches = np.ravel(fields.pop("ncon") > 0)  # the counts can differ, as for a lying capsule
    np.testing.assert_array_equal(touches, [data.ncon > 0 for data in expected])
    for name, ours in fields.items():
        theirs = np.reshape([getattr(data, name) for data in expected], ours.shape)
        np.testing.assert_allclose(ours, theirs, 1e-8, 1e-6, err_msg=name)


def assert_same_distribution(ours, theirs):
    """`[draw, ...]` of each, column by column. Rounding must not tell two constants apart."""
    ours, theirs = (np.float64(x).reshape(len(x), -1).round(4) for x in (ours, theirs))
    chances = stats.ks_2samp(ours, theirs, method="asymp").pvalue
    assert chances.min() > 0.002 / len(chances), f"column {chances.argmin()} differs"


def touching_bodies(data):
    """`[contact, 2]`. 0 is the world."""
    return data.model.geom_bodyid[data.contact.geom].reshape(-1, 2)


def has_limit(data):
    return np.any(data.efc_type == mujoco.mjtConstraint.mjCNSTR_LIMIT_JOINT.value)
