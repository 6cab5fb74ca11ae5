"""Stage 1: where the bodies are, and how each degree of freedom moves them.

Axes are the world's, but positions and spatial vectors are about an origin that travels with the
first moving body. So float32 is as precise a kilometre away as at the start.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._description import Description
from jvec.physics._spatial import apply, compose, cross, pick, rotation_of, spatial, sum_by
from jvec.physics._tree import Fixed, tree_of


class Pose(NamedTuple):
    origin: Array  # [3], in the world
    rotation: Array  # [link, 3, 3]
    position: Array  # [link, 3]

    def rotations(self, frames: Fixed) -> Array:
        return compose(pick(self.rotation, frames.link), frames.rotation)

    def positions(self, frames: Fixed) -> Array:
        offsets = apply(pick(self.rotation, frames.link), frames.position)
        return pick(self.position, frames.link) + offsets


def pose_of(d: Description, qpos: Array) -> Pose:
    tree = tree_of(d)
    rotation, shift = _on_parents(d, qpos)
    first, leading = tree.joints.rotation[0], np.flatnonzero(tree.is_leading)
    origin = shift[0] + apply(first, pick(shift, leading[1:]).sum(0))
    is_root = tree.joints.link == 0
    shift = jnp.where(tree.is_leading[:, None], 0, shift - is_root[:, None] * origin)

    rotations, positions = [jnp.eye(3)[None]], [jnp.zeros((1, 3))]
    links = [np.zeros(1, int)]
    for joints in tree.levels:
        parents = np.searchsorted(links[-1], tree.joints.link[joints])
        parent = pick(rotations[-1], parents)
        rotations.append(compose(parent, pick(rotation, joints)))
        positions.append(pick(positions[-1], parents) + apply(parent, pick(shift, joints)))
        links.append(joints + 1)
    positions[0], order = -origin[None], np.argsort(np.concatenate(links))
    return Pose(origin, *(pick(jnp.concatenate(x), order) for x in (rotations, positions)))


def _on_parents(d: Description, qpos: Array) -> tuple[Array, Array]:
    """Each joint's rotation and shift, in the frame of its parent link."""
    tree = tree_of(d)
    travel = pick(qpos, d.jnt_qposadr) - d.qpos0[d.jnt_qposadr]
    angle = travel[:, None, None]
    rotation = tree.constant + jnp.cos(angle) * tree.cosine + jnp.sin(angle) * tree.sine
    shift = tree.offset + travel[:, None] * tree.slide
    if tree.is_free.any():
        free = pick(qpos, tree.free_qpos.ravel()).reshape(-1, 7)
        places = np.eye(len(travel))[:, tree.is_free]
        rotation += sum_by(places, rotation_of(free[:, 3:]))
        shift += sum_by(places, free[:, :3])
    return rotation, shift


def dof_motions(d: Description, pose: Pose) -> Array:
    """`[dof, 6]`: the spatial velocity for a unit of each, which MuJoCo calls `cdof`."""
    tree = tree_of(d)
    axis = apply(pick(pose.rotation, tree.dof_link), tree.dof_axis)
    turning = spatial(axis, cross(pick(pose.position, tree.dof_link), axis))
    return jnp.where(tree.dof_turns[:, None], turning, spatial(jnp.zeros_like(axis), axis))


def body_motions(d: Description, cdof: Array, rates: Array) -> Array:
    """`[body, 6]`: the Jacobian times `rates`, which are velocities or accelerations of dofs."""
    return sum_by(tree_of(d).moves, cdof * rates[:, None])


def subtree_sums(d: Description, x: Array) -> Array:
    """`[dof, ...]` from `[body, ...]`: the sum over all that the dof moves.

    Leaves come first, so that a parent's sum goes on from its child's.
    """
    return sum_by(tree_of(d).moves.T[:, ::-1], x[::-1])
