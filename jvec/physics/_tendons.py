"""Tendons' lengths: sums over joints, and over straight segments between sites."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._description import Description
from jvec.physics._kinematics import Motion, subtree_sums
from jvec.physics._spatial import cross, dot, normalize, pick, spatial, sum_by
from jvec.physics._tree import tree_of


class Tendons(NamedTuple):
    length: Array  # [tendon]
    velocity: Array
    jacobian: Array  # [tendon, dof]
    wrenches: Array  # [tendon, body, 6]: what a spatial one does for a unit of force


def tendons_of(d: Description, motion: Motion) -> Tendons:
    length = sum_by(d.tendon_coefficients, pick(motion.pose.qpos, d.jnt_qposadr))
    jacobian = d.tendon_coefficients @ np.eye(len(motion.qvel))[d.jnt_dofadr]
    wrenches = jnp.zeros((len(length), len(d.body_name), 6))
    if len(d.tendon_segments):
        tendon, *sites = d.tendon_segments.T
        start, end = (motion.pose.positions(tree_of(d).sites[x]) for x in sites)
        direction, lengths = normalize(end - start, np.eye(3)[0])
        push = spatial(cross(start, direction), direction)
        first, second = np.eye(len(d.body_name))[d.site_bodyid[sites]]
        is_own = tendon == np.arange(len(length))[:, None]
        wrenches = sum_by(is_own[:, None] * (second - first).T, push)
        length += sum_by(is_own, lengths)
        jacobian += dot(motion.cdof[:, None], subtree_sums(d, wrenches.swapaxes(0, 1))).T
    return Tendons(length, dot(jacobian, motion.qvel), jacobian, wrenches)
