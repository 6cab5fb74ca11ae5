"""Tables of the kinematic tree, worked out once in NumPy.

Link 0 is the world. Link `j + 1` is the frame of joint `j`'s body after that joint, moved to its
anchor. The mocap bodies are the last links. Bodies, geoms and sites are fixed to links.
"""

import dataclasses
import functools

import numpy as np

from jvec.physics._description import (
    BALL,
    FREE,
    HINGE,
    SLIDE,
    Description,
    Tables,
    rotation_matrices,
)

_UNTURNED = np.eye(4)[:1]


@dataclasses.dataclass
class Fixed(Tables):
    """Frames that are fixed to links."""

    link: np.ndarray  # [frame]
    quaternion: np.ndarray  # [frame, 4]
    rotation: np.ndarray  # [frame, 3, 3]: the same
    position: np.ndarray  # [frame, 3]

    @classmethod
    def on(cls, link: int, position: np.ndarray) -> "Fixed":
        return cls(np.array([link]), _UNTURNED, np.eye(3)[None], position[None])

    @classmethod
    def join(cls, frames: list["Fixed"]) -> "Fixed":
        return cls(*map(np.concatenate, zip(*(vars(x).values() for x in frames), strict=True)))

    def __getitem__(self, index: np.ndarray) -> "Fixed":
        return Fixed(*(x[index] for x in vars(self).values()))

    def child(self, quaternion: np.ndarray, position: np.ndarray) -> "Fixed":
        """Frames that are given relative to these."""
        position = self.position + (self.rotation @ position[..., None])[..., 0]
        rotation = self.rotation @ rotation_matrices(quaternion)
        quaternion = quaternion_products(self.quaternion, quaternion)
        return Fixed(self.link, _snap(quaternion), _snap(rotation), _snap(position))


