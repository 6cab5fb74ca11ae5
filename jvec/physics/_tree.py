"""Tables of the kinematic tree, worked out once in NumPy.

Link 0 is the world. Link `j + 1` is the frame of joint `j`'s body after that joint, moved to its
anchor. Bodies, geoms and sites are fixed to links.
"""

import dataclasses
import functools

import numpy as np

from jvec.physics._description import FREE, HINGE, SLIDE, Description, Tables, rotation_matrices


@dataclasses.dataclass
class Fixed(Tables):
    """Frames that are fixed to links."""

    link: np.ndarray  # [frame]
    rotation: np.ndarray  # [frame, 3, 3]
    position: np.ndarray  # [frame, 3]

    def child(self, index: np.ndarray, rotation: np.ndarray, position: np.ndarray) -> "Fixed":
        """Frames that are given relative to the frames `index` of these."""
        parent = self.rotation[index]
        position = self.position[index] + (parent @ position[..., None])[..., 0]
        return Fixed(self.link[index], _snap(parent @ rotation), _snap(position))


def _snap(x: np.ndarray) -> np.ndarray:
    """Make 0 and 1 exact where only rounding hides them, so that their products can be dropped."""
    return np.where(abs(x - x.round()) < 1e-14, x.round(), x)


class Tree(Tables):
    def __init__(self, d: Description) -> None:
        self.is_free, is_hinge, is_slide = (d.jnt_type == kind for kind in (FREE, HINGE, SLIDE))
        self.joints, self.bodies = _attach(d)  # the joints at rest, on their parent links
        everybody = np.arange(len(d.body_name))
        self.inertias = self.bodies.child(everybody, rotation_matrices(d.body_iquat), d.body_ipos)
        self.geoms = self.bodies.child(d.geom_bodyid, rotation_matrices(d.geom_quat), d.geom_pos)
        self.sites = self.bodies.child(d.site_bodyid, np.eye(3), d.site_pos)

        # On its parent, a link's rotation is `constant + cos * cosine + sin * sine`.
        axis, hinges = _snap(d.jnt_axis), is_hinge[:, None, None]
        rest = self.joints.rotation * ~self.is_free[:, None, None]
        self.cosine = _snap(rest @ (np.eye(3) - axis[:, None] * axis[..., None])) * hinges
        self.sine = _snap(rest @ np.cross(np.eye(3), axis[:, None])) * hinges
        self.constant = _snap(rest - self.cosine)
        self.slide = _snap((rest @ axis[..., None])[..., 0]) * is_slide[:, None]
        self.offset = self.joints.position * ~self.is_free[:, None]
        self.free_qpos = d.jnt_qposadr[self.is_free, None] + np.arange(7)  # [free joint, 7]
        self.free_dofs = d.jnt_dofadr[self.is_free, None] + np.arange(6)

        lineage = np.eye(len(axis) + 1, dtype=bool)  # [link, link]: itself and its ancestors
        for joint, parent in enumerate(self.joints.link):
            lineage[joint + 1] |= lineage[parent]
        depth = lineage.sum(1)[1:]
        self.levels = [np.flatnonzero(depth == level) for level in np.unique(depth)]  # of joints

        # These joints place the first moving body, up to the anchor of the first that turns it.
        turns = np.cumsum(~is_slide) - ~is_slide
        self.is_leading = (d.jnt_bodyid == d.jnt_bodyid[0]) & (turns == 0)

        dofs, links = np.arange(len(d.dof_jntid)), d.dof_jntid + 1
        part, is_free = dofs - d.jnt_dofadr[d.dof_jntid], self.is_free[d.dof_jntid]
        self.dof_turns = np.where(is_free, part >= 3, is_hinge[d.dof_jntid])
        self.dof_link = np.where(is_free & (part < 3), 0, links)  # the frame of its axis
        self.dof_axis = np.where(is_free[:, None], np.eye(3)[part % 3], axis[d.dof_jntid])
        self.moves = lineage[self.bodies.link][:, links]  # [body, dof]
        self.ancestors = lineage[links][:, links] & (dofs <= dofs[:, None])  # [dof, dof]
        # [dof, dof]: what moves its axis. A free joint's three turns act as one.
        self.carriers = self.ancestors & (dofs < (dofs - part % 3)[:, None])

        roots = everybody.copy()
        for body, parent in enumerate(d.body_parentid):
            roots[body] = roots[parent] if parent else body
        self.same_tree = roots == roots[:, None]  # [body, body]

        # The links in the pose `qpos0`, in the world's frame.
        rotation, position = [np.eye(3)], [np.zeros(3)]
        for joint, parent in enumerate(self.joints.link):
            position.append(position[parent] + rotation[parent] @ self.joints.position[joint])
            rotation.append(rotation[parent] @ self.joints.rotation[joint])
        self.rest = Fixed(np.zeros(len(rotation), int), np.array(rotation), np.array(position))
        self.rest_axis = np.einsum("dij,dj->di", self.rest.rotation[self.dof_link], self.dof_axis)

    def at_rest(self, frames: Fixed) -> Fixed:
        return self.rest.child(frames.link, frames.rotation, frames.position)


def _attach(d: Description) -> tuple[Fixed, Fixed]:
    joints, bodies = [], [Fixed(np.zeros(1, int), np.eye(3)[None], np.zeros((1, 3)))]
    only, rotations = np.zeros(1, int), rotation_matrices(d.body_quat)
    for body in range(1, len(d.body_name)):
        frame = bodies[d.body_parentid[body]].child(only, rotations[body], d.body_pos[body])
        for joint in np.flatnonzero(d.jnt_bodyid == body):
            anchor = d.jnt_pos[joint] * (d.jnt_type[joint] == HINGE)
            joints.append(frame.child(only, np.eye(3), anchor))
            frame = Fixed(np.array([joint + 1]), np.eye(3)[None], -anchor[None])
        bodies.append(frame)
    return _concatenate(joints), _concatenate(bodies)


def _concatenate(frames: list[Fixed]) -> Fixed:
    return Fixed(*map(np.concatenate, zip(*map(dataclasses.astuple, frames), strict=True)))


tree_of = functools.lru_cache(64)(Tree)
