"""MuJoCo as the reference for `jvec.physics`."""

import gymnasium
import mujoco
import numpy as np

import jvec

from helpers import is_mujoco

IDS = list(filter(is_mujoco, jvec.list_envs()))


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


def touching_bodies(data):
    """`[contact, 2]`. 0 is the world."""
    return data.model.geom_bodyid[data.contact.geom].reshape(-1, 2)


def has_limit(data):
    return np.any(data.efc_type == mujoco.mjtConstraint.mjCNSTR_LIMIT_JOINT.value)