def quaternion_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`[n, 4]`, of unit length."""
    w = a[:, :1] * b[:, :1] - (a[:, 1:] * b[:, 1:]).sum(1, keepdims=True)
    product = np.c_[w, a[:, :1] * b[:, 1:] + b[:, :1] * a[:, 1:] + np.cross(a[:, 1:], b[:, 1:])]
    return product / np.linalg.norm(product, axis=1, keepdims=True)


def _snap(x: np.ndarray) -> np.ndarray:
    """Make 0 and 1 exact where only rounding hides them, so that their products can be dropped."""
    return np.where(abs(x - x.round()) < 1e-14, x.round(), x)


class Tree(Tables):
    def __init__(self, d: Description) -> None:
        kinds = (d.jnt_type == kind for kind in (FREE, BALL, HINGE, SLIDE))
        self.is_free, self.is_ball, self.is_hinge, is_slide = kinds
        self.joints, self.bodies = _attach(d)  # the joints at rest, on their parent links
        self.inertias = self.bodies.child(d.body_iquat, d.body_ipos)
        self.geoms = self.bodies[d.geom_bodyid].child(d.geom_quat, d.geom_pos)
        self.sites = self.bodies[d.site_bodyid].child(d.site_quat, d.site_pos)

        # On its parent, a link's rotation is `constant + cos * cosine + sin * sine`.
        self.has_quaternion = self.is_free | self.is_ball
        axis, hinges = _snap(d.jnt_axis), self.is_hinge[:, None, None]
        rest = self.joints.rotation * ~self.has_quaternion[:, None, None]
        self.cosine = _snap(rest @ (np.eye(3) - axis[:, None] * axis[..., None])) * hinges
        self.sine = _snap(rest @ np.cross(np.eye(3), axis[:, None])) * hinges
        self.constant = _snap(rest - self.cosine)
        self.slide = _snap((rest @ axis[..., None])[..., 0]) * is_slide[:, None]
        self.offset = self.joints.position * ~self.is_free[:, None]

        # For each joint that has a quaternion: where that is in `qpos`, and its three dofs.
        starts = np.c_[d.jnt_qposadr, d.jnt_dofadr] + 3 * self.is_free[:, None]
        starts = starts[self.has_quaternion]
        self.quaternions, self.spins = starts[:, :1] + np.arange(4), starts[:, 1:] + np.arange(3)
        dofs, links = np.arange(len(d.dof_jntid)), d.dof_jntid + 1
        self.plain_dofs = np.setdiff1d(dofs, self.spins)  # the others, and their coordinates
        self.plain_qpos = np.setdiff1d(np.arange(len(d.qpos0)), self.quaternions)

        # [link, link]: itself and its ancestors
        lineage = np.eye(1 + len(axis) + d.body_is_mocap.sum(), dtype=bool)
        for joint, parent in enumerate(self.joints.link):
            lineage[joint + 1] |= lineage[parent]
        depth = lineage.sum(1)[1 : len(axis) + 1]
        self.levels = [np.flatnonzero(depth == level) for level in np.unique(depth)]  # of joints

        # These joints place the first moving body, up to the anchor of the first that turns it.
        turns = np.cumsum(~is_slide) - ~is_slide
        self.is_leading = (d.jnt_bodyid == d.jnt_bodyid[0]) & (turns == 0)
        self.is_leading &= self.joints.link[0] == 0

        part, is_triple = dofs - d.jnt_dofadr[d.dof_jntid], self.has_quaternion[d.dof_jntid]
        self.dof_turns = np.isin(dofs, self.spins) | self.is_hinge[d.dof_jntid]
        self.dof_link = np.where(is_triple & ~self.dof_turns, 0, links)  # the frame of its axis
        self.dof_axis = np.where(is_triple[:, None], np.eye(3)[part % 3], axis[d.dof_jntid])
        self.moves = lineage[self.bodies.link][:, links]  # [body, dof]
        self.ancestors = lineage[links][:, links] & (dofs <= dofs[:, None])  # [dof, dof]
        # [dof, dof]: what moves its axis. The three turns of a quaternion act as one.
        self.carriers = self.ancestors & (dofs < (dofs - part % 3)[:, None])

        is_lone = self.is_free & (lineage[1 : len(axis) + 1, 1 : len(axis) + 1].sum(0) == 1)
        self.lone_dofs = d.jnt_dofadr[is_lone, None] + np.arange(6)  # of trees with no other joint

        # [tendon]: whether all that moves it lies on one path from a root
        tendon, *sites = d.tendon_segments.T
        spans = d.tendon_coefficients[:, d.dof_jntid] != 0
        np.logical_or.at(spans, tendon, self.moves[d.site_bodyid[sites]].any(0))
        self.is_on_a_chain = ~(spans @ ~(self.ancestors | self.ancestors.T) & spans).any(1)

        self.subtrees = np.eye(len(d.body_name), dtype=bool)  # [body, body]: it and all below it
        for body in range(len(d.body_name) - 1, 0, -1):
            self.subtrees[d.body_parentid[body]] |= self.subtrees[body]
        self.roots = np.append(0, self.subtrees[1:, 1:].argmax(0) + 1)  # of each body's tree

        # The links in the pose `qpos0`, in the world's frame.
        world, mocap = Fixed.on(0, np.zeros(3)), np.flatnonzero(d.body_is_mocap)
        placed = world[0 * mocap].child(d.body_quat[mocap], d.body_pos[mocap])
        frames = [world] * (1 + len(axis)) + [placed[np.array([i])] for i in range(len(mocap))]
        for joint, parent in enumerate(self.joints.link):
            own = self.joints[np.array([joint])]
            frames[joint + 1] = frames[parent].child(own.quaternion, own.position)
        self.rest = Fixed.join(frames)
        self.rest_axis = np.einsum("dij,dj->di", self.rest.rotation[self.dof_link], self.dof_axis)

    def at_rest(self, frames: Fixed) -> Fixed:
        return self.rest[frames.link].child(frames.quaternion, frames.position)


def _attach(d: Description) -> tuple[Fixed, Fixed]:
    joints, bodies = [], [Fixed.on(0, np.zeros(3))]
    mocap_links = len(d.jnt_type) + np.cumsum(d.body_is_mocap)
    for body in range(1, len(d.body_name)):
        frame = bodies[d.body_parentid[body]].child(d.body_quat[body, None], d.body_pos[body])
        for joint in np.flatnonzero(d.jnt_bodyid == body).tolist():
            anchor = d.jnt_pos[joint] * (d.jnt_type[joint] in (HINGE, BALL))
            joints.append(frame.child(_UNTURNED, anchor))
            frame = Fixed.on(joint + 1, -anchor)
        bodies.append(Fixed.on(mocap_links[body], np.zeros(3)) if d.body_is_mocap[body] else frame)
    return Fixed.join(joints), Fixed.join(bodies)


tree_of = functools.lru_cache(64)(Tree)
