"""Where the bodies are, and how each degree of freedom moves them.

Axes are the world's, but positions and spatial vectors are about an origin that travels with the
first moving body. So float32 is as precise a kilometre away as at the start.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._description import Description
from jvec.physics._spatial import (
    apply,
    compose,
    cross,
    cross_motion,
    multiply_quaternions,
    pick,
    rotation_of,
    spatial,
    sum_by,
    unit_quaternion,
)
from jvec.physics._tree import Fixed, tree_of


class Pose(NamedTuple):
    origin: Array  # [3], in the world
    rotation: Array  # [link, 3, 3]
    position: Array  # [link, 3]
    qpos: Array
    mocap_quat: Array

    def rotations(self, frames: Fixed) -> Array:
        return compose(pick(self.rotation, frames.link), frames.rotation)

    def positions(self, frames: Fixed, offsets: Any = None) -> Array:
        """Of the frames, or of the points at these `offsets` in them."""
        on_link = frames.position + (0 if offsets is None else apply(frames.rotation, offsets))
        return pick(self.position, frames.link) + apply(pick(self.rotation, frames.link), on_link)

    def quaternions(self, d: Description, frames: Fixed) -> Array:
        """With MuJoCo's signs, which a matrix does not hold."""
        tree = tree_of(d)
        half = (pick(self.qpos, d.jnt_qposadr) - d.qpos0[d.jnt_qposadr])[:, None] / 2
        hinges = jnp.concatenate([jnp.cos(half), jnp.sin(half) * d.jnt_axis], 1)
        own = jnp.where(
            tree.is_hinge[:, None], hinges, np.eye(4)[0] * ~tree.has_quaternion[:, None]
        )
        own += _for_each_joint(d, unit_quaternion(joint_quaternions(d, self.qpos)))
        rest = np.where(tree.is_free[:, None], np.eye(4)[0], tree.joints.quaternion)
        roots = jnp.concatenate([np.eye(4)[:1], unit_quaternion(self.mocap_quat)])
        (links,) = _down_the_tree(
            d,
            lambda a, b: (multiply_quaternions(*a, *b),),
            [roots],
            [multiply_quaternions(rest, own)],
        )
        return multiply_quaternions(pick(links, frames.link), frames.quaternion)


def joint_quaternions(d: Description, qpos: Array) -> Array:
    """`[joint, 4]`, for the free joints and the ball joints."""
    return pick(qpos, tree_of(d).quaternions.ravel()).reshape(-1, 4)


def pose_of(d: Description, qpos: Array, mocap_pos: Array, mocap_quat: Array) -> Pose:
    tree = tree_of(d)
    rotation, shift = _on_parents(d, qpos)
    first, leading = tree.joints.rotation[0], np.flatnonzero(tree.is_leading)
    origin = shift[0] * tree.is_leading[0] + apply(first, pick(shift, leading[1:]).sum(0))
    is_root = tree.joints.link == 0
    shift = jnp.where(tree.is_leading[:, None], 0, shift - is_root[:, None] * origin)

    def attach(parent: Any, own: Any) -> tuple[Array, Array]:
        return compose(parent[0], own[0]), parent[1] + apply(parent[0], own[1])

    roots = [jnp.eye(3)[None], jnp.zeros((1, 3))]
    if len(mocap_pos):
        mocap = rotation_of(mocap_quat), mocap_pos - origin
        roots = [jnp.concatenate(pair) for pair in zip(roots, mocap, strict=True)]
    rotation, position = _down_the_tree(d, attach, roots, [rotation, shift])
    return Pose(origin, rotation, jnp.concatenate([-origin[None], position[1:]]), qpos, mocap_quat)


def _down_the_tree(
    d: Description, attach: Callable[..., Any], roots: list[Array], joints: list[Array]
) -> list[Array]:
    """`[link, ...]` arrays from those of the `roots`, which are the world and the mocap bodies.

    `attach(parent, joint)` gives a link's values. It is called for a level of the tree at a time.
    """
    tree, levels = tree_of(d), [roots]
    links = [np.append(0, np.arange(1, len(roots[0])) + len(d.jnt_type))]
    for level in tree.levels:
        parents = np.searchsorted(links[-1], tree.joints.link[level])
        levels.append(
            attach([pick(x, parents) for x in levels[-1]], [pick(x, level) for x in joints])
        )
        links.append(level + 1)
    order = np.argsort(np.concatenate(links))
    return [pick(jnp.concatenate(each), order) for each in zip(*levels, strict=True)]


def _for_each_joint(d: Description, x: Array) -> Array:
    """From the joints that have a quaternion. The others get zeros."""
    return sum_by(np.eye(len(d.jnt_type))[:, tree_of(d).has_quaternion], x)


def _on_parents(d: Description, qpos: Array) -> tuple[Array, Array]:
    """Each joint's rotation and shift, in the frame of its parent link."""
    tree = tree_of(d)
    travel = pick(qpos, d.jnt_qposadr) - d.qpos0[d.jnt_qposadr]
    angle = travel[:, None, None]
    rotation = tree.constant + jnp.cos(angle) * tree.cosine + jnp.sin(angle) * tree.sine
    shift = tree.offset + travel[:, None] * tree.slide
    if tree.has_quaternion.any():
        is_free = tree.is_free[tree.has_quaternion, None]
        rest = np.where(is_free[..., None], np.eye(3), tree.joints.rotation[tree.has_quaternion])
        rotation += _for_each_joint(d, compose(rest, rotation_of(joint_quaternions(d, qpos))))
        places = (tree.quaternions[:, :3] - 3) * is_free
        shift += _for_each_joint(d, pick(qpos, places.ravel()).reshape(-1, 3) * is_free)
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


def drifts(d: Description, cdof: Array, qvel: Array) -> Array:
    """`[body, 6]`: the spatial accelerations if no dof accelerates."""
    tree, motions = tree_of(d), cdof * qvel[:, None]
    return sum_by(tree.moves, cross_motion(sum_by(tree.carriers, motions), motions))


def subtree_sums(d: Description, x: Array) -> Array:
    """`[dof, ...]` from `[body, ...]`: the sum over all that the dof moves.

    Leaves come first, so that a parent's sum goes on from its child's.
    """
    return sum_by(tree_of(d).moves.T[:, ::-1], x[::-1])


def jacobians(d: Description, cdof: Array, bodies: np.ndarray, wrenches: Array) -> Array:
    """`[row, dof]`: what a wrench on each of these bodies does to the dofs."""
    return apply(tree_of(d).moves[bodies, :, None] * cdof, wrenches)


class Motion(NamedTuple):
    """A state, and what follows from it without any force."""

    pose: Pose
    qvel: Array
    cdof: Array  # [dof, 6]
    cvel: Array  # [body, 6]
    drift: Array  # [body, 6]
    centres: Array  # [body, 3], of mass
